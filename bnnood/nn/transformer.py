"""What the pretrained transformers share, for inference.

Their products may be of factors rounded to bfloat16, which some hardware does twice as fast. A
detector keeps the precision that it was fitted in. Hardware without bfloat16 then rounds the
factors likewise, so that new inputs meet the same noise as the calibration inputs did.
"""

import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params
from bnnood.runtime import backend
from bnnood.runtime.errors import BnnoodError

PRECISIONS = ("float32", "bfloat16")


class Products(NamedTuple):
    is_rounded: bool = False
    dtype: str = "float32"
    """What the hardware is given. The products are summed in float32 either way."""

    def stored(self, kernel: np.ndarray) -> np.ndarray:
        """With a row for each output, which a CPU multiplies faster."""
        rows = np.ascontiguousarray(kernel.T)
        return rows.astype(jnp.bfloat16).astype(self.dtype) if self.is_rounded else rows

    def prepared(self, block: Params) -> Params:
        """With each of its kernels `stored`."""
        return {
            name: layer | {"kernel": self.stored(layer["kernel"])} if "kernel" in layer else layer
            for name, layer in block.items()
        }

    def dense(self, layer: Params, tokens: jax.Array) -> jax.Array:
        return self.multiply_by_stored(tokens, layer["kernel"]) + layer["bias"]

    def multiply(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return self.multiply_by_stored(left, self._factor(right).T)

    def multiply_by_stored(self, left: jax.Array, stored: jax.Array) -> jax.Array:
        return jnp.inner(self._factor(left), stored, preferred_element_type=jnp.float32)

    def _factor(self, x: jax.Array) -> jax.Array:
        if self.is_rounded and self.dtype == "float32":
            # XLA would drop a conversion there and back.
            return jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7)
        return x.astype(self.dtype)


def products_in(precision: str) -> Products:
    if precision == "float32":
        return Products()
    return Products(True, "bfloat16" if backend.multiplies_bfloat16() else "float32")


def precision_to_fit_in() -> str:
    """The faster one here, unless `BNNOOD_PRECISION` names another."""
    named = os.environ.get("BNNOOD_PRECISION", "").strip().lower()
    if named and named not in PRECISIONS:
        raise BnnoodError(f"BNNOOD_PRECISION is {named!r}. Set it to float32 or bfloat16.")
    return named or ("bfloat16" if backend.multiplies_bfloat16() else "float32")


def attention(
    products: Products,
    block: Params,
    heads: int,
    asking: jax.Array,
    tokens: jax.Array,
    is_seen: jax.Array | None = None,
) -> jax.Array:
    """What the tokens in `asking` take from `tokens`. `is_seen` has an entry for each such pair."""

    def by_head(layer: str, x: jax.Array) -> jax.Array:
        return products.dense(block[layer], x).reshape(len(x), heads, -1)

    def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
        affinity = products.multiply(query / query.shape[-1] ** 0.5, key.T)
        if is_seen is not None:
            affinity = jnp.where(is_seen, affinity, -jnp.inf)
        # The softmax is normalised after the product, where there are fewer numbers to divide.
        weights = jnp.exp(affinity - affinity.max(axis=-1, keepdims=True))
        return products.multiply(weights, value) / weights.sum(axis=-1, keepdims=True)

    parts = by_head("query", asking), by_head("key", tokens), by_head("value", tokens)
    # Moving the heads to the front is slower in bfloat16 on a CPU.
    attended = jax.vmap(attend, in_axes=1, out_axes=1)(*parts)
    return products.dense(block["out"], attended.reshape(len(asking), -1))


def normed(layer: Params, tokens: jax.Array, epsilon: float) -> jax.Array:
    return jax.nn.standardize(tokens, epsilon=epsilon) * layer["scale"] + layer["bias"]


def gelu(x: jax.Array) -> jax.Array:
    """The exact one. Flax's goes through erfc, which is slower."""
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2


def layer_in(tensors: dict[str, np.ndarray], name: str) -> Params:
    """A norm, a dense layer or a convolution over whole patches, as PyTorch saves it."""
    weight, bias = (np.float32(tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
    if weight.ndim == 1:
        return {"scale": weight, "bias": bias}
    if weight.ndim == 4:
        weight = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1)
    return {"kernel": weight.T, "bias": bias}
