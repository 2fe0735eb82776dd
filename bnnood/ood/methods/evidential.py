"""Evidential deep learning (arXiv 1806.01768). The outputs are each class's log evidence."""

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Output
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.contract import DrawKeys
from bnnood.ood.methods import confidence
from bnnood.stats import dirichlet
from bnnood.training.job import Job
from bnnood.training.objective import Batch, Objective, Predict, Revision, with_modes

_ANNEALING_EPOCHS = 10


def loss(log_evidence: jax.Array, targets: jax.Array, epoch: jax.Array) -> jax.Array:
    """The expected squared error, plus a growing penalty on evidence for the wrong classes."""
    concentration = 1 + dirichlet.bounded_exp(log_evidence)
    total = concentration.sum(axis=-1, keepdims=True)
    mean = concentration / total
    truth = jax.nn.one_hot(targets, log_evidence.shape[-1])
    error = jnp.sum(jnp.square(truth - mean) + mean * (1 - mean) / (total + 1), axis=-1)
    misleading = dirichlet.kl(truth + (1 - truth) * concentration, jnp.ones_like(truth))
    return error + jnp.minimum(1, epoch / _ANNEALING_EPOCHS) * misleading


def task(predict: Predict) -> Objective:
    counting = Revision("epoch", lambda params, data: data["epoch"] + 1)
    return with_modes("evidential", _losses, predict)._replace(revision=counting)


def _losses(
    predict: Predict, key: jax.Array, weights: Params, batch: Batch, *, training: bool
) -> jax.Array:
    # Validation has no penalty, so that epochs can be compared.
    epoch = batch["epoch"] if training else jnp.zeros(())
    return loss(predict(key, weights, batch["input"], training), batch["target"], epoch)


def train(job: Job) -> TrainedNetwork:
    before_the_first = np.full(len(job.data["target"]), -1, np.float32)
    return job.plain()._replace(data=job.data | {"epoch": before_the_first}).train(task)


def class_logits(state: DrawKeys, draws: Output) -> np.ndarray:
    return np.logaddexp(0, draws.logits)


# The energy is minus the log of the total evidence, so it ranks as the paper's K / a0 does.
METHOD = confidence.ENERGY._replace(train=train, class_logits=class_logits, dirichlet=True)
