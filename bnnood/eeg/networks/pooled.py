"""The default: one small network for every channel, pooled over whichever channels there are.

It takes spectral features. A second's logit depends on the `_SPAN + 1` seconds on either side,
and on nothing else: not on its place in the clip, nor on the channels' order.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.networks.layers import DROPOUT, FrozenBatchNorm, output_layer
from bnnood.nn.layers import Dense
from bnnood.nn.sampler import Output

_WIDTH = 24
_SPAN = 10


class Trunk(nn.Module):
    channels: tuple[str, ...]
    """Unused, since it takes any."""

    @nn.compact
    def __call__(self, clips: jax.Array) -> jax.Array:
        features, is_live = clips[..., :-1], clips[..., -1:]
        first = nn.Sequential([FrozenBatchNorm(name="norm"), Dense(_WIDTH, name="dense0")])
        x = nn.relu(first(features) if self.is_initializing() else _folded(first, features))
        x = nn.relu(Dense(_WIDTH, name="dense1")(_with_neighbours(x, is_live))) * is_live
        mean = x.sum(axis=2) / jnp.maximum(is_live.sum(axis=2), 1)
        pooled = jnp.concatenate([mean, x.max(axis=2)], axis=-1)
        spans = ((-_SPAN // 2, _SPAN // 2), (-_SPAN, 0), (0, _SPAN))
        around = [_averaged(pooled, is_live.max(axis=2), *span) for span in spans]
        return jnp.concatenate([pooled, *around], axis=-1)


class Head(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> Output:
        # One mask serves all seconds, so that a draw does not depend on where a clip starts.
        drop = nn.Dropout(DROPOUT, broadcast_dims=(0,), deterministic=False)
        return output_layer(drop(nn.relu(Dense(32, name="dense2")(drop(features)))))


def _folded(affine: Callable[[jax.Array], jax.Array], x: jax.Array) -> jax.Array:
    """`affine(x)` as one product. Its gradient then needs no pass back over all the channels."""
    images = affine(jnp.eye(x.shape[-1] + 1, x.shape[-1]))
    return x @ (images[:-1] - images[-1]) + images[-1].reshape(1, 1, 1, -1)


def _with_neighbours(x: jax.Array, is_live: jax.Array) -> jax.Array:
    """The mean of each second and the two beside it. Slices are faster here than a product."""

    def added(y: jax.Array) -> jax.Array:
        padded = jnp.pad(y, ((0, 0), (1, 1), (0, 0), (0, 0)))
        return padded[:, :-2] + y + padded[:, 2:]

    return added(x * is_live) * (1 / jnp.maximum(added(is_live), 1))


def _averaged(x: jax.Array, is_live: jax.Array, first: int, last: int) -> jax.Array:
    """Over the live seconds from `first` to `last`, counted from each. Seconds are axis 1."""
    seconds = np.arange(x.shape[1])
    gaps = seconds - seconds[:, None]
    window = ((gaps >= first) & (gaps <= last)).astype(np.float32)
    total, count = (jnp.einsum("st,bt...->bs...", window, y) for y in (x * is_live, is_live))
    return total / jnp.maximum(count, 1)
