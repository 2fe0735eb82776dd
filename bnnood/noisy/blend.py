"""Several opinions of an input's class as one, fitted to labels that the opinions never saw.

    P(class k | x) = softmax(sum over j of weight_j * opinion_j(x) + bias)_k
    P(label k | x) = (1 - noise) P(class k | x) + noise (1 - P(class k | x)) / (K - 1)

An opinion that knows nothing of these data gets no weight.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

_FITTED_NUMBERS = 2**21
_USUAL_LOG_ODDS = -3.0
"""That a label is wrong. Where the opinions know nothing, the estimate stays here."""


class Blend(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    noise: float
    """The share of labels that are wrong regardless of the input."""

    def logits(self, opinions: list[np.ndarray]) -> np.ndarray:
        weighted = zip(self.weights, opinions, strict=True)
        return sum((weight * opinion for weight, opinion in weighted), self.bias)


def fit_blend(opinions: list[np.ndarray], given: np.ndarray) -> Blend:
    """Each opinion holds log-probabilities, `(inputs, classes)`."""
    classes = opinions[0].shape[1]
    rows = np.random.RandomState(0).permutation(len(given))[: _FITTED_NUMBERS // classes]
    data = jax.device_put((np.stack([opinion[rows] for opinion in opinions]), given[rows]))
    count = len(opinions)

    def cost_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        cost, gradient = _cost_and_gradient(vector.astype(np.float32), *data)
        return float(cost), np.asarray(gradient, np.float64)

    start = np.concatenate([np.full(count, 1 / count), np.zeros(classes), [_USUAL_LOG_ODDS]])
    bounds = [(0, None)] * count + [(None, None)] * (classes + 1)
    found = minimize(cost_and_gradient, start, jac=True, bounds=bounds).x.astype(np.float32)
    return Blend(found[:count], found[count:-1], float(expit(found[-1])))


@jax.jit
@jax.value_and_grad
def _cost_and_gradient(vector: jax.Array, opinions: jax.Array, given: jax.Array) -> jax.Array:
    count, inputs, classes = opinions.shape
    weights, bias, log_odds = vector[:count], vector[count:-1], vector[-1]
    probabilities = jax.nn.softmax(jnp.tensordot(weights, opinions, 1) + bias)
    is_true = probabilities[jnp.arange(inputs), given]
    noise = jax.nn.sigmoid(log_odds)
    likelihood = (1 - noise) * is_true + noise * (1 - is_true) / (classes - 1)
    penalty = (bias @ bias + weights @ weights / 4 + (log_odds - _USUAL_LOG_ODDS) ** 2 / 4) / 2
    return (penalty - jnp.log(likelihood + 1e-12).sum()) / jnp.sqrt(inputs)
