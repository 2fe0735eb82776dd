"""Convolution, natively on an accelerator and as a matrix product over patches on a CPU."""

import jax
import jax.numpy as jnp

from bnnood.nn.pooling import block_maximum, max_pool
from bnnood.runtime import backend

Margins = tuple[tuple[int, int], tuple[int, int]]
"""Zeros to add above and below, then left and right."""

_UNIT_STRIDES = (1, 1)
_NO_MARGINS = ((0, 0), (0, 0))
_FEW_CHANNELS = 8


def convolve(
    x: jax.Array,
    kernel: jax.Array,
    strides: tuple[int, int] = _UNIT_STRIDES,
    margins: Margins = _NO_MARGINS,
) -> jax.Array:
    """Cross-correlate `(..., height, width, in)` with a `(rows, columns, in, out)` kernel."""
    images = x.reshape(-1, *x.shape[-3:])
    if backend.on_cpu():
        result = _convolve_patches(_padded(images, margins), kernel, strides)
    else:
        images = images.astype(kernel.dtype)
        layout = ("NHWC", "HWIO", "NHWC")
        result = jax.lax.conv_general_dilated(
            images, kernel, strides, margins, dimension_numbers=layout
        )
    return result.reshape(*x.shape[:-3], *result.shape[1:])


def convolve_and_pool(
    x: jax.Array,
    kernel: jax.Array,
    strides: tuple[int, int] = _UNIT_STRIDES,
    margins: Margins = _NO_MARGINS,
) -> jax.Array:
    """`max_pool` of `convolve`."""
    rows, columns, channels, _ = kernel.shape
    height = (x.shape[-3] + sum(margins[0]) - rows + 1) // 2
    width = (x.shape[-2] + sum(margins[1]) - columns + 1) // 2
    can_fuse = rows == columns and rows % 2 == 1 and strides == _UNIT_STRIDES
    gains = backend.on_cpu() and channels <= _FEW_CHANNELS
    if not (can_fuse and gains and min(height, width) >= 1):
        return max_pool(convolve(x, kernel, strides, margins))
    images = _padded(x.reshape(-1, *x.shape[-3:]), margins)
    result = _convolve_blocks(images, kernel, height, width)
    return result.reshape(*x.shape[:-3], *result.shape[1:])


def _padded(images: jax.Array, margins: Margins) -> jax.Array:
    return jnp.pad(images, ((0, 0), *margins, (0, 0)))


def _convolve_blocks(images: jax.Array, kernel: jax.Array, height: int, width: int) -> jax.Array:
    """A few channels cannot fill a vector register, so the batch becomes the last axis.

    The four outputs under a pooling window share one patch, which is a pixel larger each way. That
    costs more arithmetic and much less copying.
    """
    taps = (len(kernel) + 1) // 2  # The patch's side, in blocks of 2 x 2 pixels.
    patches = _block_patches(images, taps, height, width)
    filters = _block_filters(kernel, taps)
    product = filters.reshape(len(patches), -1).T @ patches.reshape(len(patches), -1)
    pooled = backend.materialise(block_maximum(product.reshape(1, 2, 1, 2, -1)))
    return pooled.reshape(-1, height, width, len(images)).swapaxes(0, 3)


def _block_patches(images: jax.Array, taps: int, height: int, width: int) -> jax.Array:
    """`(numbers in a patch, height, width, images)`."""
    count, _, _, channels = images.shape
    rows = height + taps - 1
    columns = width + taps - 1
    blocks = images[:, : 2 * rows, : 2 * columns].reshape(count, rows, 2, columns, 2, channels)
    blocks = blocks.transpose(2, 4, 5, 1, 3, 0).reshape(-1, rows, columns, count)
    blocks = backend.materialise(blocks)
    shifted = [
        blocks[:, row : row + height, column : column + width]
        for row in range(taps)
        for column in range(taps)
    ]
    return jnp.concatenate(shifted)


def _block_filters(kernel: jax.Array, taps: int) -> jax.Array:
    """The kernel at each of its four places in the patch, ordered as `_block_patches` is."""
    placed = [
        jnp.pad(kernel, ((down, 1 - down), (right, 1 - right), (0, 0), (0, 0)))
        for down in (0, 1)
        for right in (0, 1)
    ]
    channels = kernel.shape[2]
    filters = jnp.concatenate(placed, axis=-1)
    return filters.reshape(taps, 2, taps, 2 * channels, -1).swapaxes(1, 2)


def _convolve_patches(images: jax.Array, kernel: jax.Array, strides: tuple[int, int]) -> jax.Array:
    rows, columns, _, features = kernel.shape
    images = backend.materialise(images)
    height = images.shape[1] - rows + 1
    width = images.shape[2] - columns + 1
    shifted = [
        images[:, row : row + height : strides[0], column : column + width : strides[1]]
        for row in range(rows)
        for column in range(columns)
    ]
    patches = jnp.concatenate(shifted, axis=-1)
    # With two plain matrices, the kernel's gradient needs no transposed copy.
    product = patches.reshape(-1, patches.shape[-1]) @ kernel.reshape(-1, features)
    return product.reshape(*patches.shape[:-1], features)
