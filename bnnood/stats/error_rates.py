"""How often a detector's flags are really wrong.

The p-values must be the detector's own, on inputs that it has never seen. Calibrating anew on a
share of the test scores would make any detector look right. The promise is about the mean over
calibration sets, so a check needs several fits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bnnood.stats.flags import Rule, apply_rule

_CONFIDENCE = 0.99


class Rates(NamedTuple):
    """The first three are named as the levels that promise to bound them."""

    fdr: float
    """The share of the flags that are false."""
    fwer: float
    """The share of batches with any false flag."""
    alpha: float
    """The share of ordinary inputs that are flagged."""
    power: float
    """The share of outliers that are flagged."""


class Estimate(NamedTuple):
    """A rate over several fits."""

    mean: float
    error: float
    """The standard error of the mean."""
    fits: int

    def exceeds(self, level: float) -> bool:
        """Whether the rate is above `level`, by a one-sided t-test at 99% confidence."""
        margin = stdtrit(self.fits - 1, _CONFIDENCE) * self.error
        return bool(self.mean - margin > level)


def batch_rates(flags: np.ndarray, is_outlier: np.ndarray) -> Rates:
    false_flags = np.sum(flags & ~is_outlier)
    true_flags = np.sum(flags & is_outlier)
    return Rates(
        fdr=float(false_flags / max(flags.sum(), 1)),
        fwer=float(false_flags > 0),
        alpha=float(false_flags / max(np.sum(~is_outlier), 1)),
        power=float(true_flags / max(is_outlier.sum(), 1)),
    )


def realised_rates(
    ordinary_p_values: np.ndarray,
    outlier_p_values: np.ndarray,
    calibration_size: int,
    rule: Rule,
    *,
    batch_size: int,
    outlier_share: float,
    batches: int = 200,
    seed: int = 0,
) -> Rates:
    """One fit's mean rates, over random batches of fresh inputs."""
    rng = np.random.default_rng(seed)
    outlier_count = round(batch_size * outlier_share)
    ordinary_count = batch_size - outlier_count
    is_outlier = np.arange(batch_size) >= ordinary_count
    realised = []
    for _ in range(batches):
        ordinary = rng.choice(ordinary_p_values, ordinary_count, replace=False)
        outliers = rng.choice(outlier_p_values, outlier_count, replace=False)
        flags = apply_rule(rule, np.concatenate([ordinary, outliers]), calibration_size)
        realised.append(batch_rates(flags, is_outlier))
    return Rates(*np.mean(realised, axis=0).tolist())


def over_fits(rates: Sequence[float]) -> Estimate:
    """From one rate for each of two or more fits, each with its own calibration inputs."""
    error = np.std(rates, ddof=1) / np.sqrt(len(rates))
    return Estimate(float(np.mean(rates)), float(error), len(rates))
