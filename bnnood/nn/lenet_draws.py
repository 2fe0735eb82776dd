"""LeNet's embeddings and logits under hundreds of weight draws, arranged for a CPU.

The first layer's patches are the same for every draw, so they are cut once, and several draws
share each product. Images stay on the last axis, and no feature map is ever transposed.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp

from bnnood.nn.convolution import block_filters
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Output
from bnnood.runtime.backend import materialise

_KERNEL_SIDE = 5
_FIRST_SIDE = 28
"""Of the first layer's maps."""
_BLOCKS = 7
"""Of 2 x 2 pixels, along a side of those maps after pooling."""
_TAPS = 3
"""The blocks along a side of the second layer's patch."""
_LAST_SIDE = 5


class Layer(NamedTuple):
    kernel: jax.Array
    """`(outputs, inputs)`."""
    bias: jax.Array
    """`(outputs, 1)`."""


def suits(params: Params) -> bool:
    """Whether a variational LeNet has the last maps that images of 32 x 32 give."""
    channels = params["conv1"]["kernel_mu"].shape[-1]
    return len(params["dense0"]["kernel_mu"]) == _LAST_SIDE**2 * channels


def arrange(weights: Params) -> dict[str, Layer]:
    """One draw, as `evaluate` takes it."""
    kernels = {name: layer["kernel"] for name, layer in weights.items() if "kernel" in layer}
    kernels["conv1"] = block_filters(kernels["conv1"], _TAPS)
    by_pixel = kernels["dense0"].reshape(_LAST_SIDE**2, -1, kernels["dense0"].shape[-1])
    kernels["dense0"] = by_pixel.swapaxes(0, 1)
    return {
        name: Layer(kernel.reshape(-1, kernel.shape[-1]).T, weights[name]["bias"][:, None])
        for name, kernel in kernels.items()
    }


def evaluate(groups: dict[str, Layer], images: jax.Array) -> Output:
    """From draws on the axes `(groups, draws)`, to leaves of `(groups, images, draws, ...)`."""
    corners = _first_patches(images)

    def of_group(layers: dict[str, Layer]) -> Output:
        first = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), layers["conv0"])
        maps = materialise(_pooled([first.kernel @ patches for patches in corners], first.bias))
        blocks = maps.reshape(len(layers["conv0"].bias), -1, 4, _BLOCKS, _BLOCKS, len(images))
        return jax.vmap(_after_first_layer, out_axes=1)(layers, blocks)

    return jax.lax.map(of_group, groups)


def _first_patches(images: jax.Array) -> list[jax.Array]:
    """For each corner of a pooling window, `(numbers in a patch, windows x images)`.

    The windows are ordered by their place in a block, and then by the block.
    """
    shifted = [
        images[:, row : row + _FIRST_SIDE, column : column + _FIRST_SIDE]
        for row in range(_KERNEL_SIDE)
        for column in range(_KERNEL_SIDE)
    ]
    patches = jnp.concatenate(shifted, axis=-1)
    patches = patches.reshape(len(images), _BLOCKS, 2, 2, _BLOCKS, 2, 2, -1)
    by_corner = patches.transpose(3, 6, 7, 2, 5, 1, 4, 0).reshape(4, patches.shape[-1], -1)
    return [materialise(corner) for corner in materialise(by_corner)]


def _after_first_layer(layers: dict[str, Layer], blocks: jax.Array) -> Output:
    """From `(channels, places in a block, block rows, block columns, images)`."""
    count = blocks.shape[-1]
    shifted = [
        blocks[:, place, row : row + _LAST_SIDE, column : column + _LAST_SIDE]
        for row in range(_TAPS)
        for column in range(_TAPS)
        for place in range(4)
    ]
    second = layers["conv1"]
    products = second.kernel @ jnp.concatenate(shifted).reshape(second.kernel.shape[1], -1)
    x = _pooled(jnp.split(products, 4), second.bias).reshape(-1, count)
    for name in ("dense0", "dense1"):
        x = jax.nn.relu(layers[name].kernel @ x + layers[name].bias)
    head = layers.get("head")
    return Output(x.T, None if head is None else (head.kernel @ x + head.bias).T)


def _pooled(corners: list[jax.Array], bias: jax.Array) -> jax.Array:
    return jax.nn.relu(reduce(jnp.maximum, corners) + bias)
