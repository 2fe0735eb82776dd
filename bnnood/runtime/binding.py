"""Functions that carry their arrays with them, and are compiled once for all values of those."""

from collections.abc import Callable
from typing import Any

from flax import struct


@struct.dataclass
class Bound:
    """A function with some arguments filled in, as a pytree whose leaves are the arrays.

    Two closures never compare equal, so JAX compiles each anew. Two `Bound`s of one function with
    equal settings share their compiled code.
    """

    function: Callable[..., Any] = struct.field(pytree_node=False)
    arrays: tuple[Any, ...]
    """The leading arguments. They are traced."""
    settings: tuple[tuple[str, Any], ...] = struct.field(pytree_node=False)
    """Keyword arguments. They must be hashable, and are compiled in."""

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*self.arrays, *arguments, **dict(self.settings))


def bind(function: Callable[..., Any], *arrays: Any, **settings: Any) -> Bound:
    return Bound(function, arrays, tuple(settings.items()))


def as_pytree(function: Callable[..., Any]) -> Bound:
    """Any function, in a form that can be an argument of a jitted one."""
    return function if isinstance(function, Bound) else bind(function)
