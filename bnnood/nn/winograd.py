"""A 3 x 3 convolution by Winograd's minimal filtering (Lavin and Gray, arXiv 1509.09308).

A 2 x 2 block of outputs takes 16 multiplications instead of 36. With the block's 4 x 4 inputs d and
the kernel g, it is

    A [(G g G') * (B d B')] A'

and the product in the middle, summed over the channels, is a matrix product.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.pooling import block_maximum
from bnnood.runtime import backend

_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_A = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], np.float32)
_FEWEST_CHANNELS = 16
_FEWEST_BLOCKS = 32


def gains(images_shape: tuple[int, ...], kernel_shape: tuple[int, ...]) -> bool:
    """Whether it applies, with enough channels and blocks to pay for the transforms."""
    count, height, width, channels = images_shape
    applies = kernel_shape[:2] == (3, 3) and height % 2 == 0 and width % 2 == 0
    blocks = count * (height // 2 - 1) * (width // 2 - 1)
    return applies and channels >= _FEWEST_CHANNELS and blocks >= _FEWEST_BLOCKS


def convolve(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """Of `(images, height, width, in)`, already padded, and `(3, 3, in, out)`."""
    count, height, width, _ = images.shape
    blocks = _blocks(images, kernel).reshape(2, 2, count, height // 2 - 1, width // 2 - 1, -1)
    return blocks.transpose(2, 3, 0, 4, 1, 5).reshape(count, height - 2, width - 2, -1)


def convolve_and_pool(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """A block is a pooling window, so the whole map is never laid out."""
    count, height, width, _ = images.shape
    pooled = backend.materialise(block_maximum(_blocks(images, kernel).reshape(1, 2, 1, 2, -1)))
    return pooled.reshape(count, height // 2 - 1, width // 2 - 1, -1)


def _blocks(images: jax.Array, kernel: jax.Array) -> jax.Array:
    """`(places in a block, images x blocks x channels)`."""
    channels = images.shape[-1]
    spread_kernel = np.kron(_G, _G) @ kernel.reshape(9, -1)
    spread_inputs = _spread(images).reshape(16, -1, channels)
    products = spread_inputs @ spread_kernel.reshape(16, channels, -1)
    return np.kron(_A, _A) @ products.reshape(16, -1)


def _spread(images: jax.Array) -> jax.Array:
    """`B d B'` for every block, as `(16, images, block rows, block columns, channels)`."""
    count, height, width, channels = images.shape
    rows = height // 2 - 1
    columns = width // 2 - 1
    by_parity = images.reshape(count, rows + 1, 2, columns + 1, 2, channels)
    by_parity = backend.materialise(by_parity.transpose(2, 4, 0, 1, 3, 5))
    # Split first, each plane's gradient sums 4 slices and not 16.
    planes = jnp.unstack(jax.lax.collapse(by_parity, 0, 2))

    def pixel(row: int, column: int) -> jax.Array:
        down, row_parity = divmod(row, 2)
        right, column_parity = divmod(column, 2)
        plane = planes[2 * row_parity + column_parity]
        return plane[:, down : down + rows, right : right + columns]

    across = [_times_b([pixel(row, column) for column in range(4)]) for row in range(4)]
    by_column = [_times_b(column) for column in zip(*across, strict=True)]
    return jnp.stack([by_column[column][row] for row in range(4) for column in range(4)])


def _times_b(d: Sequence[jax.Array]) -> list[jax.Array]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
