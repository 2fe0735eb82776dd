"""The seizure networks. Each is a trunk without dropout, and a head that starts with it.

A trunk takes clips `(clips, seconds, channels, samples)`. A head takes one clip's features, and
gives a logit for each second.
"""

from functools import cache
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.augment import augment, splice
from bnnood.eeg.electrodes import mirrored
from bnnood.eeg.networks import band_power, cnn_blstm, deepsoz, tgcn
from bnnood.nn.layers import Params, initialise
from bnnood.nn.sampler import Output
from bnnood.noisy.classifier import Classifier

NETWORKS = {"cnn-blstm": cnn_blstm, "deepsoz": deepsoz, "tgcn": tgcn, "band-power": band_power}
_INITIAL_WINDOWS = 256


@cache  # The same classifier for the same network lets jit reuse its compiled code.
def classifier_for(network: str, channels: tuple[str, ...], localise: bool = False) -> Classifier:
    """With `localise`, DeepSOZ also gives each channel's onset-zone logit, as `features`."""
    trunk_module, head_module = _modules(network, channels, localise)
    mirror = None if localise else mirrored(channels)

    def trunk(params: Params, key: jax.Array | None, clips: jax.Array) -> Any:
        clips = clips.astype(jnp.float32)
        if key is not None:
            keys = jax.random.split(key, len(clips))
            clips = jax.vmap(lambda key, clip: augment(key, clip, mirror))(keys, clips)
        return trunk_module.apply({"params": params["trunk"]}, clips)

    def head(params: Params, key: jax.Array, features: jax.Array) -> Output:
        output: Any = head_module.apply({"params": params["head"]}, features, rngs={"dropout": key})
        return output

    return Classifier(f"{network} on {' '.join(channels)}", head, trunk, splice)


def initial_params(
    key: jax.Array, network: str, channels: tuple[str, ...], clips: np.ndarray
) -> Params:
    """A sample of the training clips' windows sets the normalisation layers."""
    trunk, head = _modules(network, channels, network == "deepsoz")
    windows = clips.reshape(-1, *clips.shape[2:])
    sample = windows[np.linspace(0, len(windows) - 1, _INITIAL_WINDOWS).astype(int)]
    batch = sample.astype(np.float32)[None]
    trunk_key, head_key = jax.random.split(key)
    params = initialise(trunk_key, trunk, batch)
    features = jax.eval_shape(trunk.apply, {"params": params}, batch[:, :2])
    return {"trunk": params, "head": initialise(head_key, head, jnp.zeros(features.shape[1:]))}


def _modules(network: str, channels: tuple[str, ...], localise: bool) -> tuple[nn.Module, ...]:
    file: Any = NETWORKS[network]
    return file.Trunk(channels), file.Head(localise=True) if localise else file.Head()
