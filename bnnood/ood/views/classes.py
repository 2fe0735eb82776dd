"""ARHT between frozen features and their nearest class, with every column standardised."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.ood.views.space import Space, fit_space, place
from bnnood.ood.views.view import Context, Finding, View
from bnnood.stats.one_observation import (
    RidgeWhitening,
    fit_ridge_whitening,
    single_statistic,
    whiten,
)
from bnnood.stats.precision import Array, exact_matmul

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


@jax.jit
def prepare(state: Classes) -> Classes:
    """With the means whitened, as the scores below take them."""
    return state._replace(means=whiten(state.whitening, state.means))


@jax.jit
def nearest_class(state: Classes, vectors: jax.Array) -> Finding:
    return Finding(single_statistic(state.whitening, _hotellings(state, vectors).min(axis=-1)))


@jax.jit
def between_classes(state: Classes, vectors: jax.Array) -> Finding:
    """Near 1 if the nearest class is no nearer than the others."""
    hotellings = _hotellings(state, vectors)
    return Finding(hotellings.min(axis=-1) / jnp.maximum(hotellings.mean(axis=-1), 1e-30))


def _hotellings(state: Classes, vectors: jax.Array) -> jax.Array:
    """RHT of each input against each class."""
    points = whiten(state.whitening, place(state.space, vectors))
    lengths = jnp.sum(points**2, axis=-1, keepdims=True) + jnp.sum(state.means**2, axis=-1)
    return jnp.maximum(lengths - 2 * exact_matmul(points, state.means.T), 0) * state.weights


CLASS = View(
    reason="far from the ordinary inputs as a whole",
    fit=partial(fit, is_directions=False),
    score=nearest_class,
    state_type=Classes,
    prepare=prepare,
)
CLASS_ANGLE = CLASS._replace(
    reason="an unusual combination of features",
    fit=partial(fit, is_directions=True),
)
BETWEEN = CLASS._replace(reason="no class claims it", score=between_classes)
