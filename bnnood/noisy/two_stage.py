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
    """Cross-entropy on the labels that `data["clean"]` marks, with the classes balanced."""
    weight = data["weight"] * data["clean"]
    counts = [np.sum(weight * (data["label"] == label)) for label in (0, 1)]
    if not min(counts):
        raise BnnoodError(
            f"Pretraining has no trusted example of class {int(np.argmin(counts))}. It needs both."
        )
    balanced = _weighted(data, weight / np.where(data["label"] == 1, counts[1], counts[0]))
    objective = objectives.cross_entropy(classifier)
    return train_on_schedule(key, objective, params, balanced, None, schedule, checkpoint).params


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
    weight = data["weight"]
    start = params
    if loss == "bundl":
        objective = objectives.bundl(classifier, noise)
    elif loss == "weighted-ce":
        weight = weight * np.take(CLASS_WEIGHTS, data["label"].astype(int))
    elif loss == "self-adaptive":
        objective = objectives.self_adaptive(classifier, schedule.epochs)
    elif loss == "noise-adaptation":
        objective = objectives.noise_adaptation(classifier)
        start = params | {"adaptation": objectives.adaptation_layer(classifier, params, data)}
    weighted = _weighted(data, weight)
    trained = train_on_schedule(key, objective, start, weighted, None, schedule, checkpoint)
    return {name: trained.params[name] for name in params}


def _weighted(data: Batch, weight: np.ndarray) -> Batch:
    scaled = (weight / weight.mean()).astype(np.float32)
    return {"input": data["input"], "label": data["label"], "weight": scaled}
