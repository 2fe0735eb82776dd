"""Training on noisy labels: first on those most likely to be clean, then on all of them.

Both stages keep their last weights, since a validation loss on noisy labels rewards their errors.
"""

import jax
import numpy as np

from bnnood.nn.layers import Params
from bnnood.noisy import objectives
from bnnood.noisy.classifier import Classifier
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule, train_on_schedule

LOSSES = ("bundl", "ce", "weighted-ce", "pretrain", "self-adaptive", "noise-adaptation")
CLASS_WEIGHTS = (0.2, 0.8)


def pretrain(
    key: jax.Array,
    classifier: Classifier,
    params: Params,
    data: Batch,
    schedule: Schedule,
    checkpoint: PathLike | None = None,
) -> Params:
    """Cross-entropy on the labels that `data["clean"]` marks."""
    if "target" in data:
        objective = objectives.class_cross_entropy(classifier)
        trusted = trusted_examples(data, data["clean"])
    else:
        objective = objectives.cross_entropy(classifier)
        trusted = _balanced(data, data["weight"] * data["clean"])
    return train_on_schedule(key, objective, params, trusted, None, schedule, checkpoint).params


def correct(
    key: jax.Array,
    classifier: Classifier,
    params: Params,
    data: Batch,
    schedule: Schedule,
    loss: str,
    noise: str,
    checkpoint: PathLike | None = None,
) -> Params:
    """Train pretrained `params` on every label, with one of `LOSSES`."""
    if loss == "pretrain":
        return params
    objective = objectives.cross_entropy(classifier)
    start = params
    if "belief" in data:
        objective = objectives.class_bundl(classifier)
    elif loss == "bundl":
        objective = objectives.bundl(classifier, noise)
    elif loss == "weighted-ce":
        weight = data["weight"] * np.take(CLASS_WEIGHTS, data["label"].astype(int))
        data = data | {"weight": weight}
    elif loss == "self-adaptive":
        objective = objectives.self_adaptive(classifier, schedule.epochs)
    elif loss == "noise-adaptation":
        objective = objectives.noise_adaptation(classifier)
        start = params | {"adaptation": objectives.adaptation_layer(classifier, params, data)}
    weighted = data if "belief" in data else _weighted(data, data["weight"])
    trained = train_on_schedule(key, objective, start, weighted, None, schedule, checkpoint)
    return {name: trained.params[name] for name in params}


def trusted_examples(data: Batch, trusted: np.ndarray) -> Batch:
    if not trusted.any():
        raise BnnoodError("Pretraining has no trusted label. Mark some as clean.")
    return {name: column[trusted] for name, column in data.items()}


def _balanced(data: Batch, weight: np.ndarray) -> Batch:
    counts = [np.sum(weight * (data["label"] == label)) for label in (0, 1)]
    if not min(counts):
        raise BnnoodError(
            f"Pretraining has no trusted example of class {int(np.argmin(counts))}. It needs both."
        )
    return _weighted(data, weight / np.where(data["label"] == 1, counts[1], counts[0]))


def _weighted(data: Batch, weight: np.ndarray) -> Batch:
    scaled = (weight / weight.mean()).astype(np.float32)
    return {"input": data["input"], "label": data["label"], "weight": scaled}
