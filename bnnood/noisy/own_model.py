"""BUNDL's two stages, for the user's own model."""

import logging
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bnnood.data import copies
from bnnood.data.dependence import find_dependence
from bnnood.data.labels import index_categories
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Output
from bnnood.noisy.bundl import NOISES
from bnnood.noisy.classifier import Classifier
from bnnood.noisy.judging import as_points, judge_labels, learner_of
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

logger = logging.getLogger("bnnood")

_FOLDS = 3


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
    groups: ArrayLike | None = None,
) -> Any:
    """Train any classifier that has dropout, in BUNDL's two stages, and return its parameters.

    Args:
        apply: `apply(params, key, x)` gives one example's logit for each class, with dropout on
            and keyed by `key`. A binary model may give one logit, or one for each of its labels.
        params: The initial parameters, as any pytree.
        inputs: An array with a row for each example.
        labels: Each the index of its class, from 0.
        clean: Marks the labels that you trust most, for pretraining. "auto" finds them by
            cross-validation, and also corrects the others. The default is "auto" for more than
            two classes, and else all.
        noise: For a single logit and no "auto": "over" doubts labels of 1, "under" labels of 0,
            and "both" all.
        epochs: Passes over the data in each stage.
        batch_size: Examples in a step.
        learning_rate: The peak of each stage's one-cycle schedule.
        seed: Fixes the order of the examples and the dropout masks.
        groups: For "auto", a patient or the like for each example. None judges its own group.
    """
    require_choice("noise", noise, NOISES)
    require_seed(seed)
    require_whole("epochs", epochs, 1)
    require_whole("batch_size", batch_size, 1)
    if isinstance(clean, str):
        require_choice("clean", clean, ["auto"])
    rows, given, trusted = _as_arrays(inputs, labels, None if isinstance(clean, str) else clean)
    leaves, structure = jax.tree.flatten(params)
    weights: Params = {"leaves": leaves}
    schedule = Schedule(
        epochs, batch_size, math.ceil(batch_size / 4), learning_rate, weight_decay=0
    )
    logit_count = jax.eval_shape(partial(apply, params), key_of(seed), rows[0]).size
    is_binary = logit_count == given[0].size
    is_automatic = isinstance(clean, str) or (clean is None and not is_binary and logit_count > 2)
    classes = 2 if is_binary else logit_count
    _require_classes(given, logit_count, is_binary and not is_automatic)
    head = partial(_head, apply=apply, structure=structure)
    key = key_of(seed)
    data: Batch = {"input": rows}
    if is_binary and not is_automatic:
        classifier = Classifier("own model", partial(head, shape=given.shape[1:]))
        label = given.astype(np.float32)
        data |= {"label": label, "weight": np.ones_like(label), "clean": trusted}
    else:
        classifier = Classifier("own model", partial(head, shape=(classes,)))
        judge_key, key = jax.random.split(key)
        targets = given.ravel().astype(np.int32)
        beliefs = np.eye(classes, dtype=np.float32)[targets]
        if is_automatic:
            learner = learner_of(classifier, weights, schedule)
            related = _related(rows, targets, groups)
            beliefs = judge_labels(
                judge_key, learner, rows, as_points(rows), targets, related, classes, _FOLDS
            ).beliefs
            trusted = beliefs.argmax(axis=1) == targets
            logger.info("Labels: %s of %s are trusted.", f"{trusted.sum():,}", f"{len(rows):,}")
        data |= {"target": targets, "belief": beliefs, "clean": trusted.ravel()}

    first_key, second_key = jax.random.split(key)
    weights = pretrain(first_key, classifier, weights, data, schedule)
    weights = correct(second_key, classifier, weights, data, schedule, "bundl", noise)
    return jax.tree.unflatten(structure, weights["leaves"])


def _head(
    weights: Params,
    key: jax.Array,
    x: jax.Array,
    *,
    apply: Callable[..., jax.Array],
    structure: Any,
    shape: tuple[int, ...],
) -> Output:
    logits = apply(jax.tree.unflatten(structure, weights["leaves"]), key, x)
    if logits.size < math.prod(shape):  # One logit stands for the second of two classes.
        logits = jnp.append(0, logits)
    return Output(None, jnp.reshape(logits, shape))


def _related(rows: np.ndarray, targets: np.ndarray, groups: ArrayLike | None) -> np.ndarray:
    given = None if groups is None else index_categories(groups, len(rows), "the groups")[1]
    fingerprints = copies.fingerprints(rows)
    copy_of = None if copies.repeat_by_nature(rows, fingerprints) else fingerprints
    return find_dependence(rows, given, copy_of, classes=targets).blocks()


def _as_arrays(
    inputs: ArrayLike, labels: ArrayLike, clean: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = as_numbers(inputs, "the inputs")
    given = as_numbers(labels, "the labels")
    trusted = np.ones(given.shape, bool) if clean is None else np.asarray(clean, bool)
    if not given.ndim or rows.shape[:1] != given.shape[:1] or trusted.shape != given.shape:
        raise BnnoodError(
            f"The inputs, labels and clean marks have the shapes {rows.shape}, {given.shape} and "
            f"{trusted.shape}. Give a row of labels for each input, and a mark for each label."
        )
    if not len(rows):
        raise BnnoodError("There are no inputs. Give a row for each example.")
    require_finite(rows, "the inputs")
    return rows, given, trusted


def _require_classes(given: np.ndarray, logit_count: int, may_have_several: bool) -> None:
    label_count = given[0].size
    if label_count > 1 and not may_have_several:
        raise BnnoodError(
            f"The model gives {logit_count} logits for an example with {label_count} labels. Give "
            'one class an example, or else a logit for each label and no clean="auto".'
        )
    if logit_count == label_count and not np.isin(given, (0, 1)).all():
        raise BnnoodError("Labels must be 0 or 1. For more classes, return a logit for each.")
    if logit_count != label_count and not np.isin(given, np.arange(logit_count)).all():
        raise BnnoodError(
            f"The model gives {logit_count} logits, so each label must be a whole number from 0 "
            f"to {logit_count - 1}."
        )
