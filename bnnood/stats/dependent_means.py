"""Comparing the means of two samples whose rows are not independent, and so cannot be shuffled.

A column's span is how many of its rows count as one. The null is Gaussian, with the columns'
correlations, and as wide as Student's where spans are long.
"""

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.stats.permutation import PERMUTATIONS, standardised

_MARGIN = 12
"""Few independent rows understate both the variance and the span."""
_FARTHEST = 2.0
"""In standard deviations."""


def normal_scores(values: np.ndarray, is_batch: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Each value's rank among the ordinary rows of its column, as a standard normal quantile.

    Few independent rows do not reach far into the tails, so past their range the distance counts.
    """
    ordinary = np.sort(values[~is_batch], axis=0)
    ranks = [
        np.searchsorted(own, column, "left") + np.searchsorted(own, column, "right")
        for own, column in zip(ordinary.T, values.T, strict=True)
    ]
    within = scipy.special.ndtri((np.transpose(ranks) + spans) / (2 * (len(ordinary) + spans)))
    beyond = values - values.clip(ordinary[0], ordinary[-1])
    return within + (beyond / ordinary.std(axis=0).clip(1e-12)).clip(-_FARTHEST, _FARTHEST)


def differences(
    values: np.ndarray, is_batch: np.ndarray, spans: np.ndarray, sizes: tuple[int, int]
) -> np.ndarray:
    """`(1 + PERMUTATIONS, columns)`: in standard errors, the batch's, and then the null's.

    The rows are a sample of `sizes` ordinary inputs and inputs of the batch.
    """
    ordinary, batch = values[~is_batch], values[is_batch]
    own, other = (
        np.clip(spans / size, 1 / len(rows), 1)
        for size, rows in zip(sizes, (ordinary, batch), strict=True)
    )
    variance = np.maximum(ordinary.var(axis=0), 1 / len(ordinary)) * (1 + _MARGIN * own)
    observed = (batch.mean(axis=0) - ordinary.mean(axis=0)) / np.sqrt(variance * (own + other))

    rng = np.random.default_rng(0)
    noise = rng.standard_normal((PERMUTATIONS, len(ordinary)), np.float32)
    null = noise @ standardised(ordinary) / np.sqrt(len(ordinary))
    freedom = 1 / own
    widening = np.sqrt(freedom / rng.chisquare(freedom, null.shape))
    return np.vstack([observed, null * widening])
