"""Summaries of feature maps over space."""

import jax
import jax.numpy as jnp

SPATIAL = (-3, -2)


def channel_statistics(maps: list[jax.Array]) -> jax.Array | None:
    """Each channel's mean and standard deviation over space, for all maps, as one vector."""
    parts = [statistic(x, SPATIAL) for x in maps for statistic in (jnp.mean, jnp.std)]
    return jnp.concatenate(parts, axis=-1) if parts else None


def max_pool(x: jax.Array) -> jax.Array:
    """Halve the height and width of `(..., height, width, channels)`, dropping an odd edge."""
    *leading, height, width, channels = x.shape
    if min(height, width) < 2:
        return x
    even = x[..., : height // 2 * 2, : width // 2 * 2, :]
    return block_maximum(even.reshape(*leading, height // 2, 2, width // 2, 2, channels))


@jax.custom_jvp  # Slices are several times faster on a CPU than `reduce_window`.
def block_maximum(blocks: jax.Array) -> jax.Array:
    rows = jnp.maximum(blocks[..., 0, :, :, :], blocks[..., 1, :, :, :])
    return jnp.maximum(rows[..., 0, :], rows[..., 1, :])


@block_maximum.defjvp
def _block_maximum_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    (blocks,) = primals
    (tangent,) = tangents
    maximum = block_maximum(blocks)
    wins = blocks == maximum[..., None, :, None, :]
    # Flat regions of an image tie, and the tied pixels share the derivative.
    corners = [wins[..., row, :, column, :] for row in (0, 1) for column in (0, 1)]
    winners = sum(corner.astype(tangent.dtype) for corner in corners)
    return maximum, jnp.where(wins, tangent, 0).sum(axis=(-4, -2)) / winners
