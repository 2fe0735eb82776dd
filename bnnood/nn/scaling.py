"""The fixed map from raw inputs to what a network sees, estimated on training data."""

from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.networks import FIRST_CONV, Network
from bnnood.nn.sampler import Output
from bnnood.runtime.errors import BnnoodError

_SAMPLE_NUMBERS = 2**23
_WHITENING_RIDGE = 0.01


class Scaling(NamedTuple):
    centre: Any
    """The mean of each channel or column."""
    scale: Any
    """One number, so that channels and columns keep their relative sizes."""
    whitening: Any = None
    """Decorrelates the first convolution's patches, which speeds up short training."""


def fit_scaling(inputs: np.ndarray, patch_size: int | None = None) -> Scaling:
    """With `patch_size`, also whiten image patches of that side."""
    sample = np.asarray(inputs[: max(2, _SAMPLE_NUMBERS // inputs[0].size)], np.float64)
    if not np.ptp(sample, axis=0).any():
        raise BnnoodError("The training inputs are all the same, so there is nothing to learn.")
    centre = sample.mean(axis=tuple(range(sample.ndim - 1)))
    scale = np.sqrt(np.mean(np.square(sample - centre)))
    whitening = _zca((sample - centre) / scale, patch_size) if patch_size else None
    return Scaling(centre.astype(np.float32), np.asarray(scale, np.float32), whitening)


def apply_scaled(
    scaling: Scaling, weights: Params, key: jax.Array, x: jax.Array, *, network: Network
) -> Output:
    """Run a plain network on raw inputs. `key` is for its dropout masks."""
    variables = {"params": whitened_weights(scaling, weights)}
    output: Any = network.apply(variables, scaled_inputs(scaling, x), rngs={"dropout": key})
    return output


def scaled_inputs(scaling: Scaling, x: jax.Array) -> jax.Array:
    return (x - scaling.centre) * (1 / scaling.scale)


def whitened_weights(scaling: Scaling, weights: Params) -> Params:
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
