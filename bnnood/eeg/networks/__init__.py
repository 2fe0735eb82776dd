"""The table of seizure networks. Each is a trunk without dropout, and a head that starts with it.

A trunk takes clips `(clips, seconds, channels, samples or features)`. A head takes one clip's
features, and gives a logit for each second.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.channels.electrodes import mirrored
from bnnood.eeg.networks import band_power, cnn_blstm, deepsoz, pooled, tgcn
from bnnood.eeg.networks.inputs import BASELINED_SPECTRA, SPECTRA, WAVEFORMS, NetworkInput
from bnnood.nn.layers import Params, initialise
from bnnood.nn.sampler import Output
from bnnood.noisy.classifier import Classifier


class SeizureNetwork(NamedTuple):
    trunk: Callable[[tuple[str, ...]], nn.Module]
    head: Callable[[], nn.Module]
    learning_rate: float
    input: NetworkInput = WAVEFORMS
    training: Literal["two stages", "refitted marks"] = "two stages"
    zone_head: Callable[[], nn.Module] | None = None
    """The head, giving also each channel's onset-zone logit as its `features`."""


DEFAULT_NETWORK = "pooled-v2"
NETWORKS = {
    "pooled-v2": SeizureNetwork(
        pooled.Trunk, pooled.Head, 5e-3, BASELINED_SPECTRA, "refitted marks"
    ),
    "pooled": SeizureNetwork(pooled.Trunk, pooled.Head, 5e-3, SPECTRA, "refitted marks"),
    "cnn-blstm": SeizureNetwork(cnn_blstm.Trunk, cnn_blstm.Head, 3e-3),
    "deepsoz": SeizureNetwork(
        deepsoz.Trunk, deepsoz.Head, 1e-3, zone_head=partial(deepsoz.Head, localise=True)
    ),
    "tgcn": SeizureNetwork(tgcn.Trunk, tgcn.Head, 5e-4),
    "band-power": SeizureNetwork(band_power.Trunk, band_power.Head, 3e-3),
}
_INITIAL_WINDOWS = 256


def classifier_for(name: str, channels: tuple[str, ...], localise: bool = False) -> Classifier:
    """With `localise`, it has the network's `zone_head`."""
    return _classifier(name, () if NETWORKS[name].input.takes_any_montage else channels, localise)


@cache  # The same classifier for the same network lets jit reuse its compiled code.
def _classifier(name: str, channels: tuple[str, ...], localise: bool) -> Classifier:
    network = NETWORKS[name]
    trunk_module = network.trunk(channels)
    head_module = (network.zone_head if localise and network.zone_head else network.head)()
    mirror = None if localise else mirrored(channels)

    def trunk(params: Params, key: jax.Array | None, clips: jax.Array) -> Any:
        clips = clips.astype(jnp.float32)
        if key is not None:
            keys = jax.random.split(key, len(clips))
            clips = jax.vmap(lambda key, x: network.input.augment(key, x, mirror))(keys, clips)
        return trunk_module.apply({"params": params["trunk"]}, clips)

    def head(params: Params, key: jax.Array, features: jax.Array) -> Output:
        output: Any = head_module.apply({"params": params["head"]}, features, rngs={"dropout": key})
        return output

    return Classifier(f"{name} on {' '.join(channels)}", head, trunk, network.input.mix)


def initial_params(
    key: jax.Array, name: str, channels: tuple[str, ...], clips: np.ndarray
) -> Params:
    """A sample of the training clips' windows sets the normalisation layers."""
    network = NETWORKS[name]
    trunk = network.trunk(channels)
    head = (network.zone_head or network.head)()
    windows = network.input.without_padding(clips.reshape(-1, *clips.shape[2:]))
    sample = windows[np.linspace(0, len(windows) - 1, _INITIAL_WINDOWS).astype(int)]
    batch = sample.astype(np.float32)[None]
    trunk_key, head_key = jax.random.split(key)
    params = initialise(trunk_key, trunk, batch)
    features = jax.eval_shape(trunk.apply, {"params": params}, batch[:, :2])
    return {"trunk": params, "head": initialise(head_key, head, jnp.zeros(features.shape[1:]))}
