"""From ordinary data to a calibrated detector."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from bnnood.data.groups import groups_of
from bnnood.data.inputs import Inputs
from bnnood.data.labels import labels_of
from bnnood.data.opening import is_stream_of_inputs, open_inputs
from bnnood.data.splits import Splits, make_splits, require_enough
from bnnood.features.source import Encoded, Source, SourceOptions, TrainingData
from bnnood.features.sources import choose_source
from bnnood.ood import arguments, cautions
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import Reference
from bnnood.ood.cross_fitting import choose_reference, cross_fit
from bnnood.ood.detector import Detector, calibrated
from bnnood.ood.familiar import Familiar
from bnnood.ood.methods import METHODS
from bnnood.ood.reading import Ordinary, read_ordinary, thumbnail_of
from bnnood.ood.sample import sample_of
from bnnood.ood.scoring import Scored, Scorer, finish
from bnnood.ood.views.neighbours import BANK_SIZE
from bnnood.runtime.randomness import key_of, pinned_settings
from bnnood.runtime.storage import PathLike
from bnnood.training.checkpoint import is_version_1
from bnnood.training.job import Job
from bnnood.training.objective import Batch

logger = logging.getLogger("bnnood")


@pinned_settings()
def fit(
    data: Any,
    labels: ArrayLike | None = None,
    *,
    encoder: PathLike | None = None,
    method: str = "default",
    model: Any = None,
    calibration: Any = None,
    groups: ArrayLike | PathLike | None = None,
    epochs: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    skip_unreadable: bool = False,
    per_class: bool = False,
    layers: Mapping[str, Any] | None = None,
    image_size: int | Sequence[int] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    noisy_labels: bool = False,
) -> Detector:
    """Learn what is ordinary, and calibrate on the same data without any input judging itself.

    Args:
        data: Images `(N, H, W[, C])`, a table or embeddings `(N, p)`, a data frame, an `Output`,
            a list of paths or of PIL images, or an iterable of batches such as a `DataLoader`; or
            the path of an image folder, an `.npz`, an `.npy`, a CSV or a Parquet file.
        labels: A number or string for each input. By default, those that the path holds;
            `False` ignores them.
        encoder: "cnn", "lenet", "resnet18", "dinov2" or a DINOv2 folder for images; "linear" or
            "mlp" for rows. By default it is chosen from the data.
        method: "default", "arht-paper", or a baseline. For any model: "entropy",
            "max-probability", "mutual-information", "energy", "mahalanobis",
            "relative-mahalanobis", "knn" or "vim". With a classifier of their own: "ensemble",
            "mc-dropout", "kendall-gal", "evidential", "prior-network" or "postnet".
        model: Your own trained model, in place of an encoder: a `torch.nn.Module`, the path of
            an ONNX file, an nnx module, a linen `(module, variables)` pair, or a function
            `f(key, x)` of one example.
        calibration: Ordinary inputs that no model was trained on. `model=` needs them.
        groups: A patient, video or the like for each input; each stays within one split. For
            files, also "folder" or the path of a CSV with the columns `id` and `group`.
        epochs: The most passes over the data. By default it is chosen from their size.
        seed: Fixes the splits, the training and the draws.
        checkpoint: A file that saves each epoch. The same call resumes from it after a kill.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
        per_class: Hold the error rate within each class, and not only over all of them.
        layers: With `model=`, your own choice of any of its layers, as in `{"embedding":
            "avgpool", "logits": "fc", "features": ["layer1"]}`. `{"logits": None}` says that it
            has no head.
        image_size: With `model=`, the side, or the height and width, that images are resized to.
        mean: With `std`, the model's normalisation of pixels from 0 to 1, for each channel.
        std: See `mean`.
        noisy_labels: Judge the labels as `audit` does, train with BUNDL, and count each input
            for its likeliest class.
    """
    arguments.check_choices(method, encoder, model, calibration, epochs, seed)
    about_model: dict[str, Any] = {
        "layers": layers,
        "image_size": image_size,
        "mean": mean,
        "std": std,
    }
    arguments.check_about_model(model, about_model)
    inputs = open_inputs(data, skip_unreadable=skip_unreadable)
    require_enough(len(inputs))
    # A version 1 checkpoint fits only the features and splits that it was begun on.
    is_old_run = checkpoint is not None and is_version_1(checkpoint)
    if is_old_run:
        inputs = replace(inputs, logits=None, features=None)
    as_given = method != "default" or is_old_run
    trains = METHODS[method].train is not None
    source = choose_source(inputs, SourceOptions(encoder, model, as_given, trains, **about_model))
    classes, targets = labels_of(inputs, labels)
    arguments.check_labels(classes, method, per_class and model is None and inputs.logits is None)
    arguments.check_noisy_labels(classes, noisy_labels)
    given_groups = groups_of(inputs, groups)
    if calibration is not None and not is_stream_of_inputs(calibration):
        opened = open_inputs(calibration, "the calibration data", skip_unreadable)
        calibration = source.conversion.batched(opened)

    ordinary = read_ordinary(source, inputs, given_groups, seed)
    if is_old_run:
        ordinary = ordinary._replace(groups=given_groups)
    is_cross_fitted = method == "default" and source.feature_kind != "network"
    keeps_a_share = calibration is None and not is_cross_fitted
    splits = make_splits(len(inputs), seed, ordinary.groups, keeps_a_share)
    _log_plan(ordinary, splits, calibration, is_cross_fitted, classes)
    if calibration is None:
        cautions.check_for_embeddings(source, ordinary)
        cautions.check_for_near_copies(inputs, ordinary)

    training = batch_of(ordinary.encoded, targets, splits.training)
    validation = batch_of(ordinary.encoded, targets, splits.validation)
    train_key, method_key = jax.random.split(key_of(seed))
    train = METHODS[method].train or Job.train
    training_data = TrainingData(
        train_key, training, validation, classes, epochs, checkpoint, train
    )
    if noisy_labels and targets is not None:
        from bnnood.ood.label_noise import fit_on_noisy_labels  # Most fits need not import it.

        taught = np.concatenate([splits.training, splits.validation])
        source, targets[taught] = fit_on_noisy_labels(
            source, training_data, ordinary.every_group()[taught]
        )
        training = batch_of(ordinary.encoded, targets, splits.training)
    else:
        source = source.fit(training_data)
    arguments.check_labels(source.classes, "default", per_class)

    if is_cross_fitted:
        detector, held_out = _fit_on_all(method_key, source, inputs, ordinary, targets, seed)
    else:
        reference = Reference(training["input"], training.get("target"), validation["input"])
        detector, held_out = _fit_on_split(
            method_key, source, method, reference, inputs, ordinary, splits
        )
    if classes is not None and detector.familiar.classes is not None:
        detector = replace(detector, familiar=detector.familiar.with_labels(classes))
    if calibration is None:
        assert held_out is not None
        related = ordinary.groups
        if related is not None and not is_cross_fitted:
            related = related[splits.calibration]
        detector = calibrated(detector, held_out, per_class, related, is_cross_fitted)
    else:
        strata = np.empty(0, np.int32) if per_class else None
        detector = replace(detector, calibration=Calibration(np.empty(0), strata))
        detector = detector.recalibrate(calibration, skip_unreadable=skip_unreadable)
    if classes is not None and targets is not None:
        rows = slice(None) if is_cross_fitted else splits.calibration
        known = targets[rows] if calibration is None else None
        cautions.check_classes(classes, targets, detector.calibration, known)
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
    return calibrated(detector, _score_held_out(detector, Encoded(calibration)), per_class=False)


def _fit_on_all(
    key: jax.Array,
    source: Source,
    inputs: Inputs,
    ordinary: Ordinary,
    targets: np.ndarray | None,
    seed: int,
) -> tuple[Detector, Scored | None]:
    classes = np.zeros(len(inputs), np.int32) if targets is None else targets
    reference = choose_reference(ordinary, classes)
    state, explanation = cross_fit(key, source, ordinary, classes, reference, seed)
    familiar = _remember(source, inputs, ordinary, ordinary.order, reference, classes[reference])
    detector = Detector(source, "default", state, Calibration(np.empty(0)), familiar)
    held_out = finish(explanation, classes, _unseen_if_left_out(source, inputs))
    return detector, held_out._replace(sample=sample_of(ordinary.encoded))


def _fit_on_split(
    key: jax.Array,
    source: Source,
    method: str,
    reference: Reference,
    inputs: Inputs,
    ordinary: Ordinary,
    splits: Splits,
) -> tuple[Detector, Scored | None]:
    if reference.labels is None:
        reference = reference._replace(labels=source.predicted_labels(reference.inputs))
    detector = _fit_method(key, source, method, reference)
    fitted = np.concatenate([splits.training, splits.validation])
    bank = splits.training if METHODS[method].explain else splits.training[:0]
    classes = np.zeros(len(bank), np.int32) if reference.labels is None else reference.labels
    familiar = _remember(source, inputs, ordinary, fitted, bank, classes)
    detector = replace(detector, familiar=familiar)
    if not len(splits.calibration):
        return detector, None
    unseen = _unseen_if_left_out(source, inputs)[splits.calibration]
    held_out = Encoded(ordinary.encoded[splits.calibration], unseen=unseen)
    return detector, _score_held_out(detector, held_out)


def _fit_method(
    key: jax.Array, source: Source, method: str, reference: Reference, **options: Any
) -> Detector:
    reference = reference._replace(learned=source.learned)
    state = METHODS[method].fit(key, source.model, reference, **options)
    return Detector(source, method, state, Calibration(np.empty(0)))


def _score_held_out(detector: Detector, held_out: Encoded) -> Scored:
    scorer = Scorer(detector.source, detector.method, detector.state)
    return scorer.score([held_out], len(held_out.inputs), "Calibrating")


def _unseen_if_left_out(source: Source, inputs: Inputs) -> np.ndarray:
    """As `Encoded.unseen`, though without naming the column."""
    return np.where(source.seen_once(inputs), 0, -1).astype(np.int16)


def _remember(
    source: Source,
    inputs: Inputs,
    ordinary: Ordinary,
    fitted: np.ndarray,
    reference: np.ndarray,
    classes: np.ndarray,
) -> Familiar:
    prints = None if ordinary.repeat_by_nature else np.unique(ordinary.fingerprints[fitted])
    bank = reference[:BANK_SIZE].tolist()
    if not bank:
        return Familiar(prints)
    familiar = Familiar(prints, classes[: len(bank)].astype(np.int32))
    familiar = familiar.with_ids([inputs.ids[row] for row in bank])
    if ordinary.thumbnails is not None:
        return familiar.with_thumbnails([ordinary.thumbnails[row] for row in bank])
    if source.conversion.kind == "image" and ordinary.encoded.ndim == 4:
        return familiar.with_thumbnails(
            [thumbnail_of(source, ordinary.encoded[row]) for row in bank]
        )
    return familiar


def _log_plan(
    ordinary: Ordinary,
    splits: Splits,
    calibration: Any,
    is_cross_fitted: bool,
    classes: np.ndarray | None,
) -> None:
    count = len(ordinary.encoded)
    held_out = f"{len(splits.calibration):,}" if calibration is None else "an iterable"
    held_out = f"{len(calibration):,}" if isinstance(calibration, Inputs) else held_out
    if not is_cross_fitted:
        plan = f"{len(splits.training):,} to fit, {len(splits.validation):,} to validate"
        plan += f", {held_out} to calibrate"
    elif calibration is None:
        plan = f"{count:,}, each both a reference and, left out, a calibration score"
    else:
        plan = f"{count:,} to fit, {held_out} to calibrate"
    labelled = "no labels" if classes is None else f"{len(classes):,} classes"
    logger.info("Inputs: %s; %s.", plan, labelled)
    repeats = count - len(np.unique(ordinary.fingerprints))
    if repeats and not ordinary.repeat_by_nature:
        logger.info("Copies: %s, each kept with the input that it repeats.", f"{repeats:,}")


def batch_of(inputs: np.ndarray, targets: np.ndarray | None, rows: np.ndarray) -> Batch:
    return {"input": inputs[rows]} | ({} if targets is None else {"target": targets[rows]})
