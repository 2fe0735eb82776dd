"""What `fit` found in the ordinary data and did about it, a line for each finding."""

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.ood.calibration import POOLED
from bnnood.ood.detector import Detector
from bnnood.ood.fitting.training_set import EncodedTrainingSet
from bnnood.runtime.errors import listed, warn

_FEWEST_FOR_5_PERCENT = 19


def findings(
    detector: Detector, training_set: EncodedTrainingSet, outliers: list[Inputs]
) -> list[str]:
    lines = [
        _on_copies(training_set),
        _on_time_order(detector, training_set),
        _on_strangers(detector),
        _on_outliers(training_set, outliers),
        _on_rare_classes(detector),
        _on_embeddings(detector),
    ]
    return [line for line in lines if line]


def check_class_sizes(detector: Detector) -> None:
    """Where the user asked for an exact rate within each class."""
    classes, strata = _class_names(detector), detector.calibration.strata
    if classes is None or strata is None or not detector.calibration.is_per_class:
        return
    sizes = np.bincount(strata, minlength=len(classes))
    small = np.flatnonzero(sizes < _FEWEST_FOR_5_PERCENT)
    if len(small):
        warn(
            f"A rate of 5% takes {_FEWEST_FOR_5_PERCENT} calibration inputs in each class, and "
            f"{listed([f'class {classes[index]} has {sizes[index]}' for index in small], 3)}. "
            "No input that is nearest to such a class can be flagged at 5%."
        )


def _on_copies(training_set: EncodedTrainingSet) -> str:
    prints = training_set.fingerprints
    counts = {
        "exact": 0 if prints is None else len(prints) - len(np.unique(prints)),
        "near": training_set.dependence.near_copies,
    }
    found = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return found and f"Copies: {found}, each left out together with the inputs that it repeats."


def _on_time_order(detector: Detector, training_set: EncodedTrainingSet) -> str:
    series = training_set.dependence.series
    if series is None:
        return ""
    size, span = len(detector.calibration_scores), detector.calibration.span
    line = (
        f"Time order: inputs resemble their neighbours, so they are left out in stretches, with "
        f"gaps of {series.gap:,}. They count as about {size / span:,.0f} independent ones."
    )
    lacking = round(span * (_FEWEST_FOR_5_PERCENT + 1)) - size
    return line + (f" A steady rate of 5% takes about {lacking:,} more." if lacking > 0 else "")


def _on_strangers(detector: Detector) -> str:
    if not detector.strangers:
        return ""
    aside = len(detector.calibration.set_aside)
    return (
        f"Strangers, which lie far from the rest and vouch for no new input: "
        f"{listed(detector.strangers, 10)}. Clean data have a few too. Remove any that are "
        "faulty, and fit again."
    ) + (f" Inputs that are too far out to calibrate: {aside:,}." if aside else "")


def _on_outliers(training_set: EncodedTrainingSet, outliers: list[Inputs]) -> str:
    if not outliers:
        return ""
    line = (
        f"Known outliers: {sum(map(len, outliers)):,}. Their like scores higher; none calibrates."
    )
    repeats = len(training_set.known_outliers)
    return line + (
        f" {repeats:,} of the fitted inputs repeat them, and are left out." * bool(repeats)
    )


def _on_rare_classes(detector: Detector) -> str:
    classes, strata = _class_names(detector), detector.calibration.strata
    if classes is None or strata is None or detector.calibration.is_per_class:
        return ""
    rare = classes[np.setdiff1d(strata, POOLED)].tolist()
    return f"Classes that would be flagged too often, and are calibrated apart: {listed(rare)}."


def _on_embeddings(detector: Detector) -> str:
    """Nothing in the numbers says whether a model was trained on the inputs behind them."""
    source = detector.source
    are_given = source.feature_kind == "embeddings" and not source.text_width
    if not are_given or not detector.calibration.is_cross_fitted:
        return ""
    return (
        "If these embeddings are of a model's own training data, new ones will look stranger: "
        "give held-out ones as --calibration (calibration=)."
    )


def _class_names(detector: Detector) -> np.ndarray | None:
    labels = detector.reference_index.class_labels()
    return detector.classes if labels is None else labels
