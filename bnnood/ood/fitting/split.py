"""Fitting on one part of the data and calibrating on another, as a trained network needs."""

import logging
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bnnood.features.source import Encoded, Source
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import Reference
from bnnood.ood.detector import Detector, calibrated
from bnnood.ood.fitting.cautions import check_classes
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.source_training import train_source
from bnnood.ood.fitting.training_set import EncodedTrainingSet, index_reference
from bnnood.ood.methods import METHODS
from bnnood.ood.scoring.scorer import Scored, Scorer
from bnnood.runtime.randomness import key_of

logger = logging.getLogger("bnnood")


def fit_split(plan: Plan, source: Source, training_set: EncodedTrainingSet) -> Detector:
    """If the plan has calibration inputs of its own, the detector is left uncalibrated."""
    splits = training_set.dependence.splits(plan.seed, calibrate=plan.calibration is None)
    sizes = f"{len(splits.training):,} to fit, {len(splits.validation):,} to validate"
    if plan.calibration is None:
        sizes += f", {len(splits.calibration):,} to calibrate"
    logger.info("Inputs: %s; %s.", sizes, training_set.classes_in_words)

    train_key, method_key = jax.random.split(key_of(plan.seed))
    source, targets = train_source(train_key, plan, source, training_set, splits)

    encoded = training_set.encoded
    training = encoded[splits.training]
    labels = source.predicted_labels(training) if targets is None else targets[splits.training]
    reference = Reference(training, labels, encoded[splits.validation])
    detector = _fit_method(method_key, source, plan.method, reference)

    fitted = np.concatenate([splits.training, splits.validation])
    bank = splits.training if METHODS[plan.method].explain else splits.training[:0]
    classes = np.zeros(len(bank), np.int32) if labels is None else labels
    index = index_reference(source, training_set, fitted, bank, classes)
    detector = replace(detector, reference_index=index)
    if plan.calibration is not None:
        return detector

    rows = splits.calibration
    held_out = _score(detector, Encoded(encoded[rows], unseen=training_set.unseen[rows]))
    detector = calibrated(detector, held_out, plan.per_class, training_set.dependence.of(rows))
    check_classes(training_set.classes, targets, detector.calibration, rows)
    return detector


def calibrate(
    key: jax.Array,
    source: Source,
    method: str,
    reference: Reference,
    calibration: np.ndarray,
    **options: Any,
) -> Detector:
    """Fit a method on a finished source, and calibrate it on encoded inputs. Studies use this."""
    detector = _fit_method(key, source, method, reference, **options)
    return calibrated(detector, _score(detector, Encoded(calibration)), per_class=False)


def _fit_method(
    key: jax.Array, source: Source, method: str, reference: Reference, **options: Any
) -> Detector:
    reference = reference._replace(learned=source.learned)
    state = METHODS[method].fit(key, source.model, reference, **options)
    return Detector(source, method, state, Calibration(np.empty(0)))


def _score(detector: Detector, held_out: Encoded) -> Scored:
    scorer = Scorer(detector.source, detector.method, detector.state)
    return scorer.score([held_out], len(held_out.inputs), "Calibrating")
