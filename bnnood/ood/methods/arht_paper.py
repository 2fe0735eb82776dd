"""Algorithm 1 of the supplement to Chan et al. (arXiv 2310.16587), as it is written.

Sample 1 is `s` draws of every training embedding, and sample 2 is `n2` draws of the input's.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.ood.contract import Method, Reference, fix_keys
from bnnood.runtime import backend, devices
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.moments import Moments, accumulate, moments_of
from bnnood.stats.one_observation import Whitened, fit_whitened, whitened_statistic
from bnnood.stats.tridiagonal import tridiagonal_statistic

RIDGE_STEPS = np.array([1.0, 5.0, 10.0])
_BLOCK = 256
"""Training inputs that share their draws. Fresh ones for each block let the noise average out."""


class PaperState(NamedTuple):
    keys: np.ndarray
    """The n2 draws."""
    ridges: np.ndarray
    """The candidates."""
    reference: Moments | None = None
    """Of sample 1, if n2 is above 1."""
    whitened: Whitened | None = None
    """Otherwise an input adds no scatter, and this one factorisation serves them all."""


def fit(
    key: jax.Array,
    model: Model,
    reference: Reference,
    s: int = 5,
    n2: int = 300,
    ridge: float = 0.01,
) -> PaperState:
    reference_key, input_key = jax.random.split(key)
    if not _embedding_varies(key, model, reference.inputs):
        s = n2 = 1
    moments = _reference_moments(reference_key, model, reference.inputs, s)
    keys = fix_keys(input_key, model, n2)
    ridges = ridge * RIDGE_STEPS
    if len(keys) > 1:
        return PaperState(keys, ridges, reference=moments)
    count, mean, scatter = map(np.asarray, moments)
    return PaperState(keys, ridges, whitened=fit_whitened(count[None], mean[None], scatter, ridges))


def score(state: PaperState, draws: Output) -> np.ndarray:
    if state.whitened is not None:
        return map_tiles(partial(whitened_statistic, state.whitened), draws.embedding[:, 0])
    tile = backend.matrices_per_tile(draws.embedding.shape[-1])
    rounds = devices.deal(draws.embedding, tile)
    results = [score_on_devices(state, Output(tiles)) for tiles in rounds]
    return devices.collect(results, len(draws.embedding))


def score_on_devices(state: PaperState, draws: Output) -> jax.Array:
    with jax.enable_x64(True), backend.lapack_per_device():
        shared = devices.replicate((state.reference, state.ridges))
        statistics = devices.on_local_devices(_statistics)(shared, draws.embedding)
        return statistics.block_until_ready()  # LAPACK's threads are limited only in here.


def place(state: PaperState) -> PaperState:
    if state.whitened is not None:
        return state._replace(whitened=jax.device_put(state.whitened))
    with jax.enable_x64(True):
        return state._replace(reference=devices.replicate(state.reference))


def asymptotic_p_value(scores: np.ndarray) -> np.ndarray:
    """The paper's N(0, 1) tail. It is NOT valid for one input, whose draws centre on itself."""
    return np.vectorize(math.erfc, otypes=[float])(scores / math.sqrt(2)) / 2


def _embedding_varies(key: jax.Array, model: Model, inputs: np.ndarray) -> bool:
    """It does not with frozen features under a random head, for one."""
    draws = next(sample_chunks(model, jax.random.split(key, 4), inputs[:8]))
    return bool(np.ptp(draws.embedding, axis=1).any())


def _reference_moments(key: jax.Array, model: Model, inputs: np.ndarray, s: int) -> Moments:
    total = None
    with progress_bar("Reference moments", len(inputs)) as bar:
        for start in range(0, len(inputs), _BLOCK):
            keys = jax.random.split(jax.random.fold_in(key, start), s)
            for draws in sample_chunks(model, keys, inputs[start : start + _BLOCK]):
                total = accumulate(total, draws.embedding.reshape(-1, draws.embedding.shape[-1]))
                bar.update(len(draws.embedding))
    if total is None or not np.trace(total.scatter) > 0:
        raise BnnoodError("Every training input has the same embedding. Train for longer.")
    return total


def _statistics(shared: tuple[Moments, jax.Array], embeddings: jax.Array) -> jax.Array:
    reference, ridges = shared

    def statistic(draws: jax.Array) -> jax.Array:
        return tridiagonal_statistic(reference, moments_of(draws.astype(jnp.float64)), ridges)

    at_once = min(len(embeddings), backend.matrices_per_tile(embeddings.shape[-1]))
    return jax.lax.map(statistic, embeddings, batch_size=at_once)


METHOD = Method(fit, score, state_type=PaperState, place=place, score_on_devices=score_on_devices)
