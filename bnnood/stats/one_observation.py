"""ARHT between one observation and groups that share a covariance.

With `n2 = 1` the pooled covariance does not depend on the observation. It is factorised once, in
float64, and float32 is then enough for any number of observations. The factor has two forms.
`Whitened` is one square matrix, the quicker to apply. `RidgeWhitening` costs only as much as the
covariance's rank, so a few hundred wide rows can be fitted once for each fold.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime.tiles import pad_to_common_size
from bnnood.stats.arht import Null, choose_ridge, principal_axes, standardise
from bnnood.stats.nearest import closest
from bnnood.stats.precision import Array, exact_matmul, in_float64

_SMALLEST_HALF = 64
_LEAST_THETA2 = 1e-6
"""Theta2 is 0 if all nonzero eigenvalues are equal."""


class RidgeWhitening(NamedTuple):
    """`sqrt(ridge) (S + ridge I)^(-1/2)`, which is the identity outside the span of S."""

    axes: Array
    """The principal axes of S, as columns, and then any columns of zeros."""
    shrinkage: Array | None
    """The share of its length that a vector loses along each. If None, `axes` is the whole map."""
    null: Null


def fit_ridge_whitening(
    residuals: np.ndarray, freedom: int, ridges: np.ndarray | Null
) -> RidgeWhitening:
    """From rows whose scatter, over `freedom`, is S.

    `ridges` are candidates. Given the choice that an earlier fit made instead, the
    statistic stays on that fit's scale.
    """
    width = residuals.shape[1]
    rows = np.divide(residuals, np.sqrt(freedom), dtype=np.float64)
    if isinstance(ridges, Null) and len(rows) >= width:
        return RidgeWhitening(_inverse_root(rows, float(ridges.ridge)), None, ridges)
    eigenvalues, axes = _principal_axes(rows)
    if isinstance(ridges, Null):
        null = ridges
    else:
        every = np.pad(eigenvalues, (width - len(eigenvalues), 0))
        null = jax.tree.map(np.float32, _null(every, freedom, ridges))
    shrinkage = 1 - np.sqrt(null.ridge / (eigenvalues + np.asarray(null.ridge)))
    return RidgeWhitening(
        axes=pad_to_common_size(axes.T, most=width).T.astype(np.float32),
        shrinkage=pad_to_common_size(shrinkage, most=width).astype(np.float32),
        null=null,
    )


def quickest(whitening: RidgeWhitening) -> RidgeWhitening:
    """Where the axes span everything, one product does for two. It gives the same lengths."""
    axes, shrinkage, null = whitening
    if shrinkage is None or axes.shape[0] != axes.shape[1] or not axes[:, -1].any():
        return whitening
    return RidgeWhitening(axes * ((1 - shrinkage) / np.sqrt(null.ridge)), None, null)


def whiten(whitening: RidgeWhitening, vectors: Array) -> Array:
    """Squared length after this is the quadratic form in `(S + ridge I)^-1`."""
    along = exact_matmul(vectors, whitening.axes)
    if whitening.shrinkage is None:
        return along
    lost = exact_matmul(along * whitening.shrinkage, whitening.axes.T)
    return (vectors - lost) / whitening.null.ridge**0.5


def single_statistic(whitening: RidgeWhitening, hotelling: Array) -> Array:
    null = whitening.null
    return standardise(hotelling, len(whitening.axes), null.theta1, null.theta2)


class Whitened(NamedTuple):
    centre: Array
    """The mean of all groups, which is subtracted first so that float32 loses little."""
    projection: Array
    """Squared length after this projection is the quadratic form in `(S + ridge I)^-1`."""
    means: Array
    """The groups' means, projected."""
    weights: Array
    """`n1 / (n1 + 1)` for each group."""
    theta1: Array
    """With `theta2`, it standardises the quadratic form."""
    theta2: Array


def fit_whitened(
    counts: np.ndarray, means: np.ndarray, scatter: np.ndarray, ridges: np.ndarray
) -> Whitened:
    """From each group's count and mean and their summed scatter."""
    freedom = counts.sum() - len(counts)
    eigenvalues, axes = in_float64(principal_axes, scatter / freedom)
    null = _null(eigenvalues, freedom, ridges)
    projection = np.asarray(axes) / np.sqrt(np.asarray(eigenvalues) + np.asarray(null.ridge))
    centre = (counts @ means / counts.sum()).astype(np.float32)
    exact = Whitened(
        centre=centre,
        projection=projection,
        means=(means - centre) @ projection,
        weights=counts / (counts + 1),
        theta1=null.theta1,
        theta2=null.theta2,
    )
    return jax.tree.map(lambda field: np.asarray(field, np.float32), exact)


@jax.jit
def whitened_statistic(whitened: Whitened, observations: Array) -> jax.Array:
    """The statistic of each row of `(n, p)` against its nearest group."""
    nearest, distance = nearest_group(
        observations, whitened.centre, whitened.projection, whitened.means
    )
    hotelling = whitened.weights[nearest] * distance
    return standardise(hotelling, observations.shape[-1], whitened.theta1, whitened.theta2)


@jax.jit
def nearest_group(
    observations: Array, centre: Array, projection: Array, means: Array
) -> tuple[jax.Array, jax.Array]:
    """Each row's nearest projected mean, and its squared distance from it."""
    points = exact_matmul(observations - centre, projection)
    nearest = closest(points, means, jnp.sum(means**2, axis=-1), 1)[1][:, 0]
    return nearest, jnp.sum(jnp.square(points - means[nearest]), axis=-1)


def _null(eigenvalues: np.ndarray, freedom: int, ridges: np.ndarray) -> Null:
    """At the best of `ridges` under the prior (1, 1, 1)."""
    eigenvalues, ridges = (np.asarray(x, np.float64) for x in (eigenvalues, ridges))
    with np.errstate(all="ignore"):
        null = choose_ridge(eigenvalues, len(eigenvalues) / freedom, ridges, np.ones(3))
    null = jax.tree.map(np.asarray, null)
    return null._replace(theta2=np.fmax(null.theta2, _LEAST_THETA2))


def _inverse_root(rows: np.ndarray, ridge: float) -> np.ndarray:
    """Of `rows' rows + ridge I`. With no ridge to choose, no eigenvalue is needed."""
    covariance = rows.T @ rows
    covariance[np.diag_indices_from(covariance)] += ridge
    return _triangular_inverse(np.linalg.cholesky(covariance)).T.astype(np.float32)


def _triangular_inverse(lower: np.ndarray) -> np.ndarray:
    """By halves. NumPy's `inv` would not see the zeros, and SciPy's has threads of its own."""
    half = len(lower) // 2
    if half < _SMALLEST_HALF:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = first = _triangular_inverse(lower[:half, :half])
    inverse[half:, half:] = last = _triangular_inverse(lower[half:, half:])
    inverse[half:, :half] = -last @ lower[half:, :half] @ first
    return inverse


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of `rows' rows`, in ascending order, through whichever Gram matrix is the smaller."""
    if len(rows) >= rows.shape[1]:
        eigenvalues, axes = np.linalg.eigh(rows.T @ rows)
        return np.maximum(eigenvalues, 0), axes
    eigenvalues, mixtures = np.linalg.eigh(rows @ rows.T)
    is_real = eigenvalues > 1e-12 * eigenvalues[-1]
    return eigenvalues[is_real], rows.T @ mixtures[:, is_real] / np.sqrt(eigenvalues[is_real])
