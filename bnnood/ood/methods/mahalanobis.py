"""Squared Mahalanobis distance to the nearest class (arXiv 1807.03888), and its relative form.

The relative form (arXiv 2106.09022) subtracts the distance under one Gaussian for all classes.
"""

from typing import NamedTuple

import jax
import numpy as np

from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, reference_outputs
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.arht import principal_axes
from bnnood.stats.moments import class_moments
from bnnood.stats.one_observation import nearest_group
from bnnood.stats.precision import in_float64

_RIDGE = 1e-4
"""Times the mean variance. It only keeps a dead unit from dividing by zero."""


class Gaussians(NamedTuple):
    """One for each class, with a shared covariance."""

    centre: np.ndarray
    """The mean of all classes, which is subtracted first."""
    projection: np.ndarray
    """Whitens that covariance."""
    means: np.ndarray
    """The classes' means, projected."""


class MahalanobisState(NamedTuple):
    keys: np.ndarray
    classes: Gaussians
    pooled: Gaussians | None = None
    """For the relative form, one Gaussian for all classes."""


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> MahalanobisState:
    keys = fix_keys(key, model, draws)
    mean, classes = reference_outputs(model, DrawKeys(keys), reference)
    return MahalanobisState(keys, _fit_gaussians(mean.embedding, classes))


def fit_relative(
    key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS
) -> MahalanobisState:
    keys = fix_keys(key, model, draws)
    mean, classes = reference_outputs(model, DrawKeys(keys), reference)
    if not np.ptp(classes):
        raise BnnoodError("This method needs two or more classes. Give labels, or use `default`.")
    pooled = _fit_gaussians(mean.embedding, np.zeros_like(classes))
    return MahalanobisState(keys, _fit_gaussians(mean.embedding, classes), pooled)


def score(state: MahalanobisState, draws: Output) -> np.ndarray:
    distance = _distance(state.classes, draws)
    return distance if state.pooled is None else distance - _distance(state.pooled, draws)


def _fit_gaussians(vectors: np.ndarray, classes: np.ndarray) -> Gaussians:
    _, means, scatter = class_moments(vectors, classes)
    variances, axes = map(np.asarray, in_float64(principal_axes, scatter / len(vectors)))
    ridge = _RIDGE * vectors.var(axis=0, dtype=np.float64).mean()
    projection = axes / np.sqrt(variances + ridge)
    centre = vectors.mean(axis=0)
    exact = Gaussians(centre, projection, (means - centre) @ projection)
    return jax.tree.map(lambda field: field.astype(np.float32), exact)


def _distance(gaussians: Gaussians, draws: Output) -> np.ndarray:
    _, distance = map_tiles(lambda tile: nearest_group(tile, *gaussians), average(draws).embedding)
    return distance


METHOD = Method(fit, score, state_type=MahalanobisState, place=jax.device_put)
RELATIVE = METHOD._replace(fit=fit_relative)
