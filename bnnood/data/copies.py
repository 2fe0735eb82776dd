"""Inputs that repeat. A copy makes an input look familiar, which a new input will not."""

import hashlib
import math

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.stats.nearest import nearest_unrelated

_NATURAL_SHARE = 0.1
_FEW_OTHERS = 5
_NEAR_GAP = 0.33
"""A near copy is closer than this share of the distance to the next neighbour."""
_MOST_COPIES = 20
_SAMPLED_QUERIES = 200
_SAMPLED_ROWS = 50_000
_SAMPLED_COLUMNS = 256
_LEAST_COLUMNS = 4
"""In fewer dimensions, such gaps occur by chance."""


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row. Equal values give equal bits, whatever their type."""
    digests = (hashlib.blake2b(_as_bytes(row), digest_size=8).digest() for row in rows)
    return np.frombuffer(b"".join(digests), "<u8")


def repeat_by_nature(rows: np.ndarray, prints: np.ndarray) -> bool:
    """Whether chance explains the repeats, as it does in a few columns with few values each.

    It does if the columns' values allow few other rows, or if rows still repeat once each column
    has been shuffled on its own.
    """
    repeats = len(prints) - len(np.unique(prints))
    if rows.ndim != 2 or not repeats:
        return False
    _, first_rows = np.unique(prints, return_index=True)
    distinct = rows[first_rows]
    possible_rows = math.prod(len(np.unique(column)) for column in distinct.T)
    if possible_rows <= _FEW_OTHERS * len(distinct):
        return True
    rng = np.random.RandomState(0)
    # Shuffling only the distinct rows keeps the copies from making their own values common.
    shuffled = np.stack([rng.permutation(column) for column in distinct.T], axis=1)
    by_chance = len(shuffled) - len(np.unique(fingerprints(shuffled)))
    return by_chance >= _NATURAL_SHARE * min(repeats, len(distinct))


def connected_groups(firsts: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` things, which it shares with all that these pairs link it to."""
    links = scipy.sparse.coo_array((np.ones(len(firsts)), (firsts, seconds)), (count, count))
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]


def near_copies(rows: np.ndarray, groups: np.ndarray) -> tuple[float, tuple[int, int]]:
    """The share of inputs with a near copy in another group, from a sample, and one such pair."""
    rng = np.random.RandomState(0)
    chosen = rng.permutation(len(rows))[:_SAMPLED_ROWS]
    flat = rows.reshape(len(rows), -1)
    columns = rng.permutation(flat.shape[1])[:_SAMPLED_COLUMNS]
    points = flat[np.ix_(chosen, columns)].astype(np.float64)
    is_measured = [len(np.unique(column)) > _MOST_COPIES for column in points[:1000].T]
    if sum(is_measured) < _LEAST_COLUMNS:
        return 0.0, (0, 0)
    points = points[:, is_measured]
    points = np.float32((points - points.mean(axis=0)) / points.std(axis=0))
    count = min(_MOST_COPIES, len(points) // 4) + 1
    each = np.arange(len(points))
    nearest = nearest_unrelated(
        points, groups[chosen], each, count, queries=each[:_SAMPLED_QUERIES]
    )
    distances = np.where(np.isfinite(nearest.distances), nearest.distances, np.nan)
    has_copy = np.any(distances[:, :-1] < _NEAR_GAP * distances[:, 1:], axis=1)
    if not has_copy.any():
        return 0.0, (0, 0)
    first = int(np.argmax(has_copy))
    return float(has_copy.mean()), (int(chosen[first]), int(chosen[nearest.rows[first, 0]]))


def _as_bytes(row: np.ndarray) -> bytes:
    values: np.ndarray = row.astype(np.float64 if row.ndim == 1 else np.float32)
    return (values + 0.0).tobytes()  # Adding zero turns -0.0 into 0.0.
