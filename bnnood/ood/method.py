"""The import path that release 0.1 documented. See `contract.py`."""

from bnnood.ood.contract import Method, Reference, State, fix_keys, keys_of

__all__ = ["Method", "Reference", "State", "fix_keys", "keys_of"]
