"""Two quick opinions of each input's class, and the blend of several opinions into one.

No opinion has seen the labels of the input's group.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from bnnood.noisy import transitions
from bnnood.stats.nearest import nearest_unrelated

_MOST_VOTERS = 30
_MOST_VOTING_ROWS = 50_000
_MOST_DIMENSIONS = 512
_ROUNDS = 10
_LEAST_RIDGE = 0.1
_WIDEST_MARGIN = 12.0
"""Of the median input. A Gaussian in many dimensions is far surer than it has a right to be."""
_FIRST_NOISE = 0.2
_FITTED_NUMBERS = 2**21
_USUAL_LOG_ODDS = -3.0
"""That a label is wrong. Where the opinions know nothing, the estimate stays here."""


def neighbours_votes(
    points: np.ndarray, targets: np.ndarray, groups: np.ndarray, classes: int
) -> np.ndarray:
    """Log-probabilities from the nearest labelled inputs. `targets` is -1 for the others."""
    labelled = np.flatnonzero(targets >= 0)
    bank = np.random.RandomState(0).permutation(labelled)[:_MOST_VOTING_ROWS]
    count = int(np.clip(len(bank) / classes / 2, 3, _MOST_VOTERS))
    nearest = nearest_unrelated(points, groups, bank, count, "Finding neighbours")
    weights = 1 / np.sqrt(np.arange(nearest.rows.shape[1]) + 3)
    weights = weights / weights.mean() * np.isfinite(nearest.distances)
    votes = np.full((len(points), classes), min(0.5, 5 / classes), np.float32)
    np.add.at(votes, (np.arange(len(points))[:, None], targets[nearest.rows]), weights)
    return np.log(votes / votes.sum(axis=1, keepdims=True))


def cluster_logits(
    points: np.ndarray, targets: np.ndarray, folds: np.ndarray, classes: int
) -> np.ndarray:
    """A Gaussian for each class, with one covariance, fitted together with the labels' errors.

    The shape of the data then pulls a boundary away from where wrong labels put it (much as in
    Bouveyron and Girard, Pattern Recognition 42, 2009).
    """
    if points.shape[1] > _MOST_DIMENSIONS:
        from sklearn.decomposition import PCA

        points = PCA(min(_MOST_DIMENSIONS, len(points) - 1), random_state=0).fit_transform(points)
    logits = np.empty((len(points), classes), np.float32)
    for fold in np.unique(folds):
        rows = (folds != fold) & (targets >= 0)
        slopes, bias = _fit_clusters(points[rows], targets[rows], classes)
        logits[folds == fold] = points[folds == fold] @ slopes + bias
    return logits


def _fit_clusters(points: np.ndarray, given: np.ndarray, classes: int) -> tuple[np.ndarray, ...]:
    count, width = points.shape
    centre = points.mean(axis=0)
    centred = points - centre
    total = np.float64(centred.T @ centred) / count
    ridge = max(_LEAST_RIDGE, width / count) * np.trace(total) / width + 1e-12
    beliefs = np.eye(classes, dtype=np.float32)[given]
    errors = transitions.even_transitions(_FIRST_NOISE, classes)
    for _ in range(_ROUNDS):
        sizes = beliefs.sum(axis=0) + 1e-3
        means = np.float64(beliefs.T @ centred) / sizes[:, None]
        within = total - (means.T * sizes / count) @ means
        slopes = np.linalg.solve(within + ridge * np.eye(width), means.T)
        bias = np.log(sizes / count) - np.sum(means.T * slopes, axis=0) / 2
        logits = centred @ np.float32(slopes) + np.float32(bias)
        cooling = _WIDEST_MARGIN / max(np.median(transitions.margins(logits)), _WIDEST_MARGIN)
        beliefs = transitions.posterior(softmax(cooling * logits, axis=1), given, errors)
        errors = transitions.estimate_transitions(beliefs, given)
    return (cooling * slopes).astype(np.float32), cooling * (bias - centre @ slopes)


class Blend(NamedTuple):
    """Fitted to labels that the opinions never saw. One that knows nothing gets no weight.

    P(class k | x) = softmax(sum over j of weight_j * opinion_j(x) + bias)_k
    P(label k | x) = (1 - noise) P(class k | x) + noise (1 - P(class k | x)) / (K - 1)
    """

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
