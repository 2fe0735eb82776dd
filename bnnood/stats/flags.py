"""From p-values to flags, with a stated error rate."""

import math
from numbers import Real
from typing import NamedTuple, Never

import numpy as np
from numpy.typing import ArrayLike

from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError

PROCEDURES = {"fdr": ("bh", "by", "storey"), "fwer": ("holm",), "alpha": ("each",)}
"""The procedures that control each kind of error rate. The first is the default."""
DEFAULT_FDR = 0.05
"""When no level is named."""

# Conformal p-values are fractions that can equal a threshold exactly; rounding must not decide.
_ROUNDING = 1 + 1e-12


class Rule(NamedTuple):
    rate: str
    level: float
    procedure: str
    extrapolates: bool = False
    """Whether the p-values continue past the highest calibration score, as by default."""


def flag(
    p_values: ArrayLike,
    *unnamed: Never,
    fdr: float | None = None,
    fwer: float | None = None,
    alpha: float | None = None,
    procedure: str | None = None,
    calibration_size: int | None = None,
) -> np.ndarray:
    """Decide which inputs are unfamiliar. Give exactly one of the three levels.

    Args:
        p_values: One p-value an input.
        fdr: The expected share of flags that are false. `procedure` is "bh" (Benjamini-Hochberg),
            "by" (Benjamini-Yekutieli, for any dependence) or "storey" (more power when many
            inputs are unfamiliar).
        fwer: The chance of any false flag in the batch, by Holm's procedure.
        alpha: The chance that each ordinary input is flagged.
        procedure: See `fdr`.
        calibration_size: The number of calibration scores behind conformal p-values. With it, a
            level that no input could reach is an error.

    >>> flag([0.001, 0.02, 0.04, 0.9], fdr=0.05)
    array([ True,  True, False, False])
    """
    require_named(unnamed)
    rule = make_rule(fdr, fwer, alpha, procedure)
    p = as_numbers(p_values, "p_values").astype(np.float64)
    if p.ndim > 1:
        raise BnnoodError(f"p_values has shape {p.shape}. Give one p-value for each input.")
    invalid = np.flatnonzero(~((p >= 0) & (p <= 1)))
    if len(invalid):
        raise BnnoodError(f"p-value {invalid[0]} is {p.flat[invalid[0]]}, which is not in [0, 1].")
    if calibration_size is not None and calibration_size < 1:
        raise BnnoodError(f"calibration_size is {calibration_size}, and must be at least 1.")
    if p.size == 0:
        return np.zeros(0, bool)
    if calibration_size is not None:
        require_reach(rule, p.ravel(), calibration_size)
    return apply_rule(rule, p.ravel(), calibration_size).reshape(p.shape)


def require_named(unnamed: tuple[object, ...]) -> None:
    for level in unnamed:
        raise BnnoodError(f"Say which rate {level} is: alpha={level}, fdr={level} or fwer={level}.")


def rule_or_default(
    fdr: float | None, fwer: float | None, alpha: float | None, procedure: str | None
) -> Rule:
    if (fdr, fwer, alpha) != (None, None, None):
        return make_rule(fdr, fwer, alpha, procedure)
    return make_rule(DEFAULT_FDR, None, None, procedure)._replace(extrapolates=True)


def make_rule(
    fdr: float | None, fwer: float | None, alpha: float | None, procedure: str | None
) -> Rule:
    levels = {"fdr": fdr, "fwer": fwer, "alpha": alpha}
    given = [(rate, level) for rate, level in levels.items() if level is not None]
    if len(given) != 1:
        raise BnnoodError("Give exactly one of fdr, fwer and alpha, for example fdr=0.05.")
    rate, level = given[0]
    if not (isinstance(level, Real) and 0 < level < 1):
        raise BnnoodError(f"{rate} is {level!r}. Give a number between 0 and 1, such as 0.05.")
    chosen = PROCEDURES[rate][0] if procedure is None else procedure.lower()
    if chosen not in PROCEDURES[rate]:
        raise BnnoodError(
            f"The procedure {procedure!r} does not go with {rate}. "
            f"Choose from: {', '.join(PROCEDURES[rate])}."
        )
    return Rule(rate, float(level), chosen)


def calibration_needed(rule: Rule, p: np.ndarray, calibration_size: int, extremes: int) -> int:
    """How many calibration inputs it takes to flag `extremes` inputs that score above them all."""
    deciding_rank = 0 if rule.procedure == "holm" else extremes - 1
    return math.ceil(1 / _thresholds(rule, p, calibration_size)[deciding_rank]) - 1


def _thresholds(rule: Rule, p: np.ndarray, calibration_size: int | None) -> np.ndarray:
    """What the smallest p-value, the second smallest and so on are compared with."""
    count = len(p)
    rank = np.arange(1, count + 1)
    level = rule.level * _ROUNDING
    if rule.procedure == "each":
        return np.full(count, level)
    if rule.procedure == "holm":
        return level / rank[::-1]
    thresholds = level * rank / count
    if rule.procedure == "by":
        return thresholds / np.sum(1 / rank)
    if rule.procedure == "storey":
        # The guarantee for conformal p-values needs a cut that lies on their grid.
        grid = 2 if calibration_size is None else calibration_size + 1
        cut = (grid // 2) / grid
        # It also needs p-values that equal the cut to count as large.
        large = np.sum(p * _ROUNDING >= cut)
        ordinary_share = (1 + large) / (count * (1 - cut))
        return np.minimum(thresholds / ordinary_share, cut)
    return thresholds


def apply_rule(rule: Rule, p: np.ndarray, calibration_size: int | None) -> np.ndarray:
    ordered = np.sort(p)
    passes = ordered <= _thresholds(rule, p, calibration_size)
    if rule.procedure == "holm":
        passes = np.logical_and.accumulate(passes)
    return p <= np.max(ordered[passes], initial=-1.0)


def require_reach(rule: Rule, p: np.ndarray, calibration_size: int) -> None:
    """Otherwise a batch with no flags would pass for one with no outliers."""
    at_best = np.full(len(p), 1 / (calibration_size + 1))
    if apply_rule(rule, at_best, calibration_size).any():
        return
    needed = calibration_needed(rule, at_best, calibration_size, len(p))
    batch = f" in a batch of {len(p):,}" if rule.rate != "alpha" else ""
    raise BnnoodError(
        f"With {calibration_size:,} calibration inputs, no input can be flagged at {rule.rate} "
        f"{rule.level:g}{batch}. That needs {needed:,} calibration inputs. Fit on more, raise the "
        "level, or give none."
    )
