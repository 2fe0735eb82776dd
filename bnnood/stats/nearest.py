"""Exact nearest neighbours, a bounded number of distances at a time."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.runtime.backend import top_k
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows, padded_tiles, power_of_two_below
from bnnood.stats.precision import Array, exact_matmul

_LEAST_COSINE = 0.02
_DISTANCES_AT_ONCE = 2**24
_MOST_QUERIES = 256


class Nearest(NamedTuple):
    """Both are `(queries, count)`, nearest first."""

    rows: np.ndarray
    distances: np.ndarray
    """Euclidean. Infinite where the bank has too few points outside the query's group."""


def closest(
    queries: Array, bank: Array, squared_lengths: ArrayLike, count: int
) -> tuple[jax.Array, jax.Array]:
    """The highest `2 q.b - |b|^2` for each query, and their rows. An infinite length hides a row.

    That finds the neighbours, but cancels too much to give short distances: take those anew.
    """
    return top_k(2 * exact_matmul(queries, bank.T) - squared_lengths, count)


def nearest_unrelated(
    points: np.ndarray,
    groups: np.ndarray,
    bank_rows: np.ndarray,
    count: int,
    description: str | None = None,
    queries: np.ndarray | None = None,
) -> Nearest:
    """For each point, or each of the rows `queries`, the nearest `bank_rows` outside its group."""
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    groups = groups.astype(np.int32)
    bank = jax.device_put((points[bank_rows] - centre, groups[bank_rows]))
    lengths = jnp.sum(jnp.square(bank[0]), axis=1)
    size = min(_MOST_QUERIES, power_of_two_below(_DISTANCES_AT_ONCE // len(bank_rows)))
    count = min(count, len(bank_rows))
    if queries is not None:
        points, groups = points[queries], groups[queries]
    parts = []
    with progress_bar(description, len(points)) as bar:
        for tile, tile_groups in padded_tiles((points, groups), size):
            found = _search(*bank, lengths, tile - centre, tile_groups, count)
            parts.append(jax.device_get(found))
            bar.update(min(size, len(points) - size * (len(parts) - 1)))
    places, distances = (part[: len(points)] for part in join_rows(parts))
    return Nearest(bank_rows[places], distances)


@partial(jax.jit, static_argnames="count")
def _search(
    bank: jax.Array,
    bank_groups: jax.Array,
    lengths: jax.Array,
    queries: jax.Array,
    groups: jax.Array,
    count: int,
) -> tuple[jax.Array, jax.Array]:
    lengths = jnp.where(groups[:, None] == bank_groups, jnp.inf, lengths)
    highest, places = closest(queries, bank, lengths, count)
    distances = jnp.linalg.norm(queries[:, None] - bank[places], axis=-1)
    return places, jnp.sort(jnp.where(highest > -jnp.inf, distances, jnp.inf), axis=1)


def unbounded_angle(distance: np.ndarray) -> np.ndarray:
    """From a distance between unit vectors, about minus the log of their cosine.

    Directions with nothing in common are otherwise only a little farther apart than unlike ones.
    """
    cosine = 1 - distance**2 / 2
    return -np.log(_LEAST_COSINE * np.logaddexp(1, cosine / _LEAST_COSINE))
