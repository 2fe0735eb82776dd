"""Permutation tests of two samples. They are exact at any size, if the rows are exchangeable.

Each statistic is a function of the sum of some features over the batch. So one matrix product gives
it for every permutation. Sizes differ from call to call, so this is NumPy, and compiles nothing.
"""

from collections.abc import Sequence

import numpy as np

PERMUTATIONS = 1999
_RELATIVE_RIDGES = (0.1, 1.0, 10.0)
_TIE = 1e-5
"""Sums that are equal but for float32's rounding must tie, relative to the statistic's range."""


def memberships(is_batch: np.ndarray, strata: np.ndarray, seed: int = 0) -> np.ndarray:
    """`(1 + PERMUTATIONS, rows)`: who is in the batch, and then who is after each shuffle.

    Rows change places only within a stratum. Each stratum's share is subtracted, so that a product
    with any features gives their sum over the batch, less its mean over all shuffles.
    """
    rng = np.random.default_rng(seed)
    members = np.empty((len(is_batch), 1 + PERMUTATIONS), np.float32)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        shuffled = _random_subsets(rng, len(rows), int(is_batch[rows].sum()))
        members[rows] = np.c_[is_batch[rows], shuffled] - np.float32(is_batch[rows].mean())
    return members.T


def _random_subsets(rng: np.random.Generator, rows: int, size: int) -> np.ndarray:
    """`(rows, PERMUTATIONS)`, by Floyd's algorithm, whose work grows with `size` alone."""
    is_chosen = np.zeros((rows, PERMUTATIONS), bool)
    each = np.arange(PERMUTATIONS)
    for last in range(rows - size, rows):
        drawn = rng.integers(0, last + 1, PERMUTATIONS)
        is_chosen[np.where(is_chosen[drawn, each], last, drawn), each] = True
    return is_chosen


def standard_ranks(rows: np.ndarray) -> np.ndarray:
    """Each column's ranks, with mean 0 and variance 1, so that no unit or wild value matters."""
    return standardised(mid_ranks(rows))


def mid_ranks(rows: np.ndarray) -> np.ndarray:
    """Within each column, from 1. SciPy's is slower to import than a small table is to fit."""
    ranks = np.empty(rows.shape[::-1])
    for column, own in zip(np.ascontiguousarray(rows.T), ranks, strict=True):
        _, value_of, counts = np.unique(column, return_inverse=True, return_counts=True)
        own[:] = (np.cumsum(counts) - (counts - 1) / 2)[value_of]
    return ranks.T


def standardised(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return (centred / np.maximum(centred.std(axis=0), 1e-6)).astype(np.float32)


def ridge_hotellings(sums: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """RHT of each row of `sums` at several ridges, up to a constant.

    The covariance is that of all `rows` together, so it is the same under every permutation. At a
    ridge in its units, that orders the permutations as the pooled covariance would.
    """
    eigenvalues, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64) / len(rows))
    squares = (sums @ axes.astype(np.float32)) ** 2
    return [squares @ (1 / (np.maximum(eigenvalues, 0) + ridge)) for ridge in _RELATIVE_RIDGES]


def rank_p_values(statistic: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """The share of the permutations that reach each one's own value, or each of `at`."""
    reached = (statistic if at is None else at) - _TIE * np.abs(statistic).max()
    return 1 - np.searchsorted(np.sort(statistic), reached) / len(statistic)


def evidence(statistics: Sequence[np.ndarray]) -> np.ndarray:
    """One statistic from several: the mean of 1 / p, which the most extreme of them dominates."""
    return np.mean([1 / rank_p_values(statistic) for statistic in statistics], axis=0)


def p_value(statistic: np.ndarray) -> float:
    """Of the first entry, which is the batch as it was given."""
    return float(np.round(rank_p_values(statistic, statistic[:1])[0], 12))
