"""ARHT between frozen features and their nearest class, with every column standardised."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bnnood.ood.views.space import Space, fit_space, place
from bnnood.ood.views.view import Context, Finding, View
from bnnood.stats.one_observation import (
    RidgeWhitening,
    fit_ridge_whitening,
    quickest,
    single_statistic,
    whiten,
)
from bnnood.stats.precision import Array, exact_matmul, squared_length

_RIDGES = np.array([2.0, 4.0, 8.0])
"""In units of the mean variance times the columns for each row: few rows need a large ridge."""
_LEAST_RIDGE = 0.01


class Classes(NamedTuple):
    space: Space
    whitening: RidgeWhitening
    """Of the covariance within the classes."""
    means: Array
    weights: Array
    """`n1 / (n1 + 1)` for each class."""


def fit(
    vectors: np.ndarray, context: Context, whole: Classes | None, is_directions: bool
) -> Classes:
    classes = context.classes
    if 2 * len(np.unique(classes)) > len(vectors):  # Too few a class to estimate their spread.
        classes = np.zeros_like(classes)
    space = fit_space(vectors, context, is_directions)
    points = place(space, vectors)
    _, member_of, counts = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.stack([points[member_of == index].mean(axis=0) for index in range(len(counts))])
    residuals = points - means[member_of]
    freedom = max(len(points) - len(counts), 1)
    variance = max(np.mean(residuals**2, dtype=np.float64), 1e-6 * np.mean(points**2), 1e-20)
    ridges = variance * np.maximum(_RIDGES * points.shape[1] / freedom, _LEAST_RIDGE)
    choice = ridges if whole is None else whole.whitening.null
    whitening = fit_ridge_whitening(residuals, freedom, choice)
    return Classes(space, whitening, means, (counts / (counts + 1)).astype(np.float32))


def prepare(state: Classes) -> Classes:
    """With the means whitened, as `hotellings` takes them."""
    whitening = quickest(state.whitening)
    return state._replace(whitening=whitening, means=whiten(whitening, state.means))


def hotellings(state: Classes, vectors: Array) -> Array:
    """RHT of each input against each class."""
    points = whiten(state.whitening, place(state.space, vectors))
    lengths = squared_length(points)[:, None] + squared_length(state.means)
    return (lengths - 2 * exact_matmul(points, state.means.T)).clip(min=0) * state.weights


def nearest_class(state: Classes, measured: Array) -> Finding:
    return Finding(single_statistic(state.whitening, measured.min(axis=-1)))


def between_classes(state: Classes, measured: Array) -> Finding:
    """Near 1 if the nearest class is no nearer than the others."""
    return Finding(measured.min(axis=-1) / measured.mean(axis=-1).clip(min=1e-30))


CLASS = View(
    reason="far from the ordinary inputs as a whole",
    fit=partial(fit, is_directions=False),
    measure=hotellings,
    basis="distances from the classes",
    score=nearest_class,
    state_type=Classes,
    prepare=prepare,
)
CLASS_ANGLE = CLASS._replace(
    reason="an unusual combination of features",
    fit=partial(fit, is_directions=True),
    basis=None,
)
BETWEEN = CLASS._replace(reason="no class claims it", score=between_classes)
