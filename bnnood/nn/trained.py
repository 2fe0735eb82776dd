"""A network with its weights and input scaling: what training gives, and what is saved."""

from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.networks import FIRST_CONV, Network
from bnnood.nn.posterior import draw_weights
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.errors import BnnoodError

_SAMPLE_NUMBERS = 2**23
_WHITENING_RIDGE = 0.01
MEMBERS = "members"
"""In `params`, an ensemble's stacked weights."""
LEARNED = "learned"
"""In `params`, what a task trains beside the network."""

_Draw = tuple[Params, jax.Array]
"""Weights, and a key for dropout."""


class Scaling(NamedTuple):
    """The fixed map from raw inputs to what a network sees, estimated on training data."""

    centre: Any
    """The mean of each channel or column."""
    scale: Any
    """One number, so that channels and columns keep their relative sizes."""
    whitening: Any = None
    """Decorrelates the first convolution's patches, which speeds up short training."""


class TrainedNetwork(NamedTuple):
    network: Network
    params: Params
    scaling: Scaling

    def model(self) -> Model:
        """A draw is a Bayesian network's weights, an ensemble's member, or else dropout masks."""
        network = self.network
        params, scaling = jax.device_put((self.params, self.scaling))
        has_dropout = network.dropout > 0
        if MEMBERS in params:
            apply = bind(_apply_draw, scaling, network=network)
            return Model(apply, bind(_member, params[MEMBERS]), takes_batches=not has_dropout)
        if network.variational:
            plain = network.clone(variational=False, dropout=0.0)
            return Model(
                bind(_apply_draw, scaling, network=plain),
                bind(_draw, params),
                stochastic=bool(params),
                takes_batches=True,
            )
        # Weights outside the draw are shared by all draws, and so is the work before dropout.
        apply = bind(apply_scaled, scaling, params, network=network)
        return Model(apply, stochastic=has_dropout, takes_batches=not has_dropout)


def fit_scaling(inputs: np.ndarray, patch_size: int | None = None) -> Scaling:
    """With `patch_size`, also whiten image patches of that side."""
    sample = np.array(inputs[: max(2, _SAMPLE_NUMBERS // inputs[0].size)], np.float64)
    if not np.ptp(sample, axis=0).any():
        raise BnnoodError("The training inputs are all the same, so there is nothing to learn.")
    centre = sample.mean(axis=tuple(range(sample.ndim - 1)))
    sample -= centre
    scale = np.sqrt(np.mean(np.square(sample)))
    whitening = _zca(sample / scale, patch_size) if patch_size else None
    return Scaling(centre.astype(np.float32), np.asarray(scale, np.float32), whitening)


def apply_scaled(
    scaling: Scaling, weights: Params, key: jax.Array, x: jax.Array, *, network: Network
) -> Output:
    """Run a plain network on raw inputs. `key` is for its dropout masks."""
    variables = {"params": _whitened_weights(scaling, weights)}
    scaled = (x - scaling.centre) * (1 / scaling.scale)
    output: Any = network.apply(variables, scaled, rngs={"dropout": key})
    return output


def _whitened_weights(scaling: Scaling, weights: Params) -> Params:
    """Whitening the kernel equals whitening every patch, and costs next to nothing."""
    if scaling.whitening is None:
        return weights
    first = weights[FIRST_CONV]
    kernel = scaling.whitening @ first["kernel"].reshape(len(scaling.whitening), -1)
    return weights | {FIRST_CONV: first | {"kernel": kernel.reshape(first["kernel"].shape)}}


def _zca(images: np.ndarray, size: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(images, (size, size), axis=(1, 2))
    patches = np.moveaxis(windows[:, ::size, ::size], 3, -1).reshape(-1, size**2 * images.shape[-1])
    eigenvalues, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    return (axes / np.sqrt(eigenvalues + _WHITENING_RIDGE) @ axes.T).astype(np.float32)


def _draw(params: Params, key: jax.Array) -> _Draw:
    weight_key, dropout_key = jax.random.split(key)
    return draw_weights(weight_key, params), dropout_key


def _member(members: Params, key: jax.Array) -> _Draw:
    number = jax.random.key_data(key)[-1]
    return jax.tree.map(lambda leaf: leaf[number % len(leaf)], members), key


def _apply_draw(scaling: Scaling, draw: _Draw, x: jax.Array, *, network: Network) -> Output:
    weights, key = draw
    return apply_scaled(scaling, weights, key, x, network=network)
