"""Means and centred scatter matrices that can be streamed and merged."""

from functools import reduce
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.runtime import devices
from bnnood.stats.precision import Array, exact_matmul, in_float64


class Moments(NamedTuple):
    size: Array
    """The number of rows."""
    mean: Array
    scatter: Array
    """The sum of outer products of deviations from the mean."""


@jax.jit
def moments_of(samples: Array) -> Moments:
    """The moments of the rows of an `(n, p)` array."""
    chex.assert_rank(samples, 2)
    mean = jnp.mean(samples, axis=0)
    centred = samples - mean
    return Moments(jnp.asarray(len(samples), mean.dtype), mean, exact_matmul(centred.T, centred))


@jax.jit
def merge(first: Moments, second: Moments) -> Moments:
    """The moments of two samples put together. Nothing cancels, however large the means are."""
    count = first.size + second.size
    shift = second.mean - first.mean
    share = second.size / count
    between = first.size * share * shift[:, None] * shift
    return Moments(count, first.mean + share * shift, first.scatter + second.scatter + between)


def accumulate(total: Moments | None, samples: np.ndarray) -> Moments:
    """Add a chunk of rows to a running total, in float64. Each device sums an equal share."""
    count = jax.device_count()
    dealt = len(samples) - len(samples) % count if count > 1 else 0
    parts = [] if total is None else [total]
    if dealt:
        shares = devices.own_share(samples[:dealt].reshape(count, -1, samples.shape[1]))
        summed = in_float64(_moments_of_shares, shares)
        parts += map(Moments._make, zip(*summed, strict=True))
    if dealt < len(samples):
        parts.append(in_float64(moments_of, samples[dealt:]))
    return reduce(lambda first, second: in_float64(merge, first, second), parts)


def _moments_of_shares(shares: np.ndarray) -> Moments:
    rows = devices.on_each_device(_moments_as_row)(shares)
    return Moments(*devices.collect([rows], jax.device_count()))


def _moments_as_row(samples: Array) -> Moments:
    return Moments(*(jnp.asarray(leaf)[None] for leaf in moments_of(samples)))


def class_moments(
    vectors: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count and mean of each class that occurs, and the scatter within them all."""
    _, member_of, counts = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), vectors.shape[1]))
    np.add.at(means, member_of, vectors)
    means /= counts[:, None]
    return counts, means, np.asarray(accumulate(None, vectors - means[member_of]).scatter)


@jax.jit
def pool(first: Moments, second: Moments) -> jax.Array:
    """`pooled_covariance`, from the moments of the two samples."""
    return jnp.asarray((first.scatter + second.scatter) / (first.size + second.size - 2))


def pooled_covariance(x: ArrayLike, y: ArrayLike) -> jax.Array:
    """The covariance that two samples share, each taken about its own mean.

        S = (W1 + W2) / (n1 + n2 - 2),   W = the sum over rows of (row - mean) (row - mean)'

    Args:
        x: `(n1, p)`.
        y: `(n2, p)`. One sample may have a single row, but together they need three.

    Returns:
        `(p, p)`.

    >>> pooled_covariance(np.array([[0.0], [2.0]]), np.array([[10.0], [16.0]]))
    Array([[10.]], dtype=float32)
    """
    return pool(*moments_of_pair(x, y))


def moments_of_pair(x: ArrayLike, y: ArrayLike) -> tuple[Moments, Moments]:
    """Of two samples whose covariance can be pooled, in at least single precision."""
    first = jnp.asarray(x)
    second = jnp.asarray(y)
    chex.assert_rank([first, second], 2)
    chex.assert_equal_shape_suffix([first, second], 1)
    chex.assert_axis_dimension_gt(first, 0, 0)
    chex.assert_axis_dimension_gt(second, 0, 0)
    chex.assert_scalar_positive(len(first) + len(second) - 2, custom_message="Give three rows.")
    dtype = jnp.result_type(first, second, jnp.float32)
    return moments_of(first.astype(dtype)), moments_of(second.astype(dtype))
