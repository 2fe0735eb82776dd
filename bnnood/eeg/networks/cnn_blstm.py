"""CNN-BLSTM: convolutions within each second, and two bidirectional LSTMs across seconds."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.eeg.networks.layers import BiLSTM, FrozenBatchNorm, drop, output_layer
from bnnood.nn.sampler import Output
from bnnood.runtime.backend import materialise


class NarrowConv(nn.Module):
    """A kernel of 3 over `(features, samples, windows)`: too few features to be the last axis."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (3, len(x), self.features)
        kernel = self.param("kernel", nn.initializers.lecun_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        product = kernel.swapaxes(1, 2).reshape(-1, len(x)) @ x.reshape(len(x), -1)
        before, now, after = product.reshape(3, self.features, *x.shape[1:])
        shifted = [
            jax.lax.pad(tap, 0.0, ((0, 0, 0), (shift, -shift, 0), (0, 0, 0)))
            for tap, shift in ((before, 1), (after, -1))
        ]
        return shifted[0] + now + shifted[1] + bias[:, None, None]


class Trunk(nn.Module):
    channels: tuple[str, ...]

    @nn.compact
    def __call__(self, clips: jax.Array) -> jax.Array:
        x = materialise(clips).reshape(-1, *clips.shape[2:]).transpose(1, 2, 0)
        for block, width in enumerate((5, 10, 20, 40)):
            for name in (f"{block}a", f"{block}b"):
                x = nn.leaky_relu(NarrowConv(width, name=f"conv{name}")(x))
                x = FrozenBatchNorm(axis=0, name=f"norm{name}")(x)
            pairs = x[:, : x.shape[1] // 2 * 2].reshape(width, -1, 2, x.shape[2])
            x = jnp.maximum(pairs[:, :, 0], pairs[:, :, 1])
        x = x.mean(axis=1).T.reshape(*clips.shape[:2], -1)
        return BiLSTM(20, name="lstm1")(BiLSTM(20, name="lstm0")(x))


class Head(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> Output:
        return output_layer(drop(features))
