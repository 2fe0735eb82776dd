"""Two quick opinions of each input's class, neither of which has seen its group's labels."""

import numpy as np
from scipy.special import softmax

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
