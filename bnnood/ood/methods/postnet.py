"""The posterior network (arXiv 2006.09239): evidence is a class's size times its latent density.

The outputs are the latent point, before it is normalised. Evidence is kept as its logarithm, which
still orders inputs far from every class. Each class's density is a radial flow (arXiv 1505.05770),
which maps a point to a standard normal one.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma
from jax.typing import ArrayLike

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Output
from bnnood.nn.trained import LEARNED, TrainedNetwork
from bnnood.ood.averaging import reference_outputs
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys
from bnnood.runtime.tiles import map_tiles
from bnnood.stats import dirichlet
from bnnood.stats.precision import Array
from bnnood.stats.uncertainty import free_energy
from bnnood.training.job import Job
from bnnood.training.objective import Batch, Objective, Predict, with_modes

LATENT_WIDTH = 6
LAYERS = 6
_ENTROPY_WEIGHT = 1e-5
_LEAST_BATCH = 32
"""For the batch norm, which takes its statistics from one micro-batch."""
_EPSILON = 1e-5
_GAIN = 5.0
"""A flow's parameters are stored divided by this, so that Adam moves them far in a short run."""


class PostnetState(NamedTuple):
    keys: np.ndarray | None
    flows: dict
    """A density for each class, stacked."""
    counts: Array
    """Each class's number of training inputs."""
    mean: Array
    """With `variance` and `epsilon`, the batch norm of the latent point."""
    variance: Array
    epsilon: ArrayLike


def initial_flows(key: jax.Array, count: int, layers: int, width: int) -> Params:
    """`count` flows, stacked. Each starts near the identity."""
    shapes = {"centre": (count, layers, width), "reach": (count, layers), "pull": (count, layers)}
    return {
        name: jax.random.uniform(part, shape, minval=-1, maxval=1) / (_GAIN * width**0.5)
        for part, (name, shape) in zip(jax.random.split(key, 3), shapes.items(), strict=True)
    }


def log_density(flow: Params, points: jax.Array) -> jax.Array:
    """Of points `(..., width)` under one flow."""
    width = points.shape[-1]

    def layer(z: jax.Array, stored: Params) -> tuple[jax.Array, jax.Array]:
        offset = z - _GAIN * stored["centre"]
        reach = jax.nn.softplus(_GAIN * stored["reach"])
        pull = jax.nn.softplus(_GAIN * stored["pull"]) - reach  # Above -reach it is invertible.
        decay = 1 / (reach + jnp.sqrt(jnp.sum(offset**2, axis=-1) + 1e-12))
        log_volume = (width - 1) * jnp.log1p(pull * decay) + jnp.log1p(reach * pull * decay**2)
        return z + (pull * decay)[..., None] * offset, log_volume

    normal, log_volumes = jax.lax.scan(layer, points, flow)
    return jax.scipy.stats.norm.logpdf(normal).sum(axis=-1) + log_volumes.sum(axis=0)


@jax.jit
def log_evidence(state: PostnetState, latent: jax.Array) -> jax.Array:
    """`log(N_c q_c(z))`, with the classes on a new last axis."""
    points = (latent - state.mean) * jax.lax.rsqrt(state.variance + state.epsilon)
    density = jax.vmap(log_density, (0, None), -1)(state.flows, points)
    return jnp.log(state.counts) + density


def task(counts: np.ndarray, predict: Predict) -> Objective:
    return with_modes("postnet", _losses, counts, predict)


def _losses(
    counts: jax.Array,
    predict: Predict,
    key: jax.Array,
    weights: Params,
    batch: Batch,
    *,
    training: bool,
) -> jax.Array:
    latent = predict(key, weights, batch["input"], training)
    state = PostnetState(
        None, weights[LEARNED], counts, latent.mean(axis=0), latent.var(axis=0), _EPSILON
    )
    concentration = 1 + dirichlet.bounded_exp(log_evidence(state, latent))
    own = concentration[jnp.arange(len(latent)), batch["target"]]
    entropy = dirichlet.differential_entropy(concentration)
    return digamma(concentration.sum(axis=-1)) - digamma(own) - _ENTROPY_WEIGHT * entropy


def train(job: Job) -> TrainedNetwork:
    classes = job.network.outputs
    schedule = job.recipe.schedule
    schedule = schedule._replace(
        batch_size=max(schedule.batch_size, _LEAST_BATCH),
        micro_batch_size=max(schedule.micro_batch_size, _LEAST_BATCH),
    )
    job = job.plain(outputs=LATENT_WIDTH)._replace(recipe=job.recipe._replace(schedule=schedule))
    learned = initial_flows(jax.random.fold_in(job.key, 1), classes, LAYERS, LATENT_WIDTH)
    return job.train(partial(task, _counts(job.data["target"], classes)), learned)


def fit(key: jax.Array, model: Model, reference: Reference) -> PostnetState:
    assert reference.learned is not None
    assert reference.labels is not None
    keys = fix_keys(key, model, 1)
    outputs, _ = reference_outputs(model, DrawKeys(keys), reference)
    latent = outputs.logits[:, 0]
    counts = _counts(reference.labels, len(reference.learned["centre"]))
    epsilon = np.float32(_EPSILON)
    return PostnetState(
        keys, reference.learned, counts, latent.mean(axis=0), latent.var(axis=0), epsilon
    )


def class_logits(state: PostnetState, draws: Output) -> np.ndarray:
    return np.logaddexp(0, _evidence(state, draws))


def score(state: PostnetState, draws: Output) -> np.ndarray:
    return map_tiles(free_energy, _evidence(state, draws))


def _evidence(state: PostnetState, draws: Output) -> np.ndarray:
    return map_tiles(partial(log_evidence, jax.device_put(state)), draws.logits)


def _counts(labels: np.ndarray, classes: int) -> np.ndarray:
    # A rare class may have no example in the training split.
    return np.bincount(labels, minlength=classes).clip(min=1).astype(np.float32)


METHOD = Method(fit, score, train, class_logits, dirichlet=True, state_type=PostnetState)
