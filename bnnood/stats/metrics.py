"""How well scores separate outliers from ordinary inputs, with 95% intervals.

Scores are never flipped. The intervals stay honest at 0 and at 1.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binomtest, norm, rankdata
from sklearn.metrics import roc_auc_score

_Z = float(norm.ppf(0.975))


def auroc(ordinary: np.ndarray, outliers: np.ndarray) -> float:
    return float(roc_auc_score(*labelled(ordinary, outliers)))


def labelled(negative: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = np.concatenate([negative, positive])
    return np.arange(len(scores)) >= len(negative), scores


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1%} (95% interval {self.low:.1%} to {self.high:.1%})"


def share_of(is_counted: np.ndarray) -> Estimate:
    """With Clopper and Pearson's exact interval."""
    interval = binomtest(int(is_counted.sum()), len(is_counted)).proportion_ci()
    return Estimate(float(is_counted.mean()), float(interval.low), float(interval.high))


def auroc_of(ordinary: np.ndarray, outliers: np.ndarray) -> Estimate:
    """The wider of DeLong's interval and Newcombe's score interval (Stat. Med. 25, 2006).

    The first has no width when the two sets are apart. The second assumes a shape for the curve,
    and is too narrow when only some kinds of outlier are found.
    """
    value = auroc(ordinary, outliers)
    reach = _Z * _delong_error(ordinary, outliers)

    def gap(truth: float) -> float:
        return abs(truth - value) - _Z * _model_error(truth, len(ordinary), len(outliers))

    low = brentq(gap, 0, value - 1e-12) if value > 1e-9 else 0.0
    high = brentq(gap, value + 1e-12, 1) if value < 1 - 1e-9 else 1.0
    return Estimate(value, max(0.0, min(low, value - reach)), min(1.0, max(high, value + reach)))


def _model_error(truth: float, first: int, second: int) -> float:
    skew = (1 - truth) / (2 - truth) + truth / (1 + truth)
    pairs = 1 + ((first + second) / 2 - 1) * skew
    return (truth * (1 - truth) * pairs / (first * second)) ** 0.5


def _delong_error(first: np.ndarray, second: np.ndarray) -> float:
    variance = 0.0
    for own, other in ((first, second), (second, first)):
        among_all = rankdata(np.concatenate([own, other]))[: len(own)]
        share_below = (among_all - rankdata(own)) / len(other)
        variance += share_below.var() / max(len(own) - 1, 1)
    return float(variance**0.5)
