"""Inputs that repeat. A copy makes an input look familiar, which a new input will not."""

import hashlib
import math

import numpy as np
import scipy  # Its parts load on first use.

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


def join_copies(prints: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Groups in which identical inputs are together too. `groups` itself if nothing repeats."""
    distinct, copy_of = np.unique(prints, return_inverse=True)
    if len(distinct) == len(prints):
        return groups
    if groups is None:
        return copy_of
    nodes = len(distinct) + groups.max() + 1
    links = scipy.sparse.coo_array(
        (np.ones(len(prints)), (copy_of, len(distinct) + groups)), (nodes, nodes)
    )
    _, component = scipy.sparse.csgraph.connected_components(links, directed=False)
    return np.unique(component[copy_of], return_inverse=True)[1]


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
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    queries = points[:_SAMPLED_QUERIES]
    lengths = np.sum(points**2, axis=1)
    squared = lengths[: len(queries), None] + lengths - 2 * queries @ points.T
    is_exact_copy = squared < 1e-9
    is_related = groups[chosen[: len(queries)], None] == groups[chosen]
    squared[is_exact_copy | is_related] = np.nan
    nearest = np.sort(squared, axis=1)[:, : min(_MOST_COPIES, len(points) // 4) + 1]
    has_copy = np.any(nearest[:, :-1] < _NEAR_GAP**2 * nearest[:, 1:], axis=1)
    if not has_copy.any():
        return 0.0, (0, 0)
    first = int(np.argmax(has_copy))
    return float(has_copy.mean()), (int(chosen[first]), int(chosen[np.nanargmin(squared[first])]))


def _as_bytes(row: np.ndarray) -> bytes:
    values: np.ndarray = row.astype(np.float64 if row.ndim == 1 else np.float32)
    return (values + 0.0).tobytes()  # Adding zero turns -0.0 into 0.0.
