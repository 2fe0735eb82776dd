"""The adaptable regularised Hotelling statistic (Li et al., arXiv 1609.08725).

Everything is a function of the pooled covariance's eigenvalues. docs/methods.md has the formulae.
"""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from bnnood.runtime.rowwise import library_of
from bnnood.stats.moments import Moments, moments_of_pair, pool
from bnnood.stats.precision import Array, exact_matmul

RIDGE_COUNT = 2000


class Null(NamedTuple):
    """What RHT / p is like, at one ridge, if the two means are equal."""

    ridge: jax.Array
    theta1: jax.Array
    """Its mean."""
    theta2: jax.Array
    """Its variance, times p / 2."""


class Arht(NamedTuple):
    null: Null
    hotelling: jax.Array
    """RHT, the quadratic form before it is standardised."""
    statistic: jax.Array


class Traces(NamedTuple):
    """Means over the eigenvalues e, for each ridge l."""

    variance: jax.Array
    """Of e."""
    inverse: jax.Array
    """Of `1 / (e + l)`."""
    kept: jax.Array
    """Of `e / (e + l)`."""
    slack: jax.Array
    """`1 - gamma kept`."""
    spread: jax.Array
    """The mean of `(e / (e + l))^2`, less `gamma kept^2`."""


class Comparison(NamedTuple):
    """What ARHT needs to know of two samples, whatever the ridge."""

    covariance: jax.Array
    """The pooled one."""
    eigenvalues: jax.Array
    axes: jax.Array
    """Its eigenvectors, as columns. They carry no gradient."""
    shift: jax.Array
    """The difference of the means, times `sqrt(n1 n2 / (n1 + n2))`."""
    aspect: jax.Array
    """Gamma, the dimension over the degrees of freedom."""


def arht_statistic(x: ArrayLike, y: ArrayLike, ridges: ArrayLike | None = None) -> jax.Array:
    """How far apart the means of two samples are. If they are equal, it is about N(0, 1).

        RHT(l)  = n1 n2 / (n1 + n2) (m1 - m2)' (S + l I)^-1 (m1 - m2)
        ARHT(l) = sqrt(p) (RHT(l) / p - theta1(l)) / sqrt(2 theta2(l))

    S is the pooled covariance. The ridge l is the one with the most local power under the prior
    (1, 0, 0). The gradient holds that choice fixed, and is finite even if S is singular.

    Args:
        x: `(n1, p)`. `p` may exceed both sample sizes.
        y: `(n2, p)`.
        ridges: `(k,)` positive candidates, in the units of a variance. They may be traced. By
            default they are those of `arht_test`, whose first statistic this then is.

    Returns:
        A scalar, computed in the precision of the inputs. `arht_test` always uses float64.

    >>> x, y = jax.random.normal(jax.random.key(0), (2, 30, 100))
    >>> bool(arht_statistic(x, y) < 2), bool(arht_statistic(x, y + 0.5) > 10)
    (True, True)
    >>> jax.grad(arht_statistic)(x, y, jnp.array([0.1, 1.0])).shape
    (30, 100)
    """
    comparison = compare(*moments_of_pair(x, y))
    if ridges is None:
        ridges = ridge_grid(comparison.eigenvalues)
    candidates = jnp.asarray(ridges, comparison.eigenvalues.dtype)
    chex.assert_rank(candidates, 1)
    chex.assert_axis_dimension_gt(candidates, 0, 0)
    prior = jnp.array([1, 0, 0], candidates.dtype)
    return arht(comparison, candidates, prior).statistic


@jax.jit
def compare(first: Moments, second: Moments) -> Comparison:
    covariance = pool(first, second)
    eigenvalues, axes = principal_axes(covariance)
    total = first.size + second.size
    shift = (first.mean - second.mean) * jnp.sqrt(first.size * second.size / total)
    aspect = jnp.asarray(len(eigenvalues) / (total - 2))
    return Comparison(covariance, eigenvalues, jax.lax.stop_gradient(axes), shift, aspect)


@jax.jit
def principal_axes(covariance: Array) -> tuple[jax.Array, jax.Array]:
    eigenvalues, axes = jnp.linalg.eigh(covariance)
    return jnp.maximum(eigenvalues, 0), axes


