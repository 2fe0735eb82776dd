"""BUNDL's two stages for any number of classes. An example has an "input" and a "target"."""

from functools import lru_cache

import jax
import numpy as np
import optax

from bnnood.nn.layers import Params
from bnnood.nn.sampler import sample
from bnnood.noisy.bundl import corrected_cross_entropy
from bnnood.noisy.classifier import DRAWS, Classifier, head_model, sample_outputs
from bnnood.noisy.judging import Learner
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch, Objective
from bnnood.training.schedule import Schedule, train_on_schedule

JUDGING_DRAWS = 8
_PATIENCE = 3


def learner_of(classifier: Classifier, params: Params, schedule: Schedule) -> Learner:
    """Cross-entropy, stopped as soon as held-out labels are no better predicted."""
    stopped_early = schedule._replace(one_cycle=False, patience=_PATIENCE)

    def learn(key: jax.Array, data: Batch, validation: Batch, held_out: np.ndarray) -> np.ndarray:
        objective = cross_entropy(classifier)
        trained = train_on_schedule(key, objective, params, data, validation, stopped_early)
        return sample_outputs(classifier, trained.params, held_out, JUDGING_DRAWS).logits

    return learn


def train_in_two_stages(
    key: jax.Array,
    classifier: Classifier,
    params: Params,
    data: Batch,
    trusted: np.ndarray,
    beliefs: np.ndarray,
    schedule: Schedule,
) -> Params:
    """Cross-entropy on the trusted labels, and then BUNDL on `beliefs` about every input."""
    if not trusted.any():
        raise BnnoodError("Pretraining has no trusted label. Mark some as clean.")
    first_key, second_key = jax.random.split(key)
    clean = {name: column[trusted] for name, column in data.items()}
    objective = cross_entropy(classifier)
    params = train_on_schedule(first_key, objective, params, clean, None, schedule).params
    everything = {"input": data["input"], "belief": beliefs}
    return train_on_schedule(
        second_key, bundl(classifier), params, everything, None, schedule
    ).params


@lru_cache(maxsize=8)  # The loop keeps its compiled step for the very same objective.
def cross_entropy(classifier: Classifier) -> Objective:
    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        _, output = classifier.forward(weights, key, batch["input"])
        return optax.softmax_cross_entropy_with_integer_labels(output.logits, batch["target"])

    return Objective(f"cross-entropy of {classifier.name}", losses)


@lru_cache(maxsize=8)
def bundl(classifier: Classifier) -> Objective:
    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        forward_key, draw_key = jax.random.split(key)
        features, output = classifier.forward(weights, forward_key, batch["input"])
        weights, features = jax.lax.stop_gradient((weights, features))
        draws = sample(head_model(classifier, weights), jax.random.split(draw_key, DRAWS), features)
        samples = jax.nn.softmax(draws.logits).swapaxes(0, 1)
        return corrected_cross_entropy(output.logits, batch["belief"], samples)

    return Objective(f"bundl of {classifier.name}", losses)
