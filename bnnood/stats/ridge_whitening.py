"""ARHT's quadratic form for single observations, at a cost that is set by the covariance's rank.

A few hundred rows of a few thousand columns need no wide matrix, so this can be fitted once for
each fold.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime.tiles import pad_to_common_size
from bnnood.stats.arht import Null, choose_ridge, standardise
from bnnood.stats.precision import Array, exact_matmul, in_float64

_LEAST_THETA2 = 1e-6
"""Theta2 is 0 if all nonzero eigenvalues are equal."""


class RidgeWhitening(NamedTuple):
    """`sqrt(ridge) (S + ridge I)^(-1/2)`, which is the identity outside the span of S."""

    axes: Array
    """The principal axes of S, as columns, and then any columns of zeros."""
    shrinkage: Array
    """The share of its length that a vector loses along each."""
    null: Null


def fit_ridge_whitening(
    residuals: np.ndarray, freedom: int, ridges: np.ndarray | Null
) -> RidgeWhitening:
    """From rows whose scatter, over `freedom`, is S.

    `ridges` are candidates, to be chosen from under the prior (1, 1, 1). Given the choice that an
    earlier fit made instead, the statistic stays on that fit's scale.
    """
    width = residuals.shape[1]
    eigenvalues, axes = _principal_axes(residuals.astype(np.float64) / np.sqrt(freedom))
    if isinstance(ridges, Null):
        null = ridges
    else:
        every = np.pad(eigenvalues, (width - len(eigenvalues), 0))
        null = in_float64(choose_ridge, every, width / freedom, ridges, np.ones(3))
        null = null._replace(theta2=np.fmax(null.theta2, _LEAST_THETA2))
        null = jax.tree.map(np.float32, null)
    shrinkage = 1 - np.sqrt(null.ridge / (eigenvalues + np.asarray(null.ridge)))
    return RidgeWhitening(
        axes=pad_to_common_size(axes.T, most=width).T.astype(np.float32),
        shrinkage=pad_to_common_size(shrinkage, most=width).astype(np.float32),
        null=null,
    )


def whiten(whitening: RidgeWhitening, vectors: Array) -> jax.Array:
    """Squared length after this is the quadratic form in `(S + ridge I)^-1`."""
    lost = exact_matmul(vectors, whitening.axes) * whitening.shrinkage
    return (vectors - exact_matmul(lost, whitening.axes.T)) / jnp.sqrt(whitening.null.ridge)


def single_statistic(whitening: RidgeWhitening, hotelling: Array) -> jax.Array:
    null = whitening.null
    return standardise(hotelling, len(whitening.axes), null.theta1, null.theta2)


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `rows' rows`, in ascending order, through whichever Gram matrix is the smaller."""
    if len(rows) >= rows.shape[1]:
        eigenvalues, axes = np.linalg.eigh(rows.T @ rows)
        return np.maximum(eigenvalues, 0), axes
    eigenvalues, mixtures = np.linalg.eigh(rows @ rows.T)
    is_real = eigenvalues > 1e-12 * eigenvalues[-1]
    return eigenvalues[is_real], rows.T @ mixtures[:, is_real] / np.sqrt(eigenvalues[is_real])
