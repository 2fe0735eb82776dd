"""From ordinary data to a calibrated detector."""

import logging
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from bnnood.data.groups import groups_of
from bnnood.data.inputs import open_inputs
from bnnood.data.labels import labels_of
from bnnood.data.splits import make_splits
from bnnood.features.source import Lesson, Request, Source
from bnnood.features.sources import choose_source
from bnnood.ood.contract import Reference
from bnnood.ood.detector import Detector, score_chunks
from bnnood.ood.methods import METHODS
from bnnood.runtime.checks import require_choice, require_seed, require_whole
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.randomness import key_of, pinned_settings
from bnnood.runtime.storage import PathLike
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
) -> Detector:
    """Learn what is ordinary. The splits for training, validation and calibration are made here.

    Args:
        data: Images `(N, H, W[, C])`, embeddings `(N, p)`, or the path of an image folder, an
            `.npz`, an `.npy` or a CSV.
        labels: A number or string for each input. By default, those that the path holds;
            `False` ignores them.
        encoder: "cnn", "lenet", "resnet18", "dinov2" or a DINOv2 folder for images; "linear" or
            "mlp" for embeddings. By default it is chosen from the data.
        method: "default", "arht-paper", or a baseline. For any model: "entropy",
            "max-probability", "mutual-information", "energy", "mahalanobis",
            "relative-mahalanobis", "knn" or "vim". With a classifier of their own: "ensemble",
            "mc-dropout", "kendall-gal", "evidential", "prior-network" or "postnet".
        model: Your own trained model, in place of an encoder: an nnx module, a linen
            `(module, variables)` pair, or a function `f(key, x)` of one example.
        calibration: Ordinary inputs that no model was trained on. `model=` needs them.
        groups: A patient, video or the like for each input; each stays within one split. For
            files, also "folder" or the path of a CSV with the columns `id` and `group`.
        epochs: The most passes over the data. By default it is chosen from their size.
        seed: Fixes the splits, the training and the draws.
        checkpoint: A file that saves each epoch. The same call resumes from it after a kill.
        skip_unreadable: Warn about a broken image file and go on, instead of stopping.
    """
    _check_arguments(method, encoder, model, calibration, epochs, seed)
    inputs = open_inputs(data, skip_unreadable=skip_unreadable)
    source = choose_source(inputs, Request(encoder, model))
    classes, targets = labels_of(inputs, labels)
    if METHODS[method].train and classes is None:
        raise BnnoodError(
            f"The method {method} trains a classifier. Give labels, or use `default`."
        )
    splits = make_splits(len(inputs), seed, groups_of(inputs, groups), calibration is None)
    if calibration is not None:
        calibration = open_inputs(calibration, "the calibration data", skip_unreadable)
        calibration = source.read_all(source.conversion.batched(calibration))
    elif source.conversion.kind == "embedding":
        warn(_EMBEDDING_CAUTION)
    encoded = source.read_all(inputs)
    if calibration is None:
        calibration = encoded[splits.calibration]
    else:
        _require_held_out(calibration, encoded)
    logger.info(
        "Inputs: %s to fit, %s to validate, %s to calibrate; %s.",
        *(f"{len(part):,}" for part in (splits.training, splits.validation, calibration)),
        "no labels" if classes is None else f"{len(classes):,} classes",
    )

    training = batch_of(encoded, targets, splits.training)
    validation = batch_of(encoded, targets, splits.validation)
    train_key, method_key = jax.random.split(key_of(seed))
    train = METHODS[method].train or Job.train
    source = source.fit(Lesson(train_key, training, validation, classes, epochs, checkpoint, train))
    reference = Reference(training["input"], training.get("target"), validation["input"])
    return calibrate(method_key, source, method, reference, calibration)


def calibrate(
    key: jax.Array,
    source: Source,
    method: str,
    reference: Reference,
    calibration: np.ndarray,
    **options: Any,
) -> Detector:
    """Fit a method on a finished source, and score the calibration inputs."""
    if reference.labels is None:
        reference = reference._replace(labels=source.predicted_labels(reference.inputs))
    reference = reference._replace(learned=source.learned)
    state = METHODS[method].fit(key, source.model, reference, **options)
    uncalibrated = Detector(source, method, state, np.empty(0))
    scores, _ = score_chunks(uncalibrated, [calibration], len(calibration), "Calibrating")
    return replace(uncalibrated, calibration=scores)


def batch_of(inputs: np.ndarray, targets: np.ndarray | None, rows: np.ndarray) -> Batch:
    return {"input": inputs[rows]} | ({} if targets is None else {"target": targets[rows]})


_EMBEDDING_CAUTION = (
    "Calibrating on a share of these embeddings. If the model that made them was trained on the "
    "same inputs, new ones will be flagged too often: give held-out ones as calibration."
)


def _check_arguments(
    method: str, encoder: Any, model: Any, calibration: Any, epochs: Any, seed: Any
) -> None:
    require_choice("method", method, METHODS)
    if epochs is not None:
        require_whole("epochs", epochs, 1)
    require_seed(seed)
    if model is not None and (encoder is not None or epochs is not None):
        raise BnnoodError("Your own model is used as it is. Leave out encoder= and epochs=.")
    if model is not None and METHODS[method].train:
        others = ", ".join(name for name, other in METHODS.items() if not other.train)
        raise BnnoodError(f"The method {method} trains its own network. With model=, use {others}.")
    if model is not None and calibration is None:
        raise BnnoodError(
            "A model's training data cannot calibrate it. With model=, also pass calibration=: "
            "ordinary inputs that it was not trained on."
        )


def _require_held_out(calibration: np.ndarray, fitted: np.ndarray) -> None:
    seen = {hash(row.tobytes()) for row in fitted}
    repeated = sum(hash(row.tobytes()) in seen for row in calibration.astype(fitted.dtype))
    # Data with few distinct values repeat by nature.
    if repeated > len(calibration) / 2 and len(seen) > 0.9 * len(fitted):
        raise BnnoodError(
            f"{repeated:,} of the {len(calibration):,} calibration inputs are also in the data to "
            "fit, which would make the p-values too small. Calibrate on held-out inputs."
        )
