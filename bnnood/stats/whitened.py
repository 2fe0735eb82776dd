"""ARHT between one observation and the nearest of several groups that share a covariance.

With `n2 = 1` the pooled covariance does not depend on the observation. It is factorised once, in
float64, and float32 is then enough for any number of observations.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.stats.arht import choose_ridge, principal_axes, standardise
from bnnood.stats.precision import Array, exact_matmul, in_float64

_LEAST_THETA2 = 1e-12
"""Theta2 is 0 if all nonzero eigenvalues are equal."""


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
    """From each group's count and mean and their summed scatter. The prior is (1, 1, 1)."""
    freedom = counts.sum() - len(counts)
    eigenvalues, axes = in_float64(principal_axes, scatter / freedom)
    null = in_float64(choose_ridge, eigenvalues, len(axes) / freedom, ridges, np.ones(3))
    projection = np.asarray(axes) / np.sqrt(np.asarray(eigenvalues) + np.asarray(null.ridge))
    centre = (counts @ means / counts.sum()).astype(np.float32)
    exact = Whitened(
        centre=centre,
        projection=projection,
        means=(means - centre) @ projection,
        weights=counts / (counts + 1),
        theta1=null.theta1,
        theta2=np.maximum(null.theta2, _LEAST_THETA2),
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
    nearest = jnp.argmin(jnp.sum(means**2, axis=-1) - 2 * exact_matmul(points, means.T), axis=-1)
    # The expansion above finds the group, but cancels too much to give the distance.
    return nearest, jnp.sum(jnp.square(points - means[nearest]), axis=-1)
