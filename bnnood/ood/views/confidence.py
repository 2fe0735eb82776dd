"""Inputs that no class claims, by a network's logits or by a ridge regression onto the labels.

Distances weigh every direction. These weigh only those that tell the classes apart, which is what
finds a near relative of a known class once there are enough examples to learn them from.
"""

from typing import NamedTuple

import jax
import numpy as np

from bnnood.ood.views.space import Space, fit_space, place
from bnnood.ood.views.view import Context, Finding, View
from bnnood.stats.precision import Array, exact_matmul


class Claims(NamedTuple):
    space: Space
    slopes: Array
    """`(width, classes)`."""
    intercepts: Array


def fit(vectors: np.ndarray, context: Context, whole: Claims | None) -> Claims:
    space = fit_space(vectors, context, is_directions=False)
    _, member_of, counts = np.unique(context.classes, return_inverse=True, return_counts=True)
    # Each class weighs the same, or a rare one would claim nothing.
    weights = 1 / (len(counts) * counts[member_of])
    slopes, intercepts = _ridge(place(space, vectors), np.eye(len(counts))[member_of], weights)
    return Claims(space, slopes.astype(np.float32), intercepts.astype(np.float32))


def _ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a penalty of 1, and weights that add up to 1. scikit-learn takes a second to load."""
    x_mean, y_mean = weights @ x, weights @ y
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    x = (x - x_mean.astype(np.float32)) * roots
    y = (y - y_mean).astype(np.float32) * roots
    if len(x) < x.shape[1]:
        slopes = x.T @ np.linalg.solve(x @ x.T + np.eye(len(x)), y)
    else:
        slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
    return slopes, y_mean - x_mean @ slopes


def weakest_claim(state: Claims, vectors: Array) -> Finding:
    claims = exact_matmul(place(state.space, vectors), state.slopes) + state.intercepts
    return Finding(claims.mean(axis=-1) - claims.max(axis=-1))


@jax.jit
def low_margin(nothing: dict, logits: jax.Array) -> Finding:
    """The energy of centred logits. Plain energy is constant if a model gives log-probabilities."""
    return Finding(logits.mean(axis=-1) - jax.nn.logsumexp(logits, axis=-1))


MARGIN = View(
    reason="no class claims it",
    vectors=lambda mean: mean.logits.mean(axis=1),
    score=low_margin,
    state_type=dict,
)
CLAIM = View(
    reason="no class claims it",
    fit=fit,
    score=weakest_claim,
    state_type=Claims,
    prepare=lambda state: state,
)
