"""Cross-fitting the default's views of frozen features: each input is a reference, and calibrates.

The views are fitted on all the data. They are also fitted once without each fold, to score that
fold. An input thus meets a slightly smaller reference than a new one does, and scores a little
higher, which errs towards fewer false alarms.
"""

import logging
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from bnnood.data.dependence import Dependence
from bnnood.data.time_order import column_weights
from bnnood.features.columns import are_wild
from bnnood.features.pretrained import PretrainedSource
from bnnood.features.source import Source
from bnnood.nn.sampler import Output
from bnnood.ood.averaging import DRAWS
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import fix_keys
from bnnood.ood.detector import Detector, calibrated
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.source_training import train_source
from bnnood.ood.fitting.strangers import (
    find_strangers,
    not_to_calibrate,
    remoteness,
    remoteness_in_angle,
)
from bnnood.ood.fitting.training_set import EncodedTrainingSet, encode_details, index_reference
from bnnood.ood.methods import default
from bnnood.ood.sample import sample_of
from bnnood.ood.scoring.scorer import finish, leading_parts
from bnnood.ood.views import DECIDING_WEIGHT, VIEWS, together, weights_for
from bnnood.ood.views.view import (
    BANK_SIZE,
    Context,
    Folds,
    Patches,
    Setting,
    ViewWeight,
    unit_length,
)
from bnnood.runtime.randomness import key_of
from bnnood.stats.nearest import nearest_unrelated

logger = logging.getLogger("bnnood")

_REFERENCE_PER_CLASS = 40
_ALIKE = 0.1
_VARIED = 0.25
"""Cosine distances from a photograph to its fifth neighbour, between which `variety` rises."""
_SURVEYED = 1000
_LAID_OUT = 32


def fit_cross(plan: Plan, source: Source, training_set: EncodedTrainingSet) -> Detector:
    """If the plan has calibration inputs of its own, the detector is left uncalibrated."""
    encoded = training_set.encoded
    dependence = training_set.dependence
    use = ", each both a reference and, left out, a calibration score"
    use = use if plan.calibration is None else " to fit"
    logger.info("Inputs: %s%s; %s.", f"{len(encoded):,}", use, training_set.classes_in_words)

    source, targets, keys = _with_head(plan, source, training_set)
    classes = np.zeros(len(encoded), np.int32) if targets is None else targets

    order = np.random.default_rng(plan.seed).permutation(len(encoded))
    distinct = _without_copies(order, training_set.fingerprints)
    distinct = distinct[~np.isin(distinct, training_set.known_outliers)]
    setting = _setting(source, training_set, distinct[:BANK_SIZE], classes)
    outputs = Output(encoded, features=Patches(training_set.patches))
    weights = weights_for(setting)
    strangers = _strangers(source, outputs, weights, order, distinct, classes, dependence)
    strangers = strangers[~np.isin(strangers, training_set.known_outliers)]

    closer = _closer_source(source, weights)
    if closer is not None:
        source = closer
        details = encode_details(closer, training_set.inputs)
        outputs = Output(encoded, features=Patches(training_set.patches, details))
        layout = _layout(source.conversion.convert(training_set.inputs, distinct[:_LAID_OUT]))
        weights = weights_for(setting._replace(has_detail=True, layout=layout))

    reference = distinct[~np.isin(distinct, strangers)]
    reference = reference[: max(BANK_SIZE, _REFERENCE_PER_CLASS * (classes.max() + 1))]
    context = _context(source, training_set, reference, classes)
    held_out_folds = list(dependence.folds(_fold_count(encoded[reference]), plan.seed))
    folds = Folds(held_out_folds, reference, context, dependence, plan.seed)

    vectors = {name: VIEWS[name].vectors(outputs) for name in weights}
    of_wholes = {name: VIEWS[name] for name in weights if VIEWS[name].cross_fit is None}
    learned, findings = together.cross_fit(of_wholes, encoded, folds)
    views = {}
    for name, weight in weights.items():
        if cross_fit := VIEWS[name].cross_fit:
            learned[name], findings[name] = cross_fit(vectors[name], folds)
        scores = findings[name].score
        aside = not_to_calibrate(strangers, training_set.known_outliers, scores)
        views[name] = default.fitted_view(learned[name], np.delete(scores, aside), weight)

    state = default.ViewsState(keys, views, is_frozen=np.asarray(True))
    index = index_reference(source, training_set, order, reference, classes[reference])
    ids = [training_set.inputs.ids[row] for row in strangers]
    detector = Detector(source, "default", state, Calibration(np.empty(0)), index, ids)
    if plan.calibration is not None:
        return detector

    examined = default.examined_by(state, vectors, findings)
    sample = sample_of(encoded)
    # Known outliers change every score, and only an input whose parts are kept can follow.
    rows = np.arange(len(encoded)) if plan.has_outliers else sample.rows
    held_out = finish(examined.explanation, classes, training_set.unseen)._replace(
        peak=examined.peak, sample=sample, odd_parts=leading_parts(examined, rows)
    )
    set_aside = not_to_calibrate(strangers, training_set.known_outliers, held_out.seen_score)
    kept = np.delete(np.arange(len(encoded)), set_aside)
    return calibrated(
        detector,
        held_out.of(kept),
        plan.per_class,
        dependence.of(kept),
        is_cross_fitted=np.asarray(True),
        set_aside=set_aside,
    )


