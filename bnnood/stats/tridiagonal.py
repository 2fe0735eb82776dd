"""ARHT at a few ridges, from a tridiagonal form of the covariance instead of its eigenvalues.

That form is the cheap first step of an eigendecomposition. docs/methods.md has the derivation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from bnnood.stats.arht import Traces, best_null, standardise
from bnnood.stats.moments import Moments, pool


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
    matrix = _reduce(pool(first, second), first.mean - second.mean)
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


@sequential_vmap  # Batched LAPACK calls on several CPU devices can deadlock XLA's thread pool.
def _reduce(covariance: jax.Array, shift: jax.Array) -> _Tridiagonal:
    """With the shift as a border, the first reflection turns it into the first axis."""
    bordered = jnp.block([[jnp.zeros((1, 1)), shift[None]], [shift[:, None], covariance]])
    _, diagonal, off_diagonal, _ = jax.lax.linalg.tridiagonal(bordered, lower=True)
    return _Tridiagonal(diagonal[1:], jnp.append(off_diagonal[1:], 0), off_diagonal[0])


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
