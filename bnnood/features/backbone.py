"""DINOv2 at work: from batches of images to their embeddings and patches."""

import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.features import resolution
from bnnood.features.hub import Origin
from bnnood.features.resolution import Tiling
from bnnood.features.source import Encoded
from bnnood.nn import dinov2, transformer
from bnnood.nn.dinov2 import Dinov2
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Output, Sampler
from bnnood.runtime import backend
from bnnood.runtime.binding import bind
from bnnood.runtime.devices import replicate
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import checksum
from bnnood.runtime.tiles import join_rows

_CODE = (dinov2, transformer, resolution, sys.modules[__name__])


class Weights(NamedTuple):
    origin: Origin
    module: Dinov2
    params: Params


class Backbone:
    """DINOv2 with its weights on the devices. It takes `(N, height, width, 3)` from 0 to 255.

    Each side must be a whole number of patches.
    """

    def __init__(
        self, weights: Weights, patch_blocks: tuple[int, ...] = (), precision: str = "float32"
    ) -> None:
        self.precision = precision
        self.patch = weights.module.patch
        self._module = weights.module._replace(products=transformer.products_in(precision))
        self._weights = weights
        self._blocks = patch_blocks
        self._samplers: dict[tuple[Any, ...], Sampler] = {}

    def encode(self, images: np.ndarray) -> Encoded:
        sampler = self._sampler(_embedding_and_patches, images.shape[1:], self._blocks)
        draws = join_rows(sampler.chunks(images.astype(np.float32)))
        patches = None if draws.features is None else draws.features[:, 0]
        return Encoded(draws.embedding[:, 0], patches)

    def patches(self, images: np.ndarray, blocks: tuple[int, ...] = ()) -> np.ndarray:
        """After these blocks, or else those of `encode`. Large images go in tiles."""
        tiling = Tiling.of(images.shape[1:], self.patch)
        tiles = [tile for image in images for tile in tiling.cut(image)]
        sampler = self._sampler(_patches_alone, tiles[0].shape, blocks or self._blocks)
        at_once = backend.round_size(tiles[0].shape)
        parts: list[np.ndarray] = []
        for start in range(0, len(tiles), at_once):
            parts += sampler.chunks(np.stack(tiles[start : start + at_once], dtype=np.float32))
        by_image = np.split(join_rows(parts)[:, 0], len(images))
        return np.stack([tiling.join(own) for own in by_image])

    def name_of(self, work: str) -> str:
        """It tells apart whatever gives other features for the same pixels."""
        code = [Path(str(module.__file__)).read_text("utf-8") for module in _CODE]
        device = jax.__version__, jax.devices()[0].device_kind
        about = self._weights.origin.sha256, self._module, device, code, work
        return checksum(repr(about), {})

    @cached_property
    def _params(self) -> Params:
        """Not needed if all the images are in the cache."""
        return replicate(self._module.prepared(self._weights.params))

    def _sampler(self, apply: Callable, shape: tuple[int, ...], blocks: tuple[int, ...]) -> Sampler:
        key = apply, shape, blocks
        if key not in self._samplers:
            positions = self._module.positions(self._params, shape)
            params = self._params | {"positions": replicate(positions)}
            function = bind(apply, params, module=self._module, blocks=blocks)
            self._samplers[key] = Sampler(Model(function, stochastic=False), fixed_keys(1))
        return self._samplers[key]


def _embedding_and_patches(
    params: Params, _: jax.Array, image: jax.Array, *, module: Dinov2, blocks: tuple[int, ...]
) -> Output:
    embedding, patches = module.encode(params, image, blocks)
    # Half precision is as much as a bank of patches keeps.
    return Output(embedding, features=None if patches is None else patches.astype(jnp.float16))


def _patches_alone(
    params: Params, _: jax.Array, image: jax.Array, *, module: Dinov2, blocks: tuple[int, ...]
) -> jax.Array:
    return module.patches(params, image, blocks).astype(jnp.float16)
