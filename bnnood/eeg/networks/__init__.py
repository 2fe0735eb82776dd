"""The seizure networks. Each is a trunk without dropout, and a head that starts with it.

A trunk takes clips `(clips, seconds, channels, samples or features)`. A head takes one clip's
features, and gives a logit for each second.
"""

from functools import cache, partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.augment import augment, splice
from bnnood.eeg.channels.electrodes import mirrored
from bnnood.eeg.networks import band_power, cnn_blstm, deepsoz, pooled, tgcn
from bnnood.nn.layers import Params, initialise
from bnnood.nn.sampler import Output
from bnnood.noisy.classifier import Classifier

POOLED = "pooled"
NETWORKS = {
    POOLED: pooled,
    "cnn-blstm": cnn_blstm,
    "deepsoz": deepsoz,
    "tgcn": tgcn,
    "band-power": band_power,
}
_INITIAL_WINDOWS = 256


def classifier_for(network: str, channels: tuple[str, ...], localise: bool = False) -> Classifier:
    """With `localise`, DeepSOZ also gives each channel's onset-zone logit, as `features`."""
    return _classifier(network, () if network == POOLED else channels, localise)


@cache  # The same classifier for the same network lets jit reuse its compiled code.
def _classifier(network: str, channels: tuple[str, ...], localise: bool) -> Classifier:
    trunk_module, head_module = _modules(network, channels, localise)
    mirror = None if localise else mirrored(channels)
    change: Any = pooled.augment if network == POOLED else partial(augment, mirror=mirror)

    def trunk(params: Params, key: jax.Array | None, clips: jax.Array) -> Any:
        clips = clips.astype(jnp.float32)
        if key is not None:
            clips = jax.vmap(change)(jax.random.split(key, len(clips)), clips)
        return trunk_module.apply({"params": params["trunk"]}, clips)

    def head(params: Params, key: jax.Array, features: jax.Array) -> Output:
        output: Any = head_module.apply({"params": params["head"]}, features, rngs={"dropout": key})
        return output

    classifier = Classifier(f"{network} on {' '.join(channels)}", head, trunk)
    return classifier if network == POOLED else classifier._replace(mix=splice)


def initial_params(
    key: jax.Array, network: str, channels: tuple[str, ...], clips: np.ndarray
) -> Params:
    """A sample of the training clips' windows sets the normalisation layers."""
    trunk, head = _modules(network, channels, network == "deepsoz")
    windows = clips.reshape(-1, *clips.shape[2:])
    if network == POOLED:  # Padding must not count, so each live channel is a window of its own.
        windows = windows[windows[..., -1] > 0][:, None]
    sample = windows[np.linspace(0, len(windows) - 1, _INITIAL_WINDOWS).astype(int)]
    batch = sample.astype(np.float32)[None]
    trunk_key, head_key = jax.random.split(key)
    params = initialise(trunk_key, trunk, batch)
    features = jax.eval_shape(trunk.apply, {"params": params}, batch[:, :2])
    return {"trunk": params, "head": initialise(head_key, head, jnp.zeros(features.shape[1:]))}


def _modules(network: str, channels: tuple[str, ...], localise: bool) -> tuple[nn.Module, ...]:
    file: Any = NETWORKS[network]
    return file.Trunk(channels), file.Head(localise=True) if localise else file.Head()
