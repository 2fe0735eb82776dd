"""TGCN: convolutions across seconds, shared by the channels and pooled over their neighbours."""

from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.eeg.channels.electrodes import graph_neighbours
from bnnood.eeg.networks.layers import FrozenBatchNorm, drop, output_layer
from bnnood.nn.layers import Dense
from bnnood.nn.sampler import Output


class Trunk(nn.Module):
    channels: tuple[str, ...]

    @nn.compact
    def __call__(self, clips: jax.Array) -> jax.Array:
        neighbours = graph_neighbours(self.channels)
        x = jnp.moveaxis(clips, 2, 0)
        for layer, width in enumerate((32, 32, 64, 64, 128, 128, 256, 256)):
            padded = jnp.pad(x, ((0, 0), (0, 0), (1, 1), (0, 0)))
            taps = jnp.concatenate([padded[:, :, :-2], x, padded[:, :, 2:]], axis=-1)
            x = FrozenBatchNorm(name=f"norm{layer}")(_dense(taps, width, f"conv{layer}"))
            rows = jnp.unstack(x)
            pooled = jnp.stack(
                [reduce(jnp.maximum, [rows[i] for i in near]) for near in neighbours]
            )
            x = nn.leaky_relu(jnp.concatenate([x, pooled], axis=-1))
            x = nn.leaky_relu(_dense(x, width, f"mix{layer}"))
        return _dense(x.mean(axis=0), 512, "dense0")


class Head(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> Output:
        return output_layer(drop(Dense(512, name="dense1")(drop(features))))


def _dense(x: jax.Array, width: int, name: str) -> jax.Array:
    # With two plain matrices, the kernel's gradient needs no transposed copy.
    return Dense(width, name=name)(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], width)
