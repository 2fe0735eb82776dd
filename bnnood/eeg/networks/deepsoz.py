"""DeepSOZ: a transformer across the channels of each second, and an LSTM across seconds."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.eeg.networks.layers import BiLSTM, drop, output_layer
from bnnood.nn.layers import Dense
from bnnood.nn.sampler import Output

_HEADS = 8
DETECTION_LAYERS = ("lstm", "output")
"""What stays frozen while the onset-zone head is trained."""


class Trunk(nn.Module):
    """A token for each channel, and last a global one."""

    channels: tuple[str, ...]

    @nn.compact
    def __call__(self, clips: jax.Array) -> jax.Array:
        shape = (len(self.channels) + 1, clips.shape[-1])
        embedding = self.param("embedding", nn.initializers.normal(1.0), shape)
        return jnp.pad(clips, ((0, 0), (0, 0), (0, 1), (0, 0))) + embedding


class Head(nn.Module):
    localise: bool = False

    @nn.compact
    def __call__(self, tokens: jax.Array) -> Output:
        # Detection reads only the global token's output, so the others need not be computed.
        asking = tokens if self.localise else tokens[:, -1:]
        encoded = self._encode(asking, tokens)
        output = output_layer(BiLSTM(100, name="lstm")(encoded[:, -1]))
        if not self.localise:
            return output
        scores = Dense(1, name="zone")(encoded[:, :-1])[..., 0]
        return output._replace(features=nn.softmax(output.logits) @ scores)

    def _encode(self, asking: jax.Array, tokens: jax.Array) -> jax.Array:
        width = tokens.shape[-1]
        query, key, value = (
            Dense(width, name=name)(x.reshape(-1, width)).reshape(*x.shape[:2], _HEADS, -1)
            for name, x in (("query", asking), ("key", tokens), ("value", tokens))
        )
        weights = nn.softmax(jnp.einsum("tqhd,tkhd->thqk", query, key) / (width / _HEADS) ** 0.5)
        attended = jnp.einsum("thqk,tkhd->tqhd", drop(weights), value).reshape(-1, width)
        x = asking.reshape(-1, width) + drop(Dense(width, name="attended")(attended))
        x = nn.LayerNorm(1e-5, name="norm0")(x)
        hidden = drop(nn.relu(Dense(256, name="dense0")(x)))
        x = nn.LayerNorm(1e-5, name="norm1")(x + drop(Dense(width, name="dense1")(hidden)))
        return x.reshape(asking.shape)
