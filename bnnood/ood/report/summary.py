"""What was flagged and what that promises, in plain words, for the terminal and the report."""

import warnings
from typing import NamedTuple

import numpy as np

from bnnood.ood.result import Result
from bnnood.runtime.errors import BnnoodWarning
from bnnood.stats.flags import Rule, fewest_flags

SHIFT_LEVEL = 0.01
_FEWEST_FOR_SHIFT = 10
_PROCEDURE_NAMES = {
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
    "storey": "Storey",
    "holm": "Holm",
}


class Summary(NamedTuple):
    flags: np.ndarray
    headline: str
    promise: str
    cautions: list[str]
    shift: str


def summarise(result: Result, rule: Rule) -> Summary:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BnnoodWarning)
        flags = result.flag(**{rule.rate: rule.level}, procedure=rule.procedure)
    cautions = [str(warning.message) for warning in caught]
    size = len(result.calibration_scores)
    fewest = fewest_flags(rule, result.p_value, size)
    if not flags.any() and not cautions and fewest is not None and fewest > 1:
        cautions.append(
            f"With {size:,} calibration inputs, this level flags either none of a batch this size "
            f"or at least {fewest:,}. To catch rarer outliers, use a per-input rate (alpha)."
        )
    inputs = "input" if len(flags) == 1 else "inputs"
    headline = f"{flags.sum():,} of {len(flags):,} {inputs} flagged as unfamiliar"
    return Summary(flags, headline, _promise(rule, len(flags)), cautions, _shift(result))


def _promise(rule: Rule, count: int) -> str:
    level = f"{100 * rule.level:g}%"
    if rule.rate == "alpha":
        return (
            f"Per-input rate {level}: an ordinary input has at most a {level} chance of a flag, so "
            f"on average up to {round(rule.level * count, 2):,g} flags here are false alarms."
        )
    name = _PROCEDURE_NAMES[rule.procedure]
    if rule.rate == "fdr":
        return (
            f"False discovery rate {level} ({name}): on average over batches, at most {level} of "
            "the flagged inputs are in fact ordinary."
        )
    return (
        f"Family-wise error rate {level} ({name}): the chance that even one ordinary input in this "
        f"batch is flagged is at most {level}."
    )


def _shift(result: Result) -> str:
    if len(result.score) < _FEWEST_FOR_SHIFT:
        return f"Too few inputs to test the batch as a whole, which takes {_FEWEST_FOR_SHIFT}."
    from scipy.stats import ks_2samp  # Slow to import, and not needed for a single input.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # It falls back to the asymptotic form.
        test = ks_2samp(result.score, result.calibration_scores)
    p_value = "p < 0.0001" if test.pvalue < 1e-4 else f"p = {test.pvalue:.2g}"
    evidence = f"(Kolmogorov-Smirnov test of the scores at the {SHIFT_LEVEL:.0%} level, {p_value})"
    if test.pvalue > SHIFT_LEVEL:
        return f"No sign that the batch as a whole has shifted {evidence}."
    if test.statistic_sign < 0:
        return f"The batch as a whole has shifted: it is more unusual than expected {evidence}."
    return (
        f"The batch as a whole has shifted: it is more familiar than expected {evidence}. "
        "It may hold inputs that the detector was fitted on."
    )
