"""From p-values to flags, with a stated error rate."""

import math
from numbers import Real
from typing import NamedTuple, Never

import numpy as np
from numpy.typing import ArrayLike

from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError, warn

PROCEDURES = {"fdr": ("bh", "by", "storey"), "fwer": ("holm",), "alpha": ("each",)}
"""The procedures that control each kind of error rate. The first is the default."""
DEFAULT_FDR = 0.05
"""For a table of scores, when no level is named."""

# Conformal p-values are fractions that can equal a threshold exactly; rounding must not decide.
_ROUNDING = 1 + 1e-12
_COARSE_SHARE = 0.1


class Rule(NamedTuple):
    rate: str
    level: float
    procedure: str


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
            level that they cannot reach gives a warning.

    >>> flag([0.001, 0.02, 0.04, 0.9], fdr=0.05)
    array([ True,  True, False, False])
    """
    if unnamed:
        level: object = unnamed[0]
        raise BnnoodError(f"Say which rate {level} is: alpha={level}, fdr={level} or fwer={level}.")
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
    flags = apply_rule(rule, p.ravel(), calibration_size)
    if calibration_size is not None and not flags.any():
        message = _shortfall(rule, p.ravel(), calibration_size)
        if message:
            warn(message)
    return flags.reshape(p.shape)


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


def fewest_flags(rule: Rule, p: np.ndarray, calibration_size: int) -> int | None:
    """The fewest flags that the rule can raise on this batch, or None if it can raise none."""
    thresholds = _thresholds(rule, p, calibration_size)
    reachable = np.flatnonzero(thresholds >= 1 / (calibration_size + 1))
    if len(reachable) == 0 or (rule.procedure == "holm" and reachable[0] > 0):
        return None
    return int(reachable[0]) + 1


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


def _shortfall(rule: Rule, p: np.ndarray, calibration_size: int) -> str | None:
    """Explain an empty result that the calibration set's size, not the data, has caused."""
    fewest = fewest_flags(rule, p, calibration_size)
    extreme = int(np.sum(p <= _ROUNDING / (calibration_size + 1)))
    if fewest is None:
        problem = "nothing can be flagged"
    elif extreme and fewest > _COARSE_SHARE * len(p):
        problem = (
            f"either none or at least {fewest} are flagged, so none was, although {extreme} "
            "scored above every calibration input"
        )
    else:
        return None
    needed = calibration_needed(rule, p, calibration_size, 1)
    is_per_input = rule.rate == "alpha" or len(p) == 1
    advice = "" if is_per_input else ", or use a per-input rate (--alpha 0.05, or alpha=0.05)"
    return (
        f"With {calibration_size:,} calibration inputs, at {rule.rate} {rule.level:g} in a batch "
        f"of {len(p):,}, {problem}. Flagging a lone input needs {needed:,} calibration inputs: "
        f"recalibrate on more, raise the level{advice}."
    )
