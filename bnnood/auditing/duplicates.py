"""Inputs that are the same, or the same but for resizing, compression or rounding."""

import numpy as np

from bnnood.data.copies import connected_groups
from bnnood.stats.nearest import nearest_unrelated

MOST_NEAR_COPIES = 30
_WIDEST_GAP = 0.25
_CHANCE = 1e-3
"""That an input with no copy has a neighbour near enough to pass for one."""


def find_copies(fingerprints: np.ndarray, sketches: np.ndarray | None) -> np.ndarray:
    """A number for each input, which it shares with its copies."""
    _, firsts, copy_of = np.unique(fingerprints, return_index=True, return_inverse=True)
    count = min(MOST_NEAR_COPIES, len(firsts) // 3)
    if sketches is None or count < 4:
        return copy_of
    each = np.arange(len(firsts))
    nearest = nearest_unrelated(sketches[firsts], each, each, count, "Looking for copies")
    rows, places = np.nonzero(nearest.distances <= _reach(nearest.distances)[:, None])
    return connected_groups(rows, nearest.rows[rows, places], len(each))[copy_of]


def numbered_groups(copy_of: np.ndarray) -> np.ndarray:
    """From 1, in the order of the inputs. An input with no copy gets -1."""
    _, firsts, member_of, sizes = np.unique(
        copy_of, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = np.flatnonzero(sizes > 1)
    numbers = np.full(len(sizes), -1)
    numbers[repeated[np.argsort(firsts[repeated])]] = np.arange(1, len(repeated) + 1)
    return numbers[member_of]


def _reach(distances: np.ndarray) -> np.ndarray:
    """A small share of the distance to the last neighbour, so that look-alike parts stay apart.

    In d dimensions, one of k neighbours falls within the share r by a chance of k r^d. The outer
    half of the neighbours gives d. An isolated cluster is held to the usual distance, not its own.
    """
    count = distances.shape[1]
    outer = distances[:, -1]
    halfway = np.maximum(distances[:, count // 2 - 1], 1e-30)
    inverse_dimension = np.median(np.log2(np.maximum(outer / halfway, 1)))
    share = min(_WIDEST_GAP, (_CHANCE / count) ** inverse_dimension)
    return share * np.minimum(outer, np.median(outer))
