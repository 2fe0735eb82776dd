"""Inputs that are the same, but for rounding, resizing, a crop, a mirror or a slip of the pen."""

import re
from collections import Counter

import numpy as np

from bnnood.auditing import alignment
from bnnood.auditing.reading import Traits
from bnnood.data.copies import connected_groups
from bnnood.runtime.progress import progress_bar
from bnnood.stats.nearest import nearest_unrelated

MOST_NEAR_COPIES = 30
_WIDEST_GAP = 0.25
_CHANCE = 1e-3
"""That an input with no copy has a neighbour near enough to pass for one."""
_CANDIDATES = 3
_CONTROL = 10
"""The neighbour that shows how well an image fits those that only look like it."""
_WORST_MISFIT = 0.04
_SHINGLE = 4
_LEAST_SHARED = 0.85


def find_copies(traits: Traits, points: np.ndarray) -> np.ndarray:
    """A number for each input, which it shares with its copies."""
    if traits.fingerprints is None:
        return np.arange(len(points))
    _, firsts, copy_of = np.unique(traits.fingerprints, return_index=True, return_inverse=True)
    if min(MOST_NEAR_COPIES, len(firsts) // 3) < 4:
        return copy_of
    pairs = [np.empty((0, 2), int)]
    if traits.sketches is not None:
        pairs.append(_within_a_gap(traits.sketches, firsts))
    if traits.thumbnails is not None:
        pairs.append(_crops(traits.thumbnails, _neighbours(points, firsts, _CONTROL), firsts))
    if traits.texts is not None:
        pairs.append(_rewordings(traits.texts, _neighbours(points, firsts, _CANDIDATES), firsts))
    linked = copy_of[np.concatenate(pairs)]
    return connected_groups(linked[:, 0], linked[:, 1], len(firsts))[copy_of]


def _within_a_gap(sketches: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pairs among `rows`. A sketch that is a picture also meets the others' mirror images."""
    count = len(sketches)
    bank = rows
    if sketches.ndim > 2:
        sketches = np.concatenate([sketches, sketches[:, :, ::-1]]).reshape(2 * count, -1)
        bank = np.r_[rows, count + rows]
    owners = np.arange(len(sketches)) % count
    depth = min(MOST_NEAR_COPIES, len(rows) // 3)
    nearest = nearest_unrelated(sketches, owners, bank, depth, "Looking for copies", rows)
    found, places = np.nonzero(nearest.distances <= _reach(nearest.distances)[:, None])
    return np.c_[rows[found], owners[nearest.rows[found, places]]]


def _neighbours(points: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    each = np.arange(len(points))
    return nearest_unrelated(points, each, rows, count, "Looking for copies", rows).rows


def _candidates(neighbours: np.ndarray, rows: np.ndarray) -> np.ndarray:
    pairs = np.c_[rows.repeat(_CANDIDATES), neighbours[:, :_CANDIDATES].ravel()]
    return np.unique(np.sort(pairs), axis=0)


def _crops(thumbnails: np.ndarray, neighbours: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Parts on a line all fit each other well, so a copy must fit far better than they do."""
    pairs = _candidates(neighbours, rows)
    misfits = alignment.misfits(thumbnails, pairs)
    is_close = misfits <= _WORST_MISFIT
    pairs, misfits = pairs[is_close], misfits[is_close]
    control_of = np.zeros(len(thumbnails), int)
    control_of[rows] = neighbours[:, -1]
    members, member_of = np.unique(pairs, return_inverse=True)
    controls = alignment.misfits(thumbnails, np.c_[members, control_of[members]])
    usual = controls[member_of.reshape(pairs.shape)].min(axis=1)
    return pairs[misfits <= _WORST_MISFIT * usual]


def _rewordings(texts: np.ndarray, neighbours: np.ndarray, rows: np.ndarray) -> np.ndarray:
    pairs = _candidates(neighbours, rows)
    are_alike = []
    with progress_bar("Comparing", len(pairs), "pair") as bar:
        for pair in pairs.tolist():
            first, second = (_shingles(texts[row]) for row in pair)
            shared = 2 * (first & second).total() / (first.total() + second.total())
            are_alike.append(shared >= _LEAST_SHARED)
            bar.update()
    return pairs[are_alike]


def _shingles(text: str) -> Counter[str]:
    """Its runs of a few characters, whatever the letter case and the punctuation."""
    plain = " ".join(re.sub(r"[^\w\s]", "", text.casefold()).split()) or text
    starts = range(max(1, len(plain) - _SHINGLE + 1))
    return Counter(plain[start : start + _SHINGLE] for start in starts)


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
