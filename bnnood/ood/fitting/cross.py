"""Cross-fitting the default's views of frozen features: each input is a reference, and calibrates.

The views are fitted on all the data. They are also fitted once without each fold, to score that
fold. An input thus meets a slightly smaller reference than a new one does, and scores a little
higher, which errs towards fewer false alarms.
"""

import logging

import jax
import numpy as np

from bnnood.features.source import Source
from bnnood.nn.sampler import Output
from bnnood.ood.averaging import DRAWS
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import fix_keys
from bnnood.ood.detector import Detector, calibrated
from bnnood.ood.fitting.cautions import check_classes
from bnnood.ood.fitting.plan import Plan
from bnnood.ood.fitting.source_training import train_source
from bnnood.ood.fitting.training_set import EncodedTrainingSet, index_reference
from bnnood.ood.methods import default
from bnnood.ood.scoring.scorer import finish
from bnnood.ood.scoring.shift import sample_of
from bnnood.ood.views import VIEWS, weights_for
from bnnood.ood.views.view import BANK_SIZE, Folds, Setting, unit_length
from bnnood.runtime.randomness import key_of
from bnnood.stats.nearest import nearest_unrelated

logger = logging.getLogger("bnnood")

_REFERENCE_PER_CLASS = 40
_ALIKE = 0.1
_VARIED = 0.25
"""Cosine distances from a photograph to its fifth neighbour, between which `variety` rises."""
_SURVEYED = 1000


def fit_cross(plan: Plan, source: Source, training_set: EncodedTrainingSet) -> Detector:
    """If the plan has calibration inputs of its own, the detector is left uncalibrated."""
    encoded = training_set.encoded
    dependence = training_set.dependence
    use = ", each both a reference and, left out, a calibration score"
    use = use if plan.calibration is None else " to fit"
    logger.info("Inputs: %s%s; %s.", f"{len(encoded):,}", use, training_set.classes_in_words)

    # Only the head is trained. It gives the predictions, and no view looks at it.
    train_key, method_key = jax.random.split(key_of(plan.seed))
    splits = dependence.splits(plan.seed, calibrate=False)
    source, targets = train_source(train_key, plan, source, training_set, splits)
    classes = np.zeros(len(encoded), np.int32) if targets is None else targets

    order = np.random.default_rng(plan.seed).permutation(len(encoded))
    reference = _without_copies(order, training_set.fingerprints)
    reference = reference[: max(BANK_SIZE, _REFERENCE_PER_CLASS * (classes.max() + 1))]
    fold_of = dependence.folds(_fold_count(encoded[reference]), plan.seed)
    folds = Folds(fold_of, order, reference, classes, dependence, plan.seed)

    views = {}
    findings = {}
    for name, weight in weights_for(_setting(source, encoded, folds)).items():
        view = VIEWS[name]
        vectors = view.vectors(Output(encoded, features=training_set.patches))
        learned, findings[name] = view.cross_fit(view, vectors, folds)
        views[name] = default.fitted_view(learned, findings[name].score, weight)

    keys = fix_keys(method_key, source.model, DRAWS)
    state = default.ViewsState(keys, views, is_frozen=np.asarray(True))
    index = index_reference(source, training_set, order, reference, classes[reference])
    detector = Detector(source, "default", state, Calibration(np.empty(0)), index)
    if plan.calibration is not None:
        return detector

    held_out = finish(default.add_up(views, findings), classes, training_set.unseen)
    held_out = held_out._replace(sample=sample_of(encoded))
    detector = calibrated(detector, held_out, plan.per_class, dependence, is_cross_fitted=True)
    check_classes(training_set.classes, targets, detector.calibration, np.arange(len(encoded)))
    return detector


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


def _setting(source: Source, encoded: np.ndarray, folds: Folds) -> Setting:
    _, class_sizes = np.unique(folds.classes[folds.reference], return_counts=True)
    return Setting(
        source.feature_kind,
        has_classes=bool(folds.classes.any()),
        variety=_variety(encoded, folds) if source.feature_kind == "photographs" else 1.0,
        class_size=float(np.median(class_sizes)),
    )


def _variety(embeddings: np.ndarray, folds: Folds) -> float:
    """By neighbours, so that a folder of several products still counts as all alike."""
    rows = folds.reference[:_SURVEYED]
    groups = folds.dependence.groups[rows]
    nearest = nearest_unrelated(unit_length(embeddings[rows]), groups, np.arange(len(rows)), 5)
    cosine_distances = nearest.distances[:, -1] ** 2 / 2
    return float(np.interp(np.median(cosine_distances), (_ALIKE, _VARIED), (0, 1)))
