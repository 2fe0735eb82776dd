"""DINOv2's vision transformer (Oquab et al., arXiv 2304.07193), for inference."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.transformer import Products, attention, gelu, layer_in, normed

SIDE = 224
_FEWEST_ROWS = 2
"""For a product with one row, XLA first converts the whole kernel to float32."""
_PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_PIXEL_SCALE = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_BLOCK_PARTS = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "out": "attention.output.dense",
    "norm2": "norm2",
}
_PLAIN_MLP = {"fc1": "mlp.fc1", "fc2": "mlp.fc2"}
_SWIGLU_MLP = {"fc1": "mlp.weights_in", "fc2": "mlp.weights_out"}


class Dinov2(NamedTuple):
    """The network's settings. Its methods take one RGB image on the scale 0..255.

    A patch's vector is the sum of its tokens after `patch_blocks`, each normed and of unit length,
    brought to unit length again.
    """

    depth: int
    heads: int
    patch: int
    epsilon: float
    products: Products = Products()
    """For the blocks. All sums and norms stay in float32."""
    has_swiglu: bool = False

    def prepared(self, params: Params) -> Params:
        """A checkpoint's `params` as the other methods want them.

        Each block gets arrays of its own, since a slice of a stack is copied for every image.
        """
        blocks = [self.products.prepared(_block_at(params, index)) for index in range(self.depth)]
        return params | {"blocks": blocks}

    def positions(self, params: Params, shape: tuple[int, ...]) -> np.ndarray:
        """What `params["positions"]` must be for images of another shape than 224 x 224."""
        rows, columns = shape[0] // self.patch, shape[1] // self.patch
        resized = _resize_grid(np.asarray(params["trained_positions"]), rows, columns)
        return np.concatenate([np.asarray(params["positions"])[:1], resized], dtype=np.float32)

    def encode(
        self, params: Params, image: jax.Array, patch_blocks: tuple[int, ...]
    ) -> tuple[jax.Array, jax.Array | None]:
        """The class token, and the patches if any blocks are named."""
        wants_every_token = self.depth in patch_blocks
        count = self.depth if wants_every_token else self.depth - 1
        tokens, patches = self._climb(params, image, patch_blocks, count)
        if not wants_every_token:
            tokens = self._block(params["blocks"][count], tokens, updated=_FEWEST_ROWS)
        return self._normed(params["norm"], tokens[0]), patches

    def patches(self, params: Params, image: jax.Array, patch_blocks: tuple[int, ...]) -> jax.Array:
        """The patches alone, without the blocks above them."""
        _, patches = self._climb(params, image, patch_blocks, max(patch_blocks))
        assert patches is not None
        return patches

    def _climb(
        self, params: Params, image: jax.Array, patch_blocks: tuple[int, ...], count: int
    ) -> tuple[jax.Array, jax.Array | None]:
        tokens = self._first_tokens(params, image)
        by_depth = []
        for block in params["blocks"][:count]:
            tokens = self._block(block, tokens, updated=len(tokens))
            by_depth.append(tokens)
        if not patch_blocks:
            return tokens, None
        chosen = jnp.stack([by_depth[depth - 1][1:] for depth in patch_blocks])
        return tokens, _unit(_unit(self._normed(params["norm"], chosen)).sum(axis=0))

    def _first_tokens(self, params: Params, image: jax.Array) -> jax.Array:
        rows, columns = image.shape[0] // self.patch, image.shape[1] // self.patch
        pixels = ((image - _PIXEL_MEAN) / _PIXEL_SCALE).reshape(rows, self.patch, columns, -1)
        patches = pixels.swapaxes(1, 2).reshape(rows * columns, -1)
        tokens = patches @ params["patches"]["kernel"] + params["patches"]["bias"]
        return jnp.pad(tokens, ((1, 0), (0, 0))) + params["positions"]

    def _block(self, block: Params, tokens: jax.Array, updated: int) -> jax.Array:
        """The first `updated` tokens, after they have attended to all."""
        seen = self._normed(block["norm1"], tokens)
        attended = attention(self.products, block, self.heads, seen[:updated], seen)
        tokens = tokens[:updated] + attended
        hidden = self.products.dense(block["fc1"], self._normed(block["norm2"], tokens))
        active = _swiglu(hidden) if self.has_swiglu else gelu(hidden)
        return tokens + self.products.dense(block["fc2"], active)

    def _normed(self, layer: Params, tokens: jax.Array) -> jax.Array:
        return normed(layer, tokens, self.epsilon)


def middle_blocks(depth: int) -> tuple[int, ...]:
    """A third, a half and two thirds of the way up. Lower ones see texture, higher ones objects."""
    return tuple(sorted({math.ceil(depth * sixths / 6) for sixths in (2, 3, 4)}))


def _block_at(params: Params, index: int) -> Params:
    return jax.tree.map(lambda leaf: leaf[index], params["blocks"])


def _swiglu(x: jax.Array) -> jax.Array:
    gate, value = jnp.split(x, 2, axis=-1)
    return jax.nn.silu(gate) * value


def _unit(vectors: jax.Array) -> jax.Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


def from_checkpoint(config: dict, tensors: dict[str, np.ndarray]) -> tuple[Dinov2, Params]:
    """Convert the configuration and weights that `transformers` saves for a `Dinov2Model`.

    A model with a head has those weights under a prefix. The head is not used.
    """
    tensors = {name.removeprefix("dinov2."): tensor for name, tensor in tensors.items()}
    module = Dinov2(
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        patch=config["patch_size"],
        epsilon=config["layer_norm_eps"],
        has_swiglu=config.get("use_swiglu_ffn", False),
    )
    names = _BLOCK_PARTS | (_SWIGLU_MLP if module.has_swiglu else _PLAIN_MLP)

    def block(prefix: str) -> Params:
        parts = {ours: layer_in(tensors, f"{prefix}.{theirs}") for ours, theirs in names.items()}
        # A layer scale is a constant factor, so it folds into the layer before it.
        for part, scale in (("out", "layer_scale1"), ("fc2", "layer_scale2")):
            factor = tensors[f"{prefix}.{scale}.lambda1"]
            parts[part] = {name: value * factor for name, value in parts[part].items()}
        return parts

    blocks = [block(f"encoder.layer.{index}") for index in range(module.depth)]
    stored = tensors["embeddings.position_embeddings"][0]
    first = stored[:1] + tensors["embeddings.cls_token"][0]
    side = SIDE // module.patch
    positions = np.concatenate([first, _resize_grid(stored[1:], side, side)])
    return module, {
        "patches": layer_in(tensors, "embeddings.patch_embeddings.projection"),
        "positions": positions.astype(np.float32),
        "trained_positions": np.float32(stored[1:]),
        "blocks": jax.tree.map(lambda *leaves: np.stack(leaves), *blocks),
        "norm": layer_in(tensors, "layernorm"),
    }


def _resize_grid(positions: np.ndarray, rows: int, columns: int) -> np.ndarray:
    stored = round(len(positions) ** 0.5)
    grid = positions.reshape(stored, stored, -1)
    down, across = _bicubic_matrix(stored, rows), _bicubic_matrix(stored, columns)
    resized = np.einsum("ai,bj,ijc->abc", down, across, grid, optimize=True)
    return resized.reshape(rows * columns, -1)


def _bicubic_matrix(stored: int, side: int) -> np.ndarray:
    """With a = -0.75, as in training. `jax.image` offers only a = -0.5."""
    centres = (np.arange(side) + 0.5) * stored / side - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    gap, a = np.abs(centres[:, None] - taps), -0.75
    near, far = ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (((gap - 5) * gap + 8) * gap - 4)
    weights = np.where(gap <= 1, near, far)
    return np.einsum("ot,ots->os", weights, np.eye(stored)[taps.clip(0, stored - 1)])
