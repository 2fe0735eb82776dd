"""ARHT between an input and its nearest class, under the within-class covariance."""

import numpy as np

from bnnood.ood.views.view import View, unit_length
from bnnood.stats.moments import class_moments
from bnnood.stats.whitened import Whitened, fit_whitened, whitened_statistic

RELATIVE_RIDGES = np.array([0.01, 0.05, 0.1])
"""The paper's grid, in units of the mean variance, so that the embedding's scale is irrelevant."""


def fit(vectors: np.ndarray, classes: np.ndarray) -> Whitened | None:
    if 2 * len(np.unique(classes)) > len(vectors):  # Too few a class to estimate their spread.
        classes = np.zeros_like(classes)
    total_variance = vectors.var(axis=0, dtype=np.float64).mean()
    if not total_variance > 0:
        return None
    counts, means, scatter = class_moments(vectors, classes)
    within_variance = np.diag(scatter).mean() / (len(vectors) - len(counts))
    unit = max(within_variance, 1e-6 * total_variance)
    return fit_whitened(counts, means, scatter, unit * RELATIVE_RIDGES)


EMBEDDING = View(
    vectors=lambda mean: mean.embedding,
    weight=lambda mean: 1.0 if mean.features is None else 0.0,
    fit=fit,
    score=whitened_statistic,
    state_type=Whitened,
)
DIRECTION = EMBEDDING._replace(
    vectors=lambda mean: unit_length(mean.embedding),
    weight=lambda mean: 1.0,
)
CHANNELS = EMBEDDING._replace(
    vectors=lambda mean: mean.features,
    weight=lambda mean: 0.0 if mean.features is None else 3.0,
    # Mildly odd colours say nothing about a new class, and would only blur the other views.
    floor=1.5,
)
