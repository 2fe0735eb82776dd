"""Detectron (arXiv 2212.02742), a test of whether a whole batch has shifted.

Copies of a classifier learn to keep its predictions on the training data, and to disagree with it
on the batch. They manage that more easily on a shifted one. Rank either statistic among those of
ordinary batches of the same size, with `conformal_p_values`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import optax

from bnnood.nn.layers import Params
from bnnood.stats.uncertainty import predictive_entropy
from bnnood.training.objective import Batch, Objective
from bnnood.training.schedule import Schedule, train_on_schedule

MEMBERS = 5


class Disagreement(NamedTuple):
    flipped: float
    """The share of the batch on which some copy changed the prediction."""
    entropy: float
    """The mean entropy of the classifier and its copies, as an ensemble."""


def disagreement_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Cross-entropy against the uniform distribution over the classes other than the label."""
    others = 1 - jax.nn.one_hot(labels, logits.shape[-1])
    return optax.softmax_cross_entropy(logits, others / (logits.shape[-1] - 1))


def make_detectron(
    apply: Callable[[Params, jax.Array], jax.Array],
    params: Params,
    training: np.ndarray,
    schedule: Schedule,
) -> Callable[[jax.Array, np.ndarray], Disagreement]:
    """`(key, batch)` to its statistics. `apply(params, inputs)` gives the classifier's logits."""

    def losses(key: jax.Array, weights: Params, rows: Batch) -> jax.Array:
        logits = apply(weights, rows["input"])
        agreement = optax.softmax_cross_entropy_with_integer_labels(logits, rows["target"])
        return rows["keep"] * agreement + rows["flip"] * disagreement_loss(logits, rows["target"])

    objective = Objective("detectron", losses)
    logits_of = jax.jit(apply)
    parts = np.array_split(training, math.ceil(len(training) / 256))
    kept = np.concatenate([np.argmax(logits_of(params, part), axis=-1) for part in parts])

    def test(key: jax.Array, batch: np.ndarray) -> Disagreement:
        ensemble = [np.asarray(logits_of(params, batch))]
        predicted = ensemble[0].argmax(axis=-1)
        unflipped = np.ones(len(batch), bool)
        data = {
            "input": np.concatenate([training, batch]),
            "target": np.concatenate([kept, predicted]).astype(np.int32),
            "keep": np.float32(np.arange(len(kept) + len(batch)) < len(kept)),
        }
        for member_key in jax.random.split(key, MEMBERS):
            # A flipped point leaves by its weight, so that every run has one shape.
            flip = np.pad(np.float32(unflipped / (unflipped.sum() + 1)), (len(kept), 0))
            weighted = data | {"flip": flip}
            member = train_on_schedule(member_key, objective, params, weighted, None, schedule)
            ensemble.append(np.asarray(logits_of(member.params, batch)))
            unflipped &= ensemble[-1].argmax(axis=-1) == predicted
            if not unflipped.any():
                break
        entropy = predictive_entropy(np.stack(ensemble, axis=1))
        return Disagreement(float(1 - unflipped.mean()), float(np.mean(entropy)))

    return test