def _with_head(
    plan: Plan, source: Source, training_set: EncodedTrainingSet
) -> tuple[Source, np.ndarray | None, np.ndarray]:
    """The source, the targets and the draws' keys. The head predicts, and no view looks at it."""
    splits = training_set.dependence.splits(plan.seed, calibrate=False)
    if training_set.targets is None:  # Nothing is then trained, drawn or compiled.
        unused_key: Any = np.zeros(2, np.uint32)
        is_other = np.any(training_set.encoded != training_set.encoded[0], axis=1)
        few = splits._replace(training=np.array([0, is_other.argmax()]))  # For an unused scaling.
        return *train_source(unused_key, plan, source, training_set, few), unused_key[None]
    train_key, method_key = jax.random.split(key_of(plan.seed))
    source, targets = train_source(train_key, plan, source, training_set, splits)
    return source, targets, fix_keys(method_key, source.model, DRAWS)


def _closer_source(source: Source, weights: Mapping[str, ViewWeight]) -> PretrainedSource | None:
    if not isinstance(source, PretrainedSource):
        return None
    closer = source.in_detail(are_alike=weights["patches"].weight >= DECIDING_WEIGHT)
    height, width, _ = source.conversion.shape
    sizes = f"{width} x {height} pixels"
    if closer is not None and closer.detail_size is not None:
        height, width = closer.detail_size
        sizes += f" as a whole, and {width} x {height} in detail"
    logger.info("Images are seen at %s; --image-size (image_size=) sets another size.", sizes)
    return closer


def _strangers(
    source: Source,
    outputs: Output,
    weights: Mapping[str, ViewWeight],
    order: np.ndarray,
    distinct: np.ndarray,
    classes: np.ndarray,
    dependence: Dependence,
) -> np.ndarray:
    for name, weight in weights.items():
        view = VIEWS[name]
        if view.remoteness and weight.weight >= DECIDING_WEIGHT:
            distances = view.remoteness(view.vectors(outputs), order, dependence)
            return find_strangers([distances], classes)
    if source.feature_kind == "table_with_text":
        columns, texts = np.split(outputs.embedding, [-source.text_width], axis=1)
        angles = remoteness_in_angle(texts, distinct, classes, dependence)
        return find_strangers([remoteness(columns, distinct, classes, dependence)], classes, angles)
    distances = remoteness(outputs.embedding, distinct, classes, dependence)
    if source.feature_kind == "table":
        return find_strangers([distances], classes)
    angles = remoteness_in_angle(outputs.embedding, distinct, classes, dependence)
    return find_strangers([distances], classes, angles)


def _context(
    source: Source, training_set: EncodedTrainingSet, reference: np.ndarray, classes: np.ndarray
) -> Context:
    context = Context(classes[reference], training_set.dependence.of(reference))
    if source.feature_kind not in ("table", "table_with_text"):
        return context
    is_wild = are_wild(training_set.encoded[reference])
    context = context._replace(is_wild=is_wild if is_wild.any() else None)
    others = training_set.encoded.shape[1] - source.text_width
    weights = np.ones(others)
    if training_set.dependence.series is not None:
        spans = training_set.dependence.spans(training_set.encoded[:, :others])
        weights = column_weights(spans, len(classes))
    # In a whole row, the text counts as much as all the other columns.
    of_text = np.full(source.text_width, np.sqrt(others / max(source.text_width, 1)))
    return context._replace(column_weights=np.r_[weights, of_text], text_width=source.text_width)


def _without_copies(rows: np.ndarray, fingerprints: np.ndarray | None) -> np.ndarray:
    if fingerprints is None:
        return rows
    _, firsts = np.unique(fingerprints[rows], return_index=True)
    return rows[np.sort(firsts)]


def _fold_count(reference: np.ndarray) -> int:
    """Many folds lose little of a small reference. A large one can spare more, and costs more."""
    if len(reference) <= 1000 and reference.size <= 2**20:
        return 30
    return 10 if reference.size <= 2**21 else 5


def _setting(
    source: Source, training_set: EncodedTrainingSet, rows: np.ndarray, classes: np.ndarray
) -> Setting:
    _, class_sizes = np.unique(classes[rows], return_counts=True)
    are_photographs = source.feature_kind == "photographs"
    return Setting(
        source.feature_kind,
        has_classes=bool(classes.any()),
        variety=_variety(training_set, rows[:_SURVEYED]) if are_photographs else 1.0,
        class_size=float(np.median(class_sizes)),
    )


def _variety(training_set: EncodedTrainingSet, rows: np.ndarray) -> float:
    """By neighbours, so that a folder of several products still counts as all alike."""
    directions = unit_length(training_set.encoded[rows])
    groups = training_set.dependence.blocks()[rows]
    nearest = nearest_unrelated(directions, groups, np.arange(len(rows)), 5)
    cosine_distances = nearest.distances[:, -1] ** 2 / 2
    return float(np.interp(np.median(cosine_distances), (_ALIKE, _VARIED), (0, 1)))


def _layout(images: np.ndarray) -> float:
    """The share of the variance within images that the mean image explains."""
    grey = images.mean(axis=-1)
    contrast = grey - grey.mean(axis=(1, 2), keepdims=True)
    return float(1 - contrast.var(axis=0, ddof=1).mean() / max(contrast.var(), 1e-6))
