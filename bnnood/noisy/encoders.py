"""Judging and training a detector's own Bayesian network on noisy labels."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.networks import Network
from bnnood.nn.sampler import sample_chunks
from bnnood.nn.trained import TrainedNetwork
from bnnood.noisy.bundl import corrected_cross_entropy
from bnnood.noisy.judging import JUDGING_DRAWS, Learner
from bnnood.noisy.two_stage import trusted_examples
from bnnood.runtime.binding import as_pytree
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.tiles import join_rows
from bnnood.training.job import Job
from bnnood.training.objective import Batch, Objective, Predict, with_modes
from bnnood.training.recipe import Recipe, default_recipe


def network_learner(network: Network, inputs: np.ndarray, epochs: int | None) -> Learner:
    recipe = _halved(default_recipe(inputs, epochs))

    def learn(key: jax.Array, data: Batch, validation: Batch, held_out: np.ndarray) -> np.ndarray:
        model = Job(key, network, data, validation, recipe).train().model()
        chunks = sample_chunks(model, fixed_keys(JUDGING_DRAWS), held_out)
        return join_rows(chunk.logits for chunk in chunks)

    return learn


def train_with_bundl(job: Job, trusted: np.ndarray) -> TrainedNetwork:
    """The job's data have a "belief" beside each corrected "target". Only stage two is saved."""
    first_key, second_key = jax.random.split(job.key)
    clean = trusted_examples(job.data, trusted)
    pretraining = job._replace(key=first_key, data=clean, recipe=_halved(job.recipe))
    pretrained = pretraining._replace(checkpoint=None).train()
    return job._replace(key=second_key).train(_bundl, start=pretrained)


def _halved(recipe: Recipe) -> Recipe:
    epochs = math.ceil(recipe.schedule.epochs / 2)
    return recipe._replace(schedule=recipe.schedule._replace(epochs=epochs))


def _bundl(predict: Predict) -> Objective:
    return with_modes("bundl", _bundl_losses, as_pytree(predict))


def _bundl_losses(
    predict: Predict, key: jax.Array, weights: Params, batch: Batch, *, training: bool
) -> jax.Array:
    """The step's own draw of the weights is the one sample."""
    logits = predict(key, weights, batch["input"], training)
    samples = jax.nn.softmax(logits)[None]
    uncertainty = None if training else jnp.zeros(len(logits))
    return corrected_cross_entropy(logits, batch["belief"], samples, uncertainty)
