"""Views of a trained network's embeddings and early layers.

ARHT compares an input with its nearest class, under the within-class covariance. Neighbours find
one that is far from every ordinary input, even if it lies inside a class's outline.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.ood.sample import narrowed
from bnnood.ood.views.view import BANK_SIZE, NEAREST, Context, Finding, OddParts, View, unit_length
from bnnood.stats.moments import class_moments
from bnnood.stats.nearest import closest
from bnnood.stats.one_observation import Whitened, fit_whitened, whitened_statistic

RELATIVE_RIDGES = np.array([0.01, 0.05, 0.1])
"""The paper's grid, in units of the mean variance, so that the embedding's scale is irrelevant."""


def fit_classes(vectors: np.ndarray, context: Context, whole: None = None) -> Whitened | None:
    classes = context.classes
    if 2 * len(np.unique(classes)) > len(vectors):  # Too few a class to estimate their spread.
        classes = np.zeros_like(classes)
    total_variance = vectors.var(axis=0, dtype=np.float64).mean()
    if not total_variance > 0:
        return None
    counts, means, scatter = class_moments(vectors, classes)
    within_variance = np.diag(scatter).mean() / (len(vectors) - len(counts))
    unit = max(within_variance, 1e-6 * total_variance)
    return fit_whitened(counts, means, scatter, unit * RELATIVE_RIDGES)


def nearest_class(state: Whitened, vectors: jax.Array) -> Finding:
    return Finding(whitened_statistic(state, vectors))


class Neighbours(NamedTuple):
    bank: np.ndarray
    """Reference vectors of unit length."""
    weights: np.ndarray
    """For the nearest of them, the second nearest, and so on."""


def fit_neighbours(vectors: np.ndarray, context: Context, whole: None = None) -> Neighbours:
    bank = vectors[:BANK_SIZE]
    class_size = len(bank) // len(np.unique(context.classes))
    count = int(np.clip(class_size // 25, 1, 10))
    return Neighbours(bank, np.full(count, 1 / count, np.float32))


@jax.jit
def cosine_distance(state: Neighbours, vectors: jax.Array) -> Finding:
    count = len(state.weights)
    closeness, nearest = closest(vectors, state.bank, 0, max(count, NEAREST))
    distance = jnp.sum((1 - closeness[:, :count] / 2) * state.weights, axis=-1)
    return Finding(distance, nearest[:, :NEAREST])


def odd_parts(state: Neighbours, vectors: np.ndarray, rows: np.ndarray, found: Finding) -> OddParts:
    distances = np.sqrt(2 * np.maximum(found.score, 0))
    return OddParts(narrowed(vectors[rows])[:, None], distances[:, None])


EMBEDDING = View(
    reason="far from every class",
    fit=fit_classes,
    score=nearest_class,
    state_type=Whitened,
)
DIRECTION = EMBEDDING._replace(
    reason="an unusual combination of features",
    vectors=lambda mean: unit_length(mean.embedding),
)
CHANNELS = EMBEDDING._replace(
    reason="unusual colour, contrast or sharpness",
    vectors=lambda mean: mean.features,
)
NEIGHBOURS = View(
    reason="unlike any ordinary input",
    vectors=lambda mean: unit_length(mean.embedding),
    fit=fit_neighbours,
    score=cosine_distance,
    state_type=Neighbours,
    odd_parts=odd_parts,
    score_at=lambda distance: distance**2 / 2,
)
