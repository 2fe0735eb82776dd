"""Warnings about ordinary data on which the promised error rate would mislead."""

import logging

import numpy as np
from scipy.special import bdtrc

from bnnood.data import copies
from bnnood.features.columns import is_continuous
from bnnood.features.source import Source
from bnnood.ood.calibration import Calibration
from bnnood.ood.fitting.training_set import EncodedTrainingSet
from bnnood.runtime.errors import listed, warn

logger = logging.getLogger("bnnood")

_LEVEL = 0.05
_FEWEST_FOR_LEVEL = 19
_MANY_NEAR_COPIES = 0.2
_RARE = 0.2
"""Relative to an equal share of the inputs."""


def report_copies(training_set: EncodedTrainingSet) -> None:
    prints = training_set.fingerprints
    repeats = 0 if prints is None else len(prints) - len(np.unique(prints))
    if repeats:
        logger.info("Copies: %s, each kept with the input that it repeats.", f"{repeats:,}")


def check_for_embeddings(source: Source, training_set: EncodedTrainingSet) -> None:
    """Nothing in the numbers says whether a model was trained on the inputs behind them."""
    conversion = source.conversion
    if conversion.kind in ("image", "array") or conversion.levels or conversion.takes_gaps:
        return
    is_named_table = source.feature_kind == "table" and conversion.columns
    rows = training_set.encoded
    if not is_named_table and is_continuous(rows[:: 1 + len(rows) // 1000]):
        warn(
            "Calibrating on a share of these rows at a time, since no others were given. If they "
            "are embeddings from a model that was trained on the same inputs, new ones will be "
            "flagged too often: give held-out ones as calibration. Otherwise all is well."
        )


def check_for_near_copies(training_set: EncodedTrainingSet) -> None:
    share, pair = copies.near_copies(training_set.encoded, training_set.dependence.groups)
    if share > _MANY_NEAR_COPIES:
        first, second = (training_set.inputs.ids[row] for row in pair)
        warn(
            f"About {share:.0%} of the inputs have near copies, such as {first} and {second}. "
            "Unless new inputs will be such copies too, they will be flagged far too often. Keep "
            "related inputs together with --groups (groups=)."
        )


def check_classes(
    classes: np.ndarray | None,
    targets: np.ndarray | None,
    calibration: Calibration,
    rows: np.ndarray | None,
) -> None:
    """The rate holds over all ordinary inputs together, and one class can take far more.

    `rows` are the fitted inputs that gave the calibration scores, if any did.
    """
    if classes is None or targets is None:
        return
    counts = np.bincount(targets, minlength=len(classes))
    is_overflagged = np.zeros(len(classes), bool)
    is_measured = np.zeros(len(classes), bool)
    problems = []
    if rows is not None:
        tried = np.bincount(targets[rows], minlength=len(classes))
        flagged = np.bincount(targets[rows], _own_flags(calibration), len(classes))
        chance = bdtrc(flagged.astype(int) - 1, tried, _LEVEL)
        is_overflagged = (chance < 0.001 / len(classes)) & (flagged > 4 * _LEVEL * tried)
        is_measured = tried >= _FEWEST_FOR_LEVEL
        for index in np.flatnonzero(is_overflagged):
            share = flagged[index] / tried[index]
            problems.append(f"{share:.0%} of class {classes[index]} is flagged at a rate of 5%")
    if calibration.strata is not None:
        _check_strata(classes, calibration.strata, problems)
        return
    is_rare = counts < _RARE * len(targets) / len(classes)
    for index in np.flatnonzero(is_rare & ~is_overflagged & ~is_measured):
        share = counts[index] / len(targets)
        problems.append(f"class {classes[index]} is only {share:.1%} of the data")
    if problems:
        warn(
            f"The error rate holds over all classes together, and {listed(problems, 3)}. To hold "
            "it within each class, fit with --per-class (per_class=True)."
        )


def _check_strata(classes: np.ndarray, strata: np.ndarray, problems: list[str]) -> None:
    if problems:
        warn(f"Even per class, {listed(problems, 3)}: it is taken for others. Collect more.")
    sizes = np.bincount(strata, minlength=len(classes))
    small = [
        f"class {classes[index]} has {sizes[index]}"
        for index in np.flatnonzero(sizes < _FEWEST_FOR_LEVEL)
    ]
    if small:
        warn(
            f"A rate of 5% takes {_FEWEST_FOR_LEVEL} calibration inputs in each class, and "
            f"{listed(small, 3)}. No input that is nearest to such a class can be flagged at 5%."
        )


def _own_flags(calibration: Calibration) -> np.ndarray:
    """Which calibration inputs the others would flag."""
    scores = calibration.scores
    strata = np.zeros(len(scores), int) if calibration.strata is None else calibration.strata
    p_values, least = calibration.p_values(scores, strata, np.zeros(len(scores), bool))
    return p_values - least <= _LEVEL  # Less `least`, since each has counted itself.
