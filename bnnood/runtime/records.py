"""Typed states as nested dictionaries of arrays, which is how they are saved."""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from bnnood.runtime.storage import Tree


def to_tree(record: Any) -> Any:
    """Named tuples become dictionaries, at any depth. Fields that are None are left out."""
    fields = record._asdict() if hasattr(record, "_asdict") else record
    if not isinstance(fields, Mapping):
        return record
    return {name: to_tree(value) for name, value in fields.items() if value is not None}


def from_tree(kind: Any, tree: Tree) -> Any:
    """Undo `to_tree`, guided by the annotations of `kind`."""
    if isinstance(kind, UnionType):
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is dict:
        _, value_kind = get_args(kind)
        return {name: from_tree(value_kind, value) for name, value in tree.items()}
    if hasattr(kind, "_fields"):
        kinds = get_type_hints(kind)
        return kind(**{name: from_tree(kinds[name], value) for name, value in tree.items()})
    return tree
