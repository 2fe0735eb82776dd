"""A prior network (arXiv 1802.10501), trained by the reverse KL of arXiv 1905.13472.

The outputs are the logarithms of a Dirichlet's concentrations: sharp for ordinary inputs, and flat
for auxiliary outliers. Those are made from the training data, so no test outlier is ever seen.
"""

import math

import jax
import jax.numpy as jnp

from bnnood.nn.layers import Params
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.methods import confidence
from bnnood.stats import dirichlet
from bnnood.training.job import Job
from bnnood.training.objective import Batch, Objective, Predict, with_modes

PRECISION = 100.0
_OUTLIER_WEIGHT = 10.0
_OUTLIER_SPREAD = 2.0


def auxiliary_outliers(key: jax.Array, inputs: jax.Array, count: int) -> jax.Array:
    """Draws from a Gaussian with the batch's mean, and a wider form of its covariance."""
    values = inputs.astype(jnp.float32)
    mean = values.mean(axis=0)
    mixing = jax.random.normal(key, (count, len(values))) / len(values) ** 0.5
    outliers = mean + _OUTLIER_SPREAD * jnp.tensordot(mixing, values - mean, 1)
    is_image = inputs.ndim == 4
    return outliers.clip(0, 255) if is_image else outliers


def task(predict: Predict) -> Objective:
    return with_modes("prior-network", _losses, predict)


def _losses(
    predict: Predict, key: jax.Array, weights: Params, batch: Batch, *, training: bool
) -> jax.Array:
    outlier_key, key = jax.random.split(key)
    count = len(batch["input"])
    auxiliary = auxiliary_outliers(outlier_key, batch["input"], math.ceil(count / 4))
    both = jnp.concatenate([batch["input"], auxiliary])
    concentration = dirichlet.bounded_exp(predict(key, weights, both, training))
    ordinary, outliers = jnp.split(concentration, [count])
    sharp = 1 + PRECISION * jax.nn.one_hot(batch["target"], ordinary.shape[-1])
    flatness = dirichlet.kl(outliers, jnp.ones_like(outliers)).mean()
    return (dirichlet.kl(ordinary, sharp) + _OUTLIER_WEIGHT * flatness) / PRECISION


def train(job: Job) -> TrainedNetwork:
    return job.plain().train(task)


@jax.jit
def _differential_entropy(logits: jax.Array) -> jax.Array:
    return dirichlet.differential_entropy(dirichlet.bounded_exp(logits[:, 0]))


METHOD = confidence.method_for(_differential_entropy)._replace(train=train, dirichlet=True)
