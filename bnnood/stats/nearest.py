"""Exact nearest neighbours, a bounded number of distances at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.runtime import backend
from bnnood.runtime.binding import bind
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.rowwise import is_on_host, library_of, map_rows, placed
from bnnood.runtime.tiles import filled_in, join_rows, power_of_two_below
from bnnood.stats.precision import Array, exact_matmul, squared_length

_LEAST_COSINE = 0.02
_DISTANCES_ON_DEVICE = 2**24
_DISTANCES_ON_HOST = 2**21
"""At once. Larger arrays, made and freed by threads, fragment the heap."""
_MOST_QUERIES = 256
_NUMBERS_AT_ONCE = 2**21
_MOST_TILES = 16
_CACHED_QUERIES = 128
_MOST_PASSES = 16
"""For more than this many of a row's largest values, it is quicker to partition the row."""
_ROUNDING = 2.0**-20
"""Of a bound on the squared lengths of a query and its neighbour."""
_CANCELLED = 0.01
"""Of a query's squared length. A smaller squared distance has lost digits, and is taken anew."""


class Nearest(NamedTuple):
    """Both are `(queries, count)`, nearest first."""

    rows: np.ndarray
    distances: np.ndarray
    """Euclidean. Infinite where the bank has too few points outside the query's group."""


def closest(queries: Array, bank: Array, squared_lengths: Any, count: int) -> tuple[Any, Any]:
    """The highest `2 q.b - |b|^2` for each query, and their rows. An infinite length hides a row.

    That finds the neighbours, but cancels too much to give short distances: take those anew.
    """
    if library_of(queries, bank) is not np:
        return _as_rounded(queries, bank, squared_lengths, count)
    # BLAS rounds a row by its place in the tile, and that must not decide between two neighbours.
    highest, rows = _as_rounded(queries, bank, squared_lengths, count + 1)
    size = 5 * squared_length(queries) - 2 * highest[:, count - 1]
    is_near_tie = np.any(-np.diff(highest) <= _ROUNDING * size[:, None], axis=1)
    if is_near_tie.any():
        lengths = np.broadcast_to(squared_lengths, (len(queries), len(bank)))[is_near_tie]
        closeness = exact_matmul(2 * queries[is_near_tie], bank.T) - lengths
        highest[is_near_tie], rows[is_near_tie] = largest(closeness, count + 1)
    return highest[:, :count], rows[:, :count]


def _as_rounded(queries: Array, bank: Array, squared_lengths: Any, count: int) -> tuple[Any, Any]:
    if library_of(queries, bank) is not np:
        return largest(exact_matmul(2 * queries, bank.T) - squared_lengths, count)
    lengths = np.broadcast_to(squared_lengths, (len(queries), len(bank)))
    parts = []
    for start in range(0, len(queries), _CACHED_QUERIES):
        few = slice(start, start + _CACHED_QUERIES)
        closeness = 2 * queries[few] @ bank.T
        closeness -= lengths[few]
        parts.append(largest(closeness, count))
    return join_rows(parts)


def largest(values: Array, count: int) -> tuple[Any, Any]:
    """Of each row, in descending order, and their places. It may overwrite `values`."""
    if isinstance(values, jax.Array):
        return backend.top_k(values, count)
    if count > _MOST_PASSES:
        places = np.sort(np.argpartition(values, -count)[:, -count:])
        found = np.take_along_axis(values, places, axis=1)
        order = np.argsort(-found, kind="stable")
        return np.take_along_axis(found, order, axis=1), np.take_along_axis(places, order, axis=1)
    each = np.arange(len(values))
    found = np.empty((len(values), count), values.dtype)
    places = np.empty((len(values), count), np.int32)
    for rank in range(count):  # A pass runs in vector instructions, on a tile that is in the cache.
        places[:, rank] = best = values.argmax(axis=1)
        found[:, rank] = values[each, best]
        values[each, best] = -np.inf
    return found, places


def nearest_unrelated(
    points: np.ndarray,
    groups: np.ndarray,
    bank_rows: np.ndarray,
    count: int,
    description: str | None = None,
    queries: np.ndarray | None = None,
    *,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Nearest:
    """For each point, or each of the rows `queries`, the nearest `bank_rows` outside its group.

    With `transform`, they are compared as it maps them. It gets a bounded number at a time.
    """
    queries = np.arange(len(points)) if queries is None else queries
    groups = groups.astype(np.int32)
    bank = transform(points[bank_rows])
    centre = bank.mean(axis=0, dtype=np.float64).astype(np.float32)
    bank = np.subtract(bank, centre, dtype=np.float32)
    count = min(count, len(bank))
    search = bind(_search, bank, groups[bank_rows], squared_length(bank), count=count)
    search = placed(search, len(queries))
    most = _DISTANCES_ON_HOST if is_on_host(search) else _DISTANCES_ON_DEVICE
    size = min(_MOST_QUERIES, power_of_two_below(most // len(bank)))
    at_once = size * int(np.clip(_NUMBERS_AT_ONCE // (size * bank.shape[1]), 2, _MOST_TILES))
    nearest = None
    with progress_bar(description, len(queries)) as bar:
        for start in range(0, len(queries), at_once):
            rows = queries[start : start + at_once]
            centred = np.subtract(transform(points[rows]), centre, dtype=np.float32)
            highest, places = map_rows(search, (centred, groups[rows]), size)
            found = Nearest(bank_rows[places], _distances(centred, bank, highest, places))
            nearest = filled_in(nearest, found, start, len(queries))
            bar.update(len(rows))
    assert nearest is not None
    return nearest


def _search(
    bank: Array, bank_groups: Array, lengths: Array, tile: tuple[Array, Array], *, count: int
) -> tuple[Array, Array]:
    queries, groups = tile
    lengths = library_of(bank).where(groups[:, None] == bank_groups, np.inf, lengths)
    return _as_rounded(queries, bank, lengths, count)


def _distances(
    queries: np.ndarray, bank: np.ndarray, highest: np.ndarray, places: np.ndarray
) -> np.ndarray:
    with np.errstate(all="ignore"):
        lengths = squared_length(queries)[:, None]
        squares = lengths - highest
        is_short = squares < _CANCELLED * lengths
        for rank in np.flatnonzero(is_short.any(axis=0)):
            rows = np.flatnonzero(is_short[:, rank])
            squares[rows, rank] = squared_length(queries[rows] - bank[places[rows, rank]])
        return np.sort(np.sqrt(squares), axis=1)


def unbounded_angle(distance: np.ndarray) -> np.ndarray:
    """From a distance between unit vectors, about minus the log of their cosine.

    Directions with nothing in common are otherwise only a little farther apart than unlike ones.
    """
    cosine = 1 - distance**2 / 2
    return -np.log(_LEAST_COSINE * np.logaddexp(1, cosine / _LEAST_COSINE))
