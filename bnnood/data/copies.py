"""Inputs that repeat. A copy makes an input look familiar, which a new input will not."""

import hashlib
import math

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.stats.nearest import nearest_unrelated

_NATURAL_SHARE = 0.1
_FEW_OTHERS = 5
_GRADES = 4
NEAR_GAP = 0.3
"""Near copies are closer than this share of the distance to the next neighbour."""
_CLASS_GAP = 0.1
"""The same, for a cluster that is large enough to be a class."""
_LARGEST_CLUSTER = 1 / 9
_CLASS_SHARE = 1 / 16
_CHANCE = 1e-2
_NOTABLE_SHARE = 0.15
"""Of the inputs. Fewer with near copies raise a rate of 5% to less than 6%."""
_SAMPLED_QUERIES = 128
_SAMPLED_ROWS = 50_000
_DEEPEST = 512
_LINKS = 8
_MEASURED_VALUES = 20
_LEAST_COLUMNS = 2


def fingerprints(rows: np.ndarray) -> np.ndarray:
    """64 bits for each row. Equal values give equal bits, whatever their type."""
    dtype = np.float64 if rows.ndim == 2 else np.float32
    values = np.add(rows, 0.0, dtype=dtype, order="C")  # Adding zero turns -0.0 into 0.0.
    digests = (hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in values)
    return np.frombuffer(b"".join(digests), "<u8")


def repeat_by_nature(rows: np.ndarray, prints: np.ndarray) -> bool:
    """Whether chance explains the repeats, as it does in a few columns with few values each.

    It does if the columns' values allow few other rows, or if rows still repeat once each column
    has been shuffled on its own. It also does if such rows have all degrees of rarity, as words do.
    """
    repeats = len(prints) - len(np.unique(prints))
    if rows.ndim != 2 or not repeats:
        return False
    _, first_rows, counts = np.unique(prints, return_index=True, return_counts=True)
    distinct = rows[first_rows]
    values = [len(np.unique(column)) for column in distinct.T]
    if math.prod(values) <= _FEW_OTHERS * len(distinct):
        return True
    once, twice = np.sum(counts == 1), np.sum(counts == 2)
    is_graded = once >= 3 * twice > 0 and len(np.unique(counts)) >= _GRADES
    if is_graded and 2 * np.mean(values) <= len(distinct):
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


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Groups, numbered from 0, in which inputs are together if they are in either grouping."""
    first, second = (np.unique(x, return_inverse=True)[1] for x in (first, second))
    if second.max() + 1 == len(second):
        return first
    offset = second.max() + 1
    linked = connected_groups(second, offset + first, offset + first.max() + 1)
    return np.unique(linked[second], return_inverse=True)[1]


def near_copies(points: np.ndarray, groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A number for each row, which it shares with its near copies, if many rows have any."""
    each = np.arange(len(points))
    bank = np.random.RandomState(0).permutation(each)[:_SAMPLED_ROWS]
    # Columns of a few values make clusters by nature.
    is_measured = [len(np.unique(x)) > _MEASURED_VALUES for x in points[bank[:1000]].T]
    if sum(is_measured) < _LEAST_COLUMNS:
        return each
    points = points.compress(is_measured, axis=1)
    centre = points.mean(axis=0, dtype=np.float64)
    points = np.subtract(points, centre, out=points, casting="same_kind")
    variances = np.einsum("ij,ij->j", points, points, dtype=np.float64) / len(points)
    points /= np.maximum(np.sqrt(variances), 1e-6)
    # Exact repeats would pass for clusters, and are judged elsewhere.
    digests = np.einsum("ij,j->i", points, np.sqrt(1 + np.arange(points.shape[1])))
    _, firsts = np.unique(digests[bank], return_index=True)
    bank = bank[np.sort(firsts)]
    class_size = np.median(np.bincount(classes[bank] + 1)[classes[bank] + 1])
    depth = int(np.clip(min(_LARGEST_CLUSTER * len(bank), class_size / 2), 4, _DEEPEST))
    sampled = nearest_unrelated(points, groups, bank, depth, queries=bank[:_SAMPLED_QUERIES])
    reach = _reach_of_copies(sampled.distances, len(bank))
    if reach is None:
        return each
    nearest = nearest_unrelated(points, each, bank, _LINKS, "Looking for copies")
    rows, places = np.nonzero(nearest.distances <= reach)
    return connected_groups(rows, nearest.rows[rows, places], len(each))


def _reach_of_copies(distances: np.ndarray, count: int) -> float | None:
    """From sorted distances to neighbours: one that lies in a gap which many of the rows have.

    In d dimensions, the k-th distance is under the share r of the next by a chance of r^(d k).
    """
    distances = np.maximum(distances[:, np.isfinite(distances).all(axis=0)], 1e-6)
    depth = distances.shape[1]
    if depth < 4:
        return None
    inverse_dimension = np.median(np.log2(distances[:, -1] / distances[:, depth // 2 - 1]))
    copies = np.arange(1, depth)
    widest = np.where(copies < _CLASS_SHARE * count, NEAR_GAP, _CLASS_GAP)
    widest = np.minimum(widest, _CHANCE ** (min(inverse_dimension, 1) / copies))
    is_gap = distances[:, :-1] < widest * distances[:, 1:]
    rows = np.flatnonzero(is_gap.any(axis=1))
    if len(rows) < _NOTABLE_SHARE * len(distances):
        return None
    last = depth - 2 - is_gap[rows, ::-1].argmax(axis=1)
    return float(np.median(distances[rows, last] + NEAR_GAP * distances[rows, last + 1]))