@jax.jit
def ridge_grid(eigenvalues: jax.Array) -> jax.Array:
    """The range that Li et al. recommend."""
    return jnp.geomspace(eigenvalues.mean() / 100, 20 * eigenvalues.max(), RIDGE_COUNT)


@jax.jit
def arht(comparison: Comparison, ridges: Array, prior: Array) -> Arht:
    """The standardised statistic, at the best of `ridges`."""
    null = choose_ridge(comparison.eigenvalues, comparison.aspect, ridges, prior)
    hotelling = _quadratic_form(comparison, null.ridge)
    dimension = len(comparison.eigenvalues)
    return Arht(null, hotelling, standardise(hotelling, dimension, null.theta1, null.theta2))


def choose_ridge(eigenvalues: Array, aspect: Any, ridges: Array, prior: Array) -> Null:
    """The ridge with the most local power under `prior`, three weights for I, S and S squared."""
    _, null = best_null(_traces(eigenvalues, aspect, ridges), aspect, ridges, prior)
    return null


def _traces(eigenvalues: Array, aspect: Any, ridges: Array) -> Traces:
    """From ascending eigenvalues.

    With more columns than rows, `slack` and `spread` as defined would cancel to rounding error. So
    each is a sum of positive terms, one for each of the n degrees of freedom: the n largest
    eigenvalues, and zeros if there are fewer.
    """
    library = library_of(eigenvalues, ridges)
    dimension = len(eigenvalues)
    freedom = dimension / aspect
    is_counted = library.arange(dimension, 0, -1) < freedom + 0.5  # The others are rounding error.
    zeros = library.maximum(freedom - dimension, 0)
    counted = library.where(is_counted, eigenvalues, 0)[None, :]
    shifted = counted + ridges[:, None]
    kept = counted / shifted
    lost = ridges[:, None] / shifted
    mean_kept = library.sum(kept, axis=-1, keepdims=True) / freedom
    mean_lost = (
        library.sum(library.where(is_counted, lost, 0), axis=-1, keepdims=True) + zeros
    ) / freedom
    # These two are equal. The one between the smaller numbers is the more accurate.
    deviation = library.where(mean_kept < 0.5, kept - mean_kept, mean_lost - lost)
    squares = library.sum(library.where(is_counted, deviation**2, 0), axis=-1)
    return Traces(
        variance=library.mean(counted),
        inverse=library.mean(1 / shifted, axis=-1),
        kept=library.mean(kept, axis=-1),
        slack=mean_lost[:, 0],
        spread=(squares + zeros * mean_kept[:, 0] ** 2) / dimension,
    )


def best_null(traces: Traces, aspect: Any, ridges: Array, prior: Array) -> tuple[jax.Array, Null]:
    """`choose_ridge` without the eigenvalues. It also gives the ridge's index."""
    library = library_of(traces.kept)
    theta1 = traces.kept / traces.slack
    theta2 = traces.spread / traces.slack**4
    gain = (
        prior[0] * traces.inverse
        + prior[1] * theta1
        + prior[2] * (1 + aspect * theta1) * (traces.variance - ridges * theta1)
    )
    best = library.argmax(gain / library.sqrt(aspect * theta2))
    return best, Null(library.asarray(ridges)[best], theta1[best], theta2[best])


def standardise(hotelling: Array, dimension: int, theta1: Array, theta2: Array) -> Any:
    return dimension**0.5 * (hotelling / dimension - theta1) / library_of(theta2).sqrt(2 * theta2)


def _quadratic_form(comparison: Comparison, ridge: jax.Array) -> jax.Array:
    """`shift' (S + ridge I)^-1 shift`.

    Eigenvectors have no derivative where eigenvalues repeat, as they do with dead columns. So they
    only solve the system, and the derivative comes from the system itself.
    """
    axes = comparison.axes
    shifted_eigenvalues = jax.lax.stop_gradient(comparison.eigenvalues + ridge)

    def multiply(vector: jax.Array) -> jax.Array:
        return exact_matmul(comparison.covariance, vector) + ridge * vector

    def solve(_: object, vector: jax.Array) -> jax.Array:
        return exact_matmul(axes, exact_matmul(vector, axes) / shifted_eigenvalues)

    solution = jax.lax.custom_linear_solve(multiply, comparison.shift, solve, symmetric=True)
    return exact_matmul(comparison.shift, solution)
