"""BUNDL and its rivals, as objectives for a `Classifier`.

An example has an "input". A binary one has a "label" and a "weight" for each of its logits. One of
several classes has a "target", or for BUNDL a "belief" about each class.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from optax import sigmoid_binary_cross_entropy, softmax_cross_entropy_with_integer_labels
from scipy.special import expit

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Output, sample
from bnnood.noisy.bundl import bundl_loss, corrected_cross_entropy, smooth
from bnnood.noisy.classifier import DRAWS, Classifier, head_model, sample_outputs
from bnnood.runtime.randomness import key_of
from bnnood.training.objective import Batch, Objective, Revision

_QUICK_DRAWS = 4
_shared = lru_cache(maxsize=8)
"""Equal arguments give the very same objective, for which the loop keeps its compiled step."""


@_shared
def cross_entropy(classifier: Classifier) -> Objective:
    """On the smoothed labels, so it is also BUNDL with z = 0."""

    def loss(key: Any, weights: Params, batch: Batch, features: Any, output: Output) -> Any:
        return sigmoid_binary_cross_entropy(output.logits, smooth(batch["label"]))

    return _objective("cross-entropy", classifier, loss)


@_shared
def bundl(classifier: Classifier, noise: str) -> Objective:
    def loss(key: Any, weights: Params, batch: Batch, features: Any, output: Output) -> Any:
        samples = jax.nn.sigmoid(_dropout_logits(classifier, key, weights, features))
        return bundl_loss(output.logits, batch["label"], samples, noise)

    return _objective(f"bundl({noise})", classifier, loss)


@_shared
def class_cross_entropy(classifier: Classifier) -> Objective:
    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        _, output = classifier.forward(weights, key, batch["input"])
        return softmax_cross_entropy_with_integer_labels(output.logits, batch["target"])

    return Objective(f"cross-entropy of {classifier.name}", losses)


@_shared
def class_bundl(classifier: Classifier) -> Objective:
    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        forward_key, draw_key = jax.random.split(key)
        features, output = classifier.forward(weights, forward_key, batch["input"])
        samples = jax.nn.softmax(_dropout_logits(classifier, draw_key, weights, features))
        return corrected_cross_entropy(output.logits, batch["belief"], samples)

    return Objective(f"bundl of {classifier.name}", losses)


@_shared
def self_adaptive(classifier: Classifier, epochs: int) -> Objective:
    """Labels drift towards the predictions, and count by their confidence (arXiv 2002.10319)."""
    # The usual 0.9 suits 40 epochs. A shorter run forgets the given labels just as far.
    momentum = 0.9 ** max(1, 40 / epochs)

    def update(params: Params, data: Batch) -> np.ndarray:
        return momentum * data["label"] + (1 - momentum) * _predict(classifier, params, data)

    def loss(key: Any, weights: Params, batch: Batch, features: Any, output: Output) -> Any:
        target = batch["label"]
        return jnp.maximum(target, 1 - target) * sigmoid_binary_cross_entropy(output.logits, target)

    objective = _objective("self-adaptive", classifier, loss)
    return objective._replace(revision=Revision("label", update))


@_shared
def noise_adaptation(classifier: Classifier) -> Objective:
    """The likelihood of the given label, through a learned chance that each true one is changed."""

    def loss(key: Any, weights: Params, batch: Batch, features: Any, output: Output) -> Any:
        layer = weights["adaptation"]
        # For a true 0 and a true 1: the log-odds that the given label is 1.
        given_one = output.embedding @ layer["kernel"] + layer["bias"]
        log_given = jax.nn.log_sigmoid((2 * batch["label"][..., None] - 1) * given_one)
        log_true = jax.nn.log_sigmoid(jnp.stack([-output.logits, output.logits], axis=-1))
        return -jax.nn.logsumexp(log_true + log_given, axis=-1)

    return _objective("noise-adaptation", classifier, loss)


def adaptation_layer(classifier: Classifier, params: Params, data: Batch) -> Params:
    """It starts as the confusion matrix between the classifier's decisions and the given labels."""
    decided = _predict(classifier, params, data) > 0.5
    ones = data["weight"] * data["label"]
    zeros = data["weight"] * (1 - data["label"])
    odds = [(ones[side].sum() + 1) / (zeros[side].sum() + 1) for side in (~decided, decided)]
    _, output = jax.eval_shape(classifier.forward, params, key_of(0), data["input"][:1])
    kernel = np.zeros((output.embedding.shape[-1], 2), np.float32)
    return {"kernel": kernel, "bias": np.log(odds).astype(np.float32)}


def _objective(name: str, classifier: Classifier, loss: Callable[..., Any]) -> Objective:
    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        mix_key, forward_key, loss_key = jax.random.split(key, 3)
        batch = classifier.mix(mix_key, batch)
        features, output = classifier.forward(weights, forward_key, batch["input"])
        weighted = batch["weight"] * loss(loss_key, weights, batch, features, output)
        return weighted.reshape(len(features), -1).mean(axis=1)

    return Objective(f"{name} of {classifier.name}", losses)


def _dropout_logits(classifier: Classifier, key: jax.Array, weights: Params, features: Any) -> Any:
    """`(draws, examples, ...)`, without a gradient."""
    weights, features = jax.lax.stop_gradient((weights, features))
    draws = sample(head_model(classifier, weights), jax.random.split(key, DRAWS), features)
    return draws.logits.swapaxes(0, 1)


def _predict(classifier: Classifier, params: Params, data: Batch) -> np.ndarray:
    draws = sample_outputs(classifier, params, data["input"], _QUICK_DRAWS)
    return expit(draws.logits).mean(axis=1)
