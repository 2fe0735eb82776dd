"""A small MLP on each second's band powers: the baseline that a deep network has to beat."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.networks.layers import FrozenBatchNorm, drop, output_layer
from bnnood.nn.layers import Dense
from bnnood.nn.sampler import Output

_EDGES = np.array([1, 4, 8, 13, 20, 31])
"""In Hz, which in a window of one second is also the index of a frequency."""


class Trunk(nn.Module):
    channels: tuple[str, ...]

    @nn.compact
    def __call__(self, clips: jax.Array) -> jax.Array:
        samples, frequencies = clips.shape[-1], np.arange(_EDGES[0], _EDGES[-1])
        phases = 2 * np.pi * np.outer(np.arange(samples), frequencies) / samples
        taper = np.hanning(samples)[:, None] / samples
        power = sum(jnp.square(clips @ (taper * wave(phases))) for wave in (np.cos, np.sin))
        in_band = np.digitize(frequencies, _EDGES[1:])[:, None] == np.arange(len(_EDGES) - 1)
        x = jnp.log(power @ in_band.astype(np.float32) + 1e-4).reshape(*clips.shape[:2], -1)
        return nn.relu(Dense(64, name="dense0")(FrozenBatchNorm(name="norm")(x)))


class Head(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> Output:
        return output_layer(drop(nn.relu(Dense(64, name="dense1")(drop(features)))))
