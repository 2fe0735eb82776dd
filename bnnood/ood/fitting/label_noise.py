"""Fitting a source when some labels are wrong. The calibration split has no part in it."""

import logging
from functools import partial

import jax
import numpy as np

from bnnood.features.network import NetworkSource
from bnnood.features.source import Source, TrainingData
from bnnood.nn.networks import NETWORKS
from bnnood.nn.sampler import sample_chunks
from bnnood.noisy.encoders import network_learner, train_with_bundl
from bnnood.noisy.judging import Judgement, as_points, judge_labels
from bnnood.noisy.probe import judge_features
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.tiles import join_rows
from bnnood.training.job import Job

logger = logging.getLogger("bnnood")

_NETWORK_FOLDS = 3
_EMBEDDING_DRAWS = 4


def fit_on_noisy_labels(
    source: Source, training_data: TrainingData, groups: np.ndarray
) -> tuple[Source, np.ndarray]:
    """The fitted source, and each input's likeliest class, for the classes' statistics.

    That and `groups` cover the training inputs, and then its validation inputs.
    """
    data = join_rows([training_data.training, training_data.validation])
    is_trained_here = isinstance(source, NetworkSource)
    source = source if is_trained_here else source.fit(training_data)
    beliefs = _judge(source, training_data, data["input"], data["target"], groups).beliefs
    likeliest = beliefs.argmax(axis=1).astype(np.int32)
    # A class that lost every member would have no statistics.
    likeliest = np.where(np.isin(data["target"], likeliest), likeliest, data["target"])
    trusted = likeliest == data["target"]
    doubted = f"{np.sum(~trusted):,} of {len(trusted):,}"
    logger.info("Labels: %s are doubted, and count for their likeliest class.", doubted)
    if not is_trained_here:
        return source, likeliest
    size = len(training_data.training["target"])
    corrected = data | {"target": likeliest, "belief": beliefs}
    training = {name: column[:size] for name, column in corrected.items()}
    validation = {name: column[size:] for name, column in corrected.items()}
    # A baseline with a loss of its own keeps it, and learns the corrected labels.
    is_plain = training_data.train is Job.train
    train = partial(train_with_bundl, trusted=trusted[:size]) if is_plain else training_data.train
    fitted = source.fit(
        training_data._replace(training=training, validation=validation, train=train)
    )
    return fitted, likeliest


def _judge(
    source: Source,
    training_data: TrainingData,
    inputs: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
) -> Judgement:
    assert training_data.classes is not None
    classes = len(training_data.classes)
    key = jax.random.fold_in(training_data.key, 1)
    if not isinstance(source, NetworkSource):
        chunks = sample_chunks(source.model, fixed_keys(_EMBEDDING_DRAWS), inputs, "Encoding")
        inputs = join_rows(chunk.embedding.mean(axis=1) for chunk in chunks)
    elif inputs.ndim > 2:
        network = NETWORKS[source.architecture](classes, variational=True)
        learner = network_learner(network, inputs, training_data.epochs)
        points = as_points(inputs)
        return judge_labels(key, learner, inputs, points, targets, groups, classes, _NETWORK_FOLDS)
    return judge_features(key, inputs, targets, groups, classes)
