"""BERT (Devlin et al., arXiv 1810.04805) as a sentence encoder, for inference.

Several sequences share a row of tokens, and each attends only to itself. So next to nothing is
padding, and one compiled shape serves all lengths.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.transformer import Products, attention, gelu, layer_in, normed
from bnnood.stats.precision import exact_matmul

SLOTS = 16
"""The most sequences in a row. Padding has this number as its slot."""
_BLOCK_PARTS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "out": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "fc1": "intermediate.dense",
    "fc2": "output.dense",
    "norm2": "output.LayerNorm",
}


class Bert(NamedTuple):
    heads: int
    epsilon: float
    pools_by_mean: bool
    """Otherwise a sequence's first token stands for it."""
    products: Products = Products()

    def prepared(self, params: Params) -> Params:
        return params | {"blocks": list(map(self.products.prepared, params["blocks"]))}

    def encode(self, params: Params, row: jax.Array) -> jax.Array:
        """`(SLOTS, width)`, from each token's id, its place in its sequence, and its slot."""
        ids, places, slots = row
        is_seen = slots[:, None] == slots
        tokens = params["words"][ids] + params["positions"][places]
        tokens = normed(params["norm"], tokens, self.epsilon)
        for block in params["blocks"]:
            attended = attention(self.products, block, self.heads, tokens, tokens, is_seen)
            tokens = normed(block["norm1"], tokens + attended, self.epsilon)
            hidden = gelu(self.products.dense(block["fc1"], tokens))
            tokens += self.products.dense(block["fc2"], hidden)
            tokens = normed(block["norm2"], tokens, self.epsilon)
        is_pooled = (slots == jnp.arange(SLOTS)[:, None]) & (self.pools_by_mean | (places == 0))
        return exact_matmul(is_pooled / is_pooled.sum(axis=1, keepdims=True).clip(1), tokens)


def from_checkpoint(
    config: dict, tensors: dict[str, np.ndarray], pools_by_mean: bool
) -> tuple[Bert, Params]:
    """Convert the configuration and weights that `transformers` saves for a `BertModel`."""
    tensors = {name.removeprefix("bert."): tensor for name, tensor in tensors.items()}
    words, positions, kinds = (
        np.asarray(tensors[f"embeddings.{name}_embeddings.weight"], np.float32)
        for name in ("word", "position", "token_type")
    )
    blocks = [
        {
            ours: layer_in(tensors, f"encoder.layer.{index}.{theirs}")
            for ours, theirs in _BLOCK_PARTS.items()
        }
        for index in range(config["num_hidden_layers"])
    ]
    module = Bert(config["num_attention_heads"], config["layer_norm_eps"], pools_by_mean)
    return module, {
        "words": words,
        "positions": positions + kinds[0],
        "norm": layer_in(tensors, "embeddings.LayerNorm"),
        "blocks": blocks,
    }
