"""Kendall and Gal (arXiv 1703.04977): MC dropout, with a learned noise scale on each logit.

The network's outputs are the logits' means, followed by the logarithms of their scales.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Output
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys, logit_count
from bnnood.ood.methods.mc_dropout import RATE
from bnnood.runtime.binding import as_pytree
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.uncertainty import log_predictive, predictive_entropy
from bnnood.training.job import Job
from bnnood.training.objective import Batch, Objective, Predict, supervised, with_modes

DRAWS = 20
_MOST_LOG_SCALE = 20.0


class NoisyLogitsState(NamedTuple):
    keys: np.ndarray
    noise: np.ndarray
    """Standard normal, of shape `(draws, samples, classes)`. Every input meets the same."""
    most_log_scale: np.ndarray
    """A cap that keeps the noise finite."""


@jax.jit
def log_probabilities(noise: jax.Array, most_log_scale: ArrayLike, outputs: jax.Array) -> jax.Array:
    """Averaged over standard normal `noise` of shape `(..., samples, classes)`."""
    mean, log_scale = jnp.split(outputs[..., None, :], 2, axis=-1)
    return log_predictive(mean + jnp.exp(jnp.minimum(log_scale, most_log_scale)) * noise)


def classification(predict: Predict) -> Objective:
    return with_modes("kendall-gal", _classification_losses, as_pytree(predict))


def _classification_losses(
    predict: Predict, key: jax.Array, weights: Params, batch: Batch, *, training: bool
) -> jax.Array:
    noise_key, key = jax.random.split(key)
    outputs = predict(key, weights, batch["input"], training)
    noise = jax.random.normal(noise_key, (len(outputs), DRAWS, outputs.shape[-1] // 2))
    by_class = log_probabilities(noise, _MOST_LOG_SCALE, outputs)
    return -by_class[jnp.arange(len(outputs)), batch["target"]]


def regression(predict: Predict) -> Objective:
    """For two outputs: the target's mean, and the logarithm of its variance."""
    return supervised("kendall-gal regression", predict, _regression_loss)


def _regression_loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    mean, log_variance = outputs.T
    return (jnp.exp(-log_variance) * jnp.square(targets - mean) + log_variance) / 2


def train(job: Job) -> TrainedNetwork:
    return job.plain(dropout=RATE, outputs=2 * job.network.outputs).train(classification)


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> NoisyLogitsState:
    dropout_key, noise_key = jax.random.split(key)
    keys = fix_keys(dropout_key, model, draws)
    classes = logit_count(model, DrawKeys(keys), reference) // 2
    noise = np.asarray(jax.random.normal(noise_key, (draws, DRAWS, classes)))
    return NoisyLogitsState(keys, noise, np.asarray(_MOST_LOG_SCALE, np.float32))


def class_logits(state: NoisyLogitsState, draws: Output) -> np.ndarray:
    averaged = partial(log_probabilities, jax.device_put(state.noise), state.most_log_scale)
    return map_tiles(averaged, draws.logits, 32)


def score(state: NoisyLogitsState, draws: Output) -> np.ndarray:
    return map_tiles(predictive_entropy, class_logits(state, draws))


METHOD = Method(fit, score, train, class_logits, state_type=NoisyLogitsState)
