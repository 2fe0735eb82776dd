"""What was flagged and what that promises, in plain words, for the terminal and the report."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from bnnood.ood.scoring.result import Result
from bnnood.ood.scoring.shift import FEWEST_INPUTS
from bnnood.runtime.errors import BnnoodWarning
from bnnood.stats.flags import Rule, calibration_needed, fewest_flags
from bnnood.stats.permutation import PERMUTATIONS

SHIFT_LEVEL = 0.01
"""Strict, since a nightly job meets it every night."""
_CAUSES = {
    "unfamiliar inputs": "It holds unfamiliar inputs",
    "class mix": "Its mix of classes has changed",
    "drift": "It has drifted",
}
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
    suspects: str
    """What the second tier means, or nothing if no input is in it without a flag."""
    cautions: list[str]
    shift: str
    is_shifted: bool


def summarise(result: Result, rule: Rule, shift_level: float = SHIFT_LEVEL) -> Summary:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BnnoodWarning)
        flags = result.flag(**{rule.rate: rule.level}, procedure=rule.procedure)
    cautions = [str(warning.message) for warning in caught]
    size = len(result.calibration_scores)
    fewest = fewest_flags(rule, result.p_value, size)
    is_beyond = (result.p_value <= result.least_p_value) & (result.least_p_value < 1)
    if np.any(is_beyond & ~flags):
        cautions = [_out_of_reach(result, rule, is_beyond, flags)]
    elif not flags.any() and not cautions and fewest is not None and fewest > 1:
        cautions.append(
            f"With {size:,} calibration inputs, this level flags either none of a batch this size "
            f"or at least {fewest:,}. To catch rarer outliers, use a per-input rate (alpha)."
        )
    inputs = "input" if len(flags) == 1 else "inputs"
    headline = f"{flags.sum():,} of {len(flags):,} {inputs} flagged as unfamiliar"
    suspects = int(np.sum(result.suspect & ~flags))
    if suspects:
        headline += f"; {suspects:,} {'more ' if flags.any() else ''}suspect"
    meaning = _suspect_promise(result) if suspects else ""
    promise = _promise(rule, len(flags))
    is_shifted = result.shift.p_value <= shift_level
    shift = _shift(result, shift_level)
    return Summary(flags, headline, promise, meaning, cautions, shift, is_shifted)


def as_json(result: Result, rule: Rule, summary: Summary, shift_level: float) -> dict[str, Any]:
    """docs/files.md describes it. Later releases may add keys, and never remove one."""
    return {
        "inputs": len(result.score),
        "flagged": int(summary.flags.sum()),
        "suspect": int(result.suspect.sum()),
        "rate": rule.rate,
        "level": rule.level,
        "procedure": rule.procedure,
        "suspect_rate": result.suspect_rate,
        "calibration_size": len(result.calibration_scores),
        "shift": result.shift._asdict() | {"level": shift_level, "shifted": summary.is_shifted},
        "cautions": summary.cautions,
    }


def most_unusual(result: Result) -> np.ndarray:
    """The rows by p-value, and equal ones by score. Per class, the two orders differ."""
    return np.lexsort((-result.score, result.p_value))


def verdict(result: Result, flags: np.ndarray, row: int) -> str:
    if flags[row]:
        return "flagged"
    return "suspect" if result.suspect[row] else "not flagged"


def _suspect_promise(result: Result) -> str:
    rate = result.suspect_rate
    expected = round(rate * len(result.score), 1)
    return (
        f"A suspect input is extreme on its own. An ordinary input has at most a {100 * rate:.2g}% "
        f"chance of that, so on average up to {expected:,g} here would be."
    )


def _out_of_reach(result: Result, rule: Rule, is_beyond: np.ndarray, flags: np.ndarray) -> str:
    """Say what it would take to flag the inputs that no calibration score can tell apart."""
    missed = is_beyond & ~flags
    own_size = round(1 / result.least_p_value[missed].max()) - 1
    size = len(result.calibration_scores)
    needed = calibration_needed(rule, result.p_value, size, int(np.sum(is_beyond | flags)))
    subject = "1 input scores" if missed.sum() == 1 else f"{missed.sum():,} inputs score"
    whose = " of their class" if own_size < size else ""
    advice = "raise the level"
    if rule.rate != "alpha":
        advice = "use a per-input rate (--alpha 0.05, or alpha=0.05)"
    return (
        f"{subject} above all {own_size:,} calibration inputs{whose}, but {rule.rate} "
        f"{rule.level:g} is out of reach in a batch of {len(flags):,}. It needs {needed:,} "
        f"calibration inputs: {max(needed - own_size, 1):,} more ordinary inputs than now. "
        f"Until you have them, review the suspects, or {advice}."
    )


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


def _shift(result: Result, level: float) -> str:
    if len(result.score) < FEWEST_INPUTS:
        return f"Too few inputs to test the batch as a whole, which takes {FEWEST_INPUTS}."
    shift = result.shift
    relation = "at most" if shift.p_value <= 1 / (PERMUTATIONS + 1) else "="
    evidence = f"(p {relation} {shift.p_value:.2g}, against a level of {100 * level:g}%)"
    if shift.p_value > level or shift.cause is None:
        return f"No sign that the batch as a whole has shifted {evidence}."
    return f"The batch as a whole has shifted {evidence}. {_CAUSES[shift.cause]}: {shift.detail}."
