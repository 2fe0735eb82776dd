"""BUNDL's two stages, for the user's own binary model."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Output
from bnnood.noisy.bundl import NOISES
from bnnood.noisy.classifier import Classifier
from bnnood.noisy.two_stage import correct, pretrain
from bnnood.runtime.checks import (
    as_numbers,
    require_choice,
    require_finite,
    require_seed,
    require_whole,
)
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import key_of
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule


def train_bundl(
    apply: Callable[[Any, jax.Array, jax.Array], jax.Array],
    params: Any,
    inputs: ArrayLike,
    labels: ArrayLike,
    *,
    clean: ArrayLike | None = None,
    noise: str = "over",
    epochs: int = 10,
    batch_size: int = 64,
    learning_rate: float = 1e-3,
    seed: int = 0,
) -> Any:
    """Train any binary model that has dropout, in BUNDL's two stages, and return its parameters.

    Args:
        apply: `apply(params, key, x)` gives one example's logit, or a logit for each of its
            labels, with dropout on and keyed by `key`.
        params: The initial parameters, as any pytree.
        inputs: An array with a row for each example.
        labels: 0 or 1.
        clean: Marks the labels that you trust most, for pretraining. By default, all.
        noise: "over" doubts labels of 1, "under" labels of 0, and "both" all.
        epochs: Passes over the data in each stage.
        batch_size: Examples in a step.
        learning_rate: The peak of each stage's one-cycle schedule.
        seed: Fixes the order of the examples and the dropout masks.
    """
    require_choice("noise", noise, NOISES)
    require_seed(seed)
    require_whole("epochs", epochs, 1)
    require_whole("batch_size", batch_size, 1)
    data = _as_data(inputs, labels, clean)
    leaves, structure = jax.tree.flatten(params)
    head = partial(_head, apply=apply, structure=structure, label_shape=data["label"].shape[1:])
    classifier = Classifier("own model", head)
    micro_batch_size = math.ceil(batch_size / 4)
    schedule = Schedule(epochs, batch_size, micro_batch_size, learning_rate, weight_decay=0)
    first, second = jax.random.split(key_of(seed))
    weights = pretrain(first, classifier, {"leaves": leaves}, data, schedule)
    weights = correct(second, classifier, weights, data, schedule, "bundl", noise)
    return jax.tree.unflatten(structure, weights["leaves"])


def _head(
    weights: Params,
    key: jax.Array,
    x: jax.Array,
    *,
    apply: Callable[..., jax.Array],
    structure: Any,
    label_shape: tuple[int, ...],
) -> Output:
    logits = apply(jax.tree.unflatten(structure, weights["leaves"]), key, x)
    if logits.size != math.prod(label_shape):
        raise BnnoodError(
            f"The model gives {logits.size} logits for an example with "
            f"{math.prod(label_shape)} labels. For two class logits, return their difference."
        )
    return Output(None, jnp.reshape(logits, label_shape))


def _as_data(inputs: ArrayLike, labels: ArrayLike, clean: ArrayLike | None) -> Batch:
    rows = as_numbers(inputs, "the inputs")
    given = as_numbers(labels, "the labels")
    trusted = np.ones(given.shape, bool) if clean is None else np.asarray(clean, bool)
    if not given.ndim or rows.shape[:1] != given.shape[:1] or trusted.shape != given.shape:
        raise BnnoodError(
            f"The inputs, labels and clean marks have the shapes {rows.shape}, {given.shape} and "
            f"{trusted.shape}. Give a row of labels for each input, and a mark for each label."
        )
    require_finite(rows, "the inputs")
    if not np.isin(given, (0, 1)).all():
        raise BnnoodError("Labels must be 0 or 1. For more classes, use bundl_multiclass_loss.")
    label = given.astype(np.float32)
    return {"input": rows, "label": label, "weight": np.ones_like(label), "clean": trusted}
