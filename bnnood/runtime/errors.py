"""What bnnood raises and warns with."""

import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any


class BnnoodError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy."""


class BnnoodWarning(UserWarning):
    """The result is valid, but probably not what the user hopes for."""


def warn(message: str) -> None:
    warnings.warn(message, BnnoodWarning, stacklevel=3)


def import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise BnnoodError(
            f'This needs {module}. In the checkout, install its extra: pip install ".[{extra}]".'
        ) from error


def listed(names: Sequence[Any], most: int = 5) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
