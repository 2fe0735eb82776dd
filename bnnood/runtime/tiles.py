"""Work in pieces of one fixed shape.

Nothing recompiles for a last short piece, and a row meets the same arithmetic in any batch. Only a
lone row has a shape of its own, since whoever sends one is waiting for the answer.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np

TILE_ROWS = 256


def row_count(arrays: Any) -> int:
    """Of a pytree of arrays that share their first axis."""
    return len(jax.tree.leaves(arrays)[0])


def join_rows(parts: Iterable[Any]) -> Any:
    """Pytrees of one structure, joined along their first axis as NumPy arrays."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def filled_in(whole: Any, part: Any, start: int, count: int) -> Any:
    """Joins as `join_rows` does, but a part at a time, so it never needs twice the memory.

    `whole` is None for the first part, and then has `count` rows.
    """
    if whole is None:
        whole = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), part)
    for into, new in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
        into[start : start + len(new)] = new
    return whole


def power_of_two_below(number: int) -> int:
    """The largest power of two that is at most `number`, and at least 1."""
    return 2 ** (max(1, number).bit_length() - 1)


def pad_to_common_size(rows: np.ndarray, most: int | None = None) -> np.ndarray:
    """Add rows of zeros, so that arrays of nearly one length share their compiled code."""
    step = max(32, power_of_two_below(len(rows) // 8))
    size = step * max(1, math.ceil(len(rows) / step))
    missing = min(size, most or size) - len(rows)
    return np.pad(rows, [(0, missing)] + [(0, 0)] * (rows.ndim - 1))


def padded_tiles(arrays: Any, size: int) -> Iterator[Any]:
    """Slices of `size` rows from a pytree of arrays. The last is filled up with its final row."""
    count = row_count(arrays)
    for start in range(0, count, size):
        rows: Any = slice(start, start + size)
        if rows.stop > count:
            rows = np.minimum(np.arange(start, rows.stop), count - 1)
        yield jax.tree.map(itemgetter(rows), arrays)


def map_tiles(
    function: Callable[[Any], Any], arrays: Any, size: int = TILE_ROWS, mapping: Callable = map
) -> Any:
    """Apply a row-wise function to `padded_tiles`, and join the results as NumPy arrays."""
    if row_count(arrays) == 1:
        return jax.tree.map(np.array, function(arrays))
    padded = join_rows(mapping(function, padded_tiles(arrays, size)))
    return jax.tree.map(lambda leaf: leaf[: row_count(arrays)], padded)
