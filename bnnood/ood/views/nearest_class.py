"""ARHT between an input and its nearest class, under the within-class covariance."""

import jax
import numpy as np

from bnnood.ood.views.view import Finding, Setting, Share, View, unit_length
from bnnood.stats.moments import class_moments
from bnnood.stats.whitened import Whitened, fit_whitened, whitened_statistic

RELATIVE_RIDGES = np.array([0.01, 0.05, 0.1])
"""The paper's grid, in units of the mean variance, so that the embedding's scale is irrelevant."""


def fit(vectors: np.ndarray, classes: np.ndarray, whole: None = None) -> Whitened | None:
    if 2 * len(np.unique(classes)) > len(vectors):  # Too few a class to estimate their spread.
        classes = np.zeros_like(classes)
    total_variance = vectors.var(axis=0, dtype=np.float64).mean()
    if not total_variance > 0:
        return None
    counts, means, scatter = class_moments(vectors, classes)
    within_variance = np.diag(scatter).mean() / (len(vectors) - len(counts))
    unit = max(within_variance, 1e-6 * total_variance)
    return fit_whitened(counts, means, scatter, unit * RELATIVE_RIDGES)


def score(state: Whitened, vectors: jax.Array) -> Finding:
    return Finding(whitened_statistic(state, vectors))


def _embedding_share(setting: Setting) -> Share:
    return Share(1.0 if setting.feature_kind == "network" and not setting.has_features else 0.0)


def _channels_share(setting: Setting) -> Share:
    # Mildly odd colours say nothing about a new class, and would only blur the other views.
    return Share(3.0 if setting.has_features else 0.0, floor=1.5)


EMBEDDING = View(
    reason="far from every class",
    vectors=lambda mean: mean.embedding,
    share=_embedding_share,
    fit=fit,
    score=score,
    state_type=Whitened,
)
DIRECTION = EMBEDDING._replace(
    reason="an unusual combination of features",
    vectors=lambda mean: unit_length(mean.embedding),
    share=lambda setting: Share(1.0 if setting.feature_kind == "network" else 0.0),
)
CHANNELS = EMBEDDING._replace(
    reason="unusual colour, contrast or sharpness",
    vectors=lambda mean: mean.features,
    share=_channels_share,
)
