"""ARHT at a few ridges, from a tridiagonal form of the covariance instead of its eigenvalues.

That form is the cheap first step of an eigendecomposition. docs/methods.md has the derivation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from bnnood.runtime import backend
from bnnood.stats.arht import Traces, best_null, standardise
from bnnood.stats.moments import Moments, pool
from bnnood.stats.precision import exact_matmul


class _Tridiagonal(NamedTuple):
    """The covariance T, in a basis whose first axis is the difference of the means."""

    diagonal: jax.Array
    off_diagonal: jax.Array
    """Each row's link to the next. The last row's is 0."""
    shift_length: jax.Array
    """Of that difference, up to its sign."""


class _Elimination(NamedTuple):
    """Gaussian elimination of `I + t T / ridge` so far, with derivatives in t at t = 1."""

    pivot: jax.Array
    """The latest pivot d."""
    first_derivative: jax.Array
    """d' / d."""
    second_derivative: jax.Array
    """d'' / d."""
    kept: jax.Array
    """The sum of (log d)' over the pivots. In the end, the sum of `e / (e + ridge)`."""
    kept_squared: jax.Array
    """The sum of -(log d)''. In the end, the sum of the squares of those."""


@jax.jit
def tridiagonal_statistic(first: Moments, second: Moments, ridges: jax.Array) -> jax.Array:
    """What `arht` gives with the prior (1, 1, 1). It needs float64."""
    matrix = _reduce(pool(first, second), jnp.subtract(first.mean, second.mean))
    eliminated = _eliminate(matrix, ridges)
    width = len(first.mean)
    total = first.size + second.size
    kept = eliminated.kept / width
    aspect = jnp.asarray(width / (total - 2))
    traces = Traces(
        variance=jnp.mean(matrix.diagonal),
        inverse=(1 - kept) / ridges,
        kept=kept,
        slack=1 - aspect * kept,
        spread=eliminated.kept_squared / width - aspect * kept**2,
    )
    best, null = best_null(traces, aspect, ridges, jnp.ones(3))
    quadratic_form = matrix.shift_length**2 / (null.ridge * eliminated.pivot[best])
    hotelling = first.size * second.size / total * quadratic_form
    return standardise(hotelling, width, null.theta1, null.theta2)


def _reduce(covariance: jax.Array, shift: jax.Array) -> _Tridiagonal:
    """With the shift as a border, the first reflection turns it into the first axis."""
    bordered = jnp.block([[jnp.zeros((1, 1)), shift[None]], [shift[:, None], covariance]])
    diagonal, off_diagonal = (_by_lapack if backend.on_cpu() else _by_reflections)(bordered)
    return _Tridiagonal(diagonal[1:], jnp.append(off_diagonal[1:], 0), off_diagonal[0])


@sequential_vmap  # Batched LAPACK calls on several CPU devices can deadlock XLA's thread pool.
def _by_lapack(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    _, diagonal, off_diagonal, _ = jax.lax.linalg.tridiagonal(matrix, lower=True)
    return diagonal, off_diagonal


def _by_reflections(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Householder's reduction in array operations, which `vmap` turns into one for a whole batch.

    A GPU's own routine takes one matrix at a time. With v the unit normal of the mirror that clears
    a column, the reflected matrix is

        A - v w' - w v',      w = 2 A v - 2 (v' A v) v
    """
    rows = jnp.arange(len(matrix))

    def reflect(column: jax.Array, matrix: jax.Array) -> jax.Array:
        below = jnp.where(rows > column, matrix[column], 0)
        # This sign makes the two add up, and never cancel.
        length = jnp.copysign(jnp.linalg.norm(below), below[column + 1])
        normal = below + length * (rows == column + 1)
        normal /= jnp.where(length == 0, 1, jnp.linalg.norm(normal))
        image = 2 * exact_matmul(matrix, normal)
        change = jnp.outer(normal, image - exact_matmul(normal, image) * normal)
        return matrix - change - change.T

    reduced = jax.lax.fori_loop(0, len(matrix) - 2, reflect, matrix)
    return jnp.diagonal(reduced), jnp.diagonal(reduced, 1)


def _eliminate(matrix: _Tridiagonal, ridges: jax.Array) -> _Elimination:
    """From the last row up, for all ridges at once.

    With a row's diagonal a and link b, both over the ridge, and the pivot D of the row below:

        d = 1 + t a - c,      c = (t b)^2 / D
        c'  = c (2 - D'/D)
        c'' = c (2 (1 - D'/D)^2 - D''/D)
    """

    def step(below: _Elimination, row: tuple[jax.Array, jax.Array]) -> tuple[_Elimination, None]:
        diagonal = row[0] / ridges
        link = row[1] / ridges
        correction = jnp.square(link) / below.pivot
        correction_slope = correction * (2 - below.first_derivative)
        curvature = 2 * (1 - below.first_derivative) ** 2 - below.second_derivative
        pivot = 1 + diagonal - correction
        first_derivative = (diagonal - correction_slope) / pivot
        second_derivative = -correction * curvature / pivot
        kept = below.kept + first_derivative
        kept_squared = below.kept_squared + first_derivative**2 - second_derivative
        return _Elimination(pivot, first_derivative, second_derivative, kept, kept_squared), None

    zeros = jnp.zeros_like(ridges)
    start = _Elimination(jnp.ones_like(ridges), zeros, zeros, zeros, zeros)
    rows = (matrix.diagonal, matrix.off_diagonal)
    top, _ = jax.lax.scan(step, start, rows, reverse=True, unroll=4)
    return top
