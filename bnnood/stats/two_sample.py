"""ARHT as a test of whether two samples have the same mean."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # Its parts load on first use.
from numpy.typing import ArrayLike

from bnnood.runtime.checks import MAX_WIDTH, as_numbers, require_finite
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import pinned_settings
from bnnood.stats.arht import Arht, arht, compare, ridge_grid
from bnnood.stats.moments import moments_of
from bnnood.stats.precision import in_float64

DIRECTION_COUNT = 20_000


class ArhtTest(NamedTuple):
    """The first four fields have an entry for each prior: (1, 0, 0), (0, 1, 0) and (0, 0, 1)."""

    ridge: np.ndarray
    theta1: np.ndarray
    theta2: np.ndarray
    statistic: np.ndarray
    p_value: float


@pinned_settings()
def arht_test(x: ArrayLike, y: ArrayLike) -> ArhtTest:
    """Test whether two samples, `(n1, p)` and `(n2, p)`, have the same mean.

    The rows must be independent and the two covariances equal. `p` may exceed both sample sizes.

    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(2, 30, 100))
    >>> arht_test(x, y).p_value > 0.05, arht_test(x, y + 0.4).p_value < 0.001
    (True, True)
    """
    first, second = _checked(x, "x"), _checked(y, "y")
    dimension = first.shape[1]
    if second.shape[1] != dimension:
        raise BnnoodError(f"x has {dimension} columns but y has {second.shape[1]}.")
    if not (np.ptp(first, axis=0).any() or np.ptp(second, axis=0).any()):
        raise BnnoodError("Every column is constant within x and within y, so there is no test.")
    result = in_float64(_statistics, first, second)
    ridge, theta1, theta2 = (np.asarray(field) for field in result.null)
    if not (np.all(theta2 > 0) and np.isfinite(result.statistic).all()):
        raise BnnoodError(
            "The statistic has no variance on these samples. Add rows, or rescale extreme values."
        )

    # The cube root makes a chi-squared-like statistic nearly normal.
    spread = np.sqrt(2 * theta2 / dimension) * theta1 ** (-2 / 3) / 3
    normalised = (np.cbrt(result.hotelling / dimension) - np.cbrt(theta1)) / spread
    aspect = dimension / (len(first) + len(second) - 2)
    p_value = maximum_tail(normalised.max(), _correlation(ridge, theta1, theta2, aspect))
    return ArhtTest(ridge, theta1, theta2, np.asarray(result.statistic), p_value)


def maximum_tail(threshold: float, correlation: np.ndarray) -> float:
    """P(the largest of three correlated standard normals exceeds `threshold`).

    The radius is integrated exactly and the direction over a Fibonacci lattice, which needs no
    seed, accepts a singular matrix and stays accurate far into the tail.
    """
    eigenvalues, axes = np.linalg.eigh(correlation)
    factor = axes * np.sqrt(np.maximum(eigenvalues, 0))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    # At radius r in a direction, the largest of the three normals is r times its reach.
    reach = (factor @ _even_directions()).max(axis=0)
    if threshold > 0:
        far_enough = scipy.special.chdtrc(3, (threshold / reach[reach > 0]) ** 2)
        return float(far_enough.sum() / DIRECTION_COUNT)
    near_enough = scipy.special.chdtr(3, (threshold / reach[reach < 0]) ** 2)
    return float((np.sum(reach >= 0) + near_enough.sum()) / DIRECTION_COUNT)


def _even_directions() -> np.ndarray:
    """A Fibonacci lattice on the sphere, as `(3, DIRECTION_COUNT)`."""
    index = np.arange(DIRECTION_COUNT) + 0.5
    height = 1 - 2 * index / DIRECTION_COUNT
    angle = np.pi * (1 + 5**0.5) * index
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), height])


@jax.jit
def _statistics(x: jax.Array, y: jax.Array) -> Arht:
    comparison = compare(moments_of(x), moments_of(y))
    ridges = ridge_grid(comparison.eigenvalues)
    priors = jnp.eye(3)
    return jax.vmap(arht, in_axes=(None, None, 0))(comparison, ridges, priors)


def _correlation(
    ridge: np.ndarray, theta1: np.ndarray, theta2: np.ndarray, aspect: float
) -> np.ndarray:
    scale = (1 + aspect * theta1) / np.sqrt(theta2)
    gap = np.subtract.outer(ridge, ridge)
    rise = np.outer(scale, scale) * np.subtract.outer(ridge * theta1, ridge * theta1)
    return np.divide(rise, gap, out=np.ones((3, 3)), where=gap != 0)


def _checked(sample: ArrayLike, name: str) -> np.ndarray:
    array = as_numbers(sample, name)
    if array.ndim != 2 or len(array) < 2 or not 1 <= array.shape[1] <= MAX_WIDTH:
        raise BnnoodError(
            f"{name} has shape {array.shape}. Give (rows, columns), with at least 2 rows and "
            f"1 to {MAX_WIDTH:,} columns."
        )
    require_finite(array, name)
    return array.astype(np.float64)
