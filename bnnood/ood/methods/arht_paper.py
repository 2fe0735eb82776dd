"""Algorithm 1 of the supplement to Chan et al. (arXiv 2310.16587), as it is written.

Sample 1 is `s` draws of every training embedding, and sample 2 is `n2` draws of the input's. The
statistic is untouched; `tailor` makes the network one on which it points the right way.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.features.columns import EMBEDDING_WIDTH
from bnnood.nn.networks import MLP, Linear
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.ood.contract import Method, Reference, fix_keys
from bnnood.runtime import backend, devices
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.moments import Moments, accumulate, moments_of
from bnnood.stats.one_observation import Whitened, fit_whitened, whitened_statistic
from bnnood.stats.tridiagonal import tridiagonal_statistic
from bnnood.training.augment import Augmentation
from bnnood.training.job import Job

RIDGE_STEPS = np.array([1.0, 5.0, 10.0])
IMAGE_CHANGES: dict[str, Any] = {
    "activation": "elu",
    "grey": True,
    "standardised": True,
    "dropout": 0.2,
}
_PROBED = 8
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


def tailor(job: Job) -> Job:
    """Under ReLU, an unfamiliar input excites little, so its embedding lies near the mean.

    An ELU lets it stray below zero too. Standardising leaves every image the same strength.
    """
    if isinstance(job.network, Linear):
        return job
    network = job.network.clone(activation="elu", rho0=-6.0)
    if isinstance(network, MLP):
        return job._replace(network=network)
    network = network.clone(**IMAGE_CHANGES)
    flip = job.recipe.augmentation is not None and job.recipe.augmentation.flip
    augmentation = Augmentation(shift=4 / 32, jitter=0.2, flip=flip)
    recipe = job.recipe._replace(augmentation=augmentation, whiten=False)
    return job._replace(network=network, recipe=recipe)


def fit(
    key: jax.Array,
    model: Model,
    reference: Reference,
    s: int = 5,
    n2: int = 300,
    ridge: float = 0.01,
) -> PaperState:
    reference_key, input_key = jax.random.split(key)
    probed = reference.inputs[:_PROBED]
    embeddings = next(sample_chunks(model, jax.random.split(key, 4), probed)).embedding
    if _is_rectified(embeddings, probed):
        warn(
            "This embedding is never negative, as after a ReLU. Unfamiliar inputs then tend to lie "
            "near its mean, so expect arht-paper to miss them, or even to rank them below ordinary "
            "ones. Its false alarms stay at their level. Use the default method on this model."
        )
    if not np.ptp(embeddings, axis=1).any():  # As with frozen features under a random head.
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


def _is_rectified(embeddings: np.ndarray, inputs: np.ndarray) -> bool:
    """A table's few columns, which pass through as they are, may be positive for other reasons."""
    is_table = embeddings.shape[2:] == inputs.shape[1:] and inputs.shape[1] < EMBEDDING_WIDTH
    return not is_table and bool(embeddings.min() >= 0)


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


METHOD = Method(
    fit,
    score,
    state_type=PaperState,
    place=place,
    score_on_devices=score_on_devices,
    tailor=tailor,
    image_network="lenet",
    image_steps=1800,  # Longer training classifies better, but ranks outliers worse.
)
