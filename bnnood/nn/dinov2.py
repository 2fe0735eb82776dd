"""DINOv2's vision transformer (Oquab et al., arXiv 2304.07193), for inference."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params

SIDE = 224
_PIXEL_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_PIXEL_SCALE = 255 * np.array([0.229, 0.224, 0.225], np.float32)
_BLOCK_PARTS = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "out": "attention.output.dense",
    "norm2": "norm2",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}


class Block(nn.Module):
    heads: int
    hidden: int
    epsilon: float

    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        """The tokens, twice: for the next block, and for whoever wants those of every depth."""
        tokens, width = x.shape
        y = nn.LayerNorm(self.epsilon, name="norm1")(x)
        query, key, value = (
            nn.Dense(width, name=name)(y).reshape(tokens, self.heads, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attention = jax.nn.softmax(query / query.shape[-1] ** 0.5 @ key.swapaxes(1, 2))
        x += nn.Dense(width, name="out")((attention @ value).swapaxes(0, 1).reshape(tokens, width))
        y = nn.Dense(self.hidden, name="fc1")(nn.LayerNorm(self.epsilon, name="norm2")(x))
        y = y * (1 + jax.lax.erf(y * 0.5**0.5)) / 2  # The exact GELU; erf is faster than erfc.
        x += nn.Dense(width, name="fc2")(y)
        return x, x


class Dinov2(nn.Module):
    """From one `(224, 224, 3)` image on the scale 0..255 to its class token and its patches.

    A patch's vector is the sum of its tokens after `patch_blocks`, each normed and of unit length,
    brought to unit length again. Without any blocks there are no patches.
    """

    width: int
    depth: int
    heads: int
    hidden: int
    patch: int
    epsilon: float

    @nn.compact
    def __call__(
        self, image: jax.Array, patch_blocks: tuple[int, ...] = ()
    ) -> tuple[jax.Array, jax.Array | None]:
        grid = SIDE // self.patch
        pixels = (image - _PIXEL_MEAN) / _PIXEL_SCALE
        patches = pixels.reshape(grid, self.patch, grid, -1).swapaxes(1, 2).reshape(grid**2, -1)
        tokens = jnp.pad(nn.Dense(self.width, name="patches")(patches), ((1, 0), (0, 0)))
        tokens += self.param("positions", nn.initializers.zeros, tokens.shape)
        blocks = nn.scan(
            Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.depth
        )
        tokens, by_depth = blocks(self.heads, self.hidden, self.epsilon, name="blocks")(
            tokens, None
        )
        norm = nn.LayerNorm(self.epsilon, name="norm")
        if not patch_blocks:
            return norm(tokens[0]), None
        chosen = jnp.stack([by_depth[block - 1, 1:] for block in patch_blocks])
        return norm(tokens[0]), _unit(_unit(norm(chosen)).sum(axis=0))


def middle_blocks(depth: int) -> tuple[int, ...]:
    """A third, a half and two thirds of the way up. Lower ones see texture, higher ones objects."""
    return tuple(sorted({math.ceil(depth * sixths / 6) for sixths in (2, 3, 4)}))


def _unit(vectors: jax.Array) -> jax.Array:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


def from_checkpoint(config: dict, tensors: dict[str, np.ndarray]) -> tuple[Dinov2, Params]:
    """Convert the configuration and weights that `transformers` saves for a `Dinov2Model`."""
    width = config["hidden_size"]
    module = Dinov2(
        width=width,
        depth=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=int(config["mlp_ratio"] * width),
        patch=config["patch_size"],
        epsilon=config["layer_norm_eps"],
    )

    def layer(name: str) -> Params:
        weight, bias = (np.float32(tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
        if weight.ndim == 1:
            return {"scale": weight, "bias": bias}
        if weight.ndim == 4:
            weight = weight.transpose(0, 2, 3, 1).reshape(width, -1)
        return {"kernel": weight.T, "bias": bias}

    def block(prefix: str) -> Params:
        parts = {ours: layer(f"{prefix}.{theirs}") for ours, theirs in _BLOCK_PARTS.items()}
        # A layer scale is a constant factor, so it folds into the layer before it.
        for part, scale in (("out", "layer_scale1"), ("fc2", "layer_scale2")):
            factor = tensors[f"{prefix}.{scale}.lambda1"]
            parts[part] = {name: value * factor for name, value in parts[part].items()}
        return parts

    blocks = [block(f"encoder.layer.{index}") for index in range(module.depth)]
    stored = tensors["embeddings.position_embeddings"][0]
    first = stored[:1] + tensors["embeddings.cls_token"][0]
    positions = np.concatenate([first, _resize_grid(stored[1:], SIDE // module.patch)])
    return module, {
        "patches": layer("embeddings.patch_embeddings.projection"),
        "positions": positions.astype(np.float32),
        "blocks": jax.tree.map(lambda *leaves: np.stack(leaves), *blocks),
        "norm": layer("layernorm"),
    }


def _resize_grid(positions: np.ndarray, side: int) -> np.ndarray:
    """Bicubic resampling with a = -0.75, as in training. `jax.image` offers only a = -0.5."""
    stored = round(len(positions) ** 0.5)
    centres = (np.arange(side) + 0.5) * stored / side - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    gap, a = np.abs(centres[:, None] - taps), -0.75
    near, far = ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (((gap - 5) * gap + 8) * gap - 4)
    weights = np.where(gap <= 1, near, far)
    matrix = np.einsum("ot,ots->os", weights, np.eye(stored)[taps.clip(0, stored - 1)])
    grid = positions.reshape(stored, stored, -1)
    return np.einsum("ai,bj,ijc->abc", matrix, matrix, grid, optimize=True).reshape(side**2, -1)
