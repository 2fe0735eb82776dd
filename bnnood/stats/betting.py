"""Testing by betting that scores have risen. docs/methods.md proves the error rate.

An input's payoff is a power of its rank among the calibration scores, from 0 to 1. Its price is an
upper bound on an ordinary input's mean payoff, which allows for the chance in that one calibration
set. No bet then gains on average, and by Ville's inequality the wealth rarely grows large.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

POWERS = np.array([1, 8, 64])
"""The first sees a small rise of all scores, and the last a few very high ones."""
STAKES = np.array([0.02, 0.1, 0.4, 0.8])
BETS = len(POWERS) * len(STAKES)
_STAKE_OF_BET = np.tile(STAKES, len(POWERS))
_HORIZONS = (3, 300, 30_000)
"""In batches. A third of the money is spread over about as many starts."""
_DUAL_GRID = 1 + np.geomspace(1e-6, 1e3, 64)


class Wealth(NamedTuple):
    """Of bets that start anew at every batch. The last axis has an entry for each kind of bet."""

    total: np.ndarray
    """Its logarithm, summed over the starts."""
    best: np.ndarray
    """The same, of the one start that has earned most."""
    best_start: np.ndarray


@lru_cache(1024)
def prices(size: int, span: float, chance: float) -> np.ndarray:
    """For each power. With all but `chance` of calibration sets, no mean payoff is above its price.

    The `size` calibration scores cut the line into cells whose probabilities are Dirichlet. This is
    Chernoff's bound for that law, in its dual form, in which every point of the grid gives a bound.

    >>> prices(300, 1.0, 0.005).round(2)
    array([0.56, 0.17, 0.05])
    """
    weights = np.r_[np.full(size, 1 / span), 1]
    radius = np.log(len(POWERS) / chance) / weights.sum()
    payoffs = np.r_[np.arange(size) / max(size, 1), 1] ** POWERS[:, None]
    shares = weights / weights.sum()
    bounds = [dual - np.exp(np.log(dual - payoffs) @ shares - radius) for dual in _DUAL_GRID]
    return np.min(bounds, axis=0).clip(max=1)


def log_returns(ranks: np.ndarray, price: np.ndarray) -> np.ndarray:
    """`(inputs, BETS)`. `price` is `(powers,)`, or has a row for each input."""
    profits = ranks[:, None] ** POWERS / price - 1
    return np.log(1 + profits.repeat(len(STAKES), axis=1) * _STAKE_OF_BET)


def no_wealth(*shape: int) -> Wealth:
    nothing = np.full((*shape, BETS), -np.inf)
    return Wealth(nothing, nothing, np.zeros(nothing.shape, np.int64))


def after_batch(wealth: Wealth, gains: np.ndarray, batch: int) -> Wealth:
    """`gains` are the sums of that batch's `log_returns`. Batches count from 0."""
    fresh = np.log(sum(h / (h + batch) / (h + batch + 1) for h in _HORIZONS) / len(_HORIZONS))
    return Wealth(
        np.logaddexp(wealth.total, fresh) + gains,
        np.maximum(wealth.best, fresh) + gains,
        np.where(fresh > wealth.best, batch, wealth.best_start),
    )


def log_worth(wealth: Wealth, batches: int) -> np.ndarray:
    """Of all the bets, and the money that is kept for later starts. It is 0 at first."""
    kept = sum(h / (h + batches) for h in _HORIZONS) / len(_HORIZONS)
    return np.logaddexp(np.logaddexp.reduce(wealth.total, axis=-1) - np.log(BETS), np.log(kept))
