"""Fitting on one part of the data and calibrating on another, as a trained network needs."""

import logging
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from bnnood.data.dependence import Splits
from bnnood.features.columns import EMBEDDING_WIDTH
from bnnood.features.source import Encoded, Source
from bnnood.nn.sampler import sample_chunks
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import Reference
from bnnood.ood.detector import Detector, calibrated
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.source_training import train_source
from bnnood.ood.fitting.strangers import (
    find_strangers,
    gross_among,
    remoteness,
    remoteness_in_angle,
)
from bnnood.ood.fitting.training_set import EncodedTrainingSet, index_reference
from bnnood.ood.methods import METHODS
from bnnood.ood.scoring.scorer import Scored, Scorer
from bnnood.runtime.randomness import fixed_keys, key_of
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")


def fit_split(plan: Plan, source: Source, training_set: EncodedTrainingSet) -> Detector:
    """If the plan has calibration inputs of its own, the detector is left uncalibrated."""
    splits = training_set.dependence.splits(plan.seed, calibrate=plan.calibration is None)
    splits = Splits(*(rows[~np.isin(rows, training_set.known_outliers)] for rows in splits))
    sizes = f"{len(splits.training):,} to fit, {len(splits.validation):,} to validate"
    if plan.calibration is None:
        sizes += f", {len(splits.calibration):,} to calibrate"
    logger.info("Inputs: %s; %s.", sizes, training_set.classes_in_words)

    train_key, method_key = jax.random.split(key_of(plan.seed))
    source, targets = train_source(train_key, plan, source, training_set, splits)

    fitted = np.concatenate([splits.training, splits.validation])
    strangers = np.empty(0, int)
    if plan.method == "default":  # The baselines stay as they were published.
        strangers = _strangers(source, training_set, plan.seed)
        strangers = strangers[~np.isin(strangers, training_set.known_outliers)]
    splits = splits._replace(training=splits.training[~np.isin(splits.training, strangers)])

    encoded = training_set.encoded
    training = encoded[splits.training]
    labels = source.predicted_labels(training) if targets is None else targets[splits.training]
    reference = Reference(training, labels, encoded[splits.validation])
    detector = _fit_method(method_key, source, plan.method, reference)

    bank = splits.training if METHODS[plan.method].explain else splits.training[:0]
    classes = np.zeros(len(bank), np.int32) if labels is None else labels
    index = index_reference(source, training_set, fitted, bank, classes)
    ids = [training_set.inputs.ids[row] for row in strangers]
    detector = replace(detector, reference_index=index, strangers=ids)
    if plan.calibration is not None:
        return detector

    rows = splits.calibration
    held_out = _score(detector, Encoded(encoded[rows], unseen=training_set.unseen[rows]))
    gross = gross_among(np.flatnonzero(np.isin(rows, strangers)), held_out.seen_score)
    kept = np.delete(np.arange(len(rows)), gross)
    dependence = training_set.dependence.of(rows[kept])
    return calibrated(detector, held_out.of(kept), plan.per_class, dependence)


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


def _strangers(source: Source, training_set: EncodedTrainingSet, seed: int) -> np.ndarray:
    """By one draw of the embeddings, and of any early layers."""
    chunks = sample_chunks(source.model, fixed_keys(1), training_set.encoded, "Surveying")
    outputs = join_rows(chunk._replace(logits=None) for chunk in chunks)
    count = len(training_set.encoded)
    order = np.random.default_rng(seed).permutation(count)
    classes = np.zeros(count, int) if training_set.targets is None else training_set.targets
    parts = [np.nan_to_num(part[:, 0]) for part in jax.tree.leaves(outputs)]
    distances = [remoteness(part, order, classes, training_set.dependence) for part in parts]
    embeddings = parts[0]
    if embeddings.shape[1] < EMBEDDING_WIDTH:
        return find_strangers(distances, classes)
    angles = remoteness_in_angle(embeddings, order, classes, training_set.dependence)
    return find_strangers(distances, classes, angles)


def _fit_method(
    key: jax.Array, source: Source, method: str, reference: Reference, **options: Any
) -> Detector:
    reference = reference._replace(learned=source.learned)
    state = METHODS[method].fit(key, source.model, reference, **options)
    return Detector(source, method, state, Calibration(np.empty(0)))


def _score(detector: Detector, held_out: Encoded) -> Scored:
    scorer = Scorer(detector.source, detector.method, detector.state)
    return scorer.score([held_out], len(held_out.inputs), "Calibrating", is_to_calibrate=True)
