"""The small dropout network that judges labels on frozen features."""

import math

import flax.linen as nn
import jax
import numpy as np

from bnnood.nn.layers import Dense, Params, initialise
from bnnood.nn.sampler import Output
from bnnood.noisy.classifier import Classifier
from bnnood.noisy.judging import Judgement, judge_labels, learner_of
from bnnood.runtime.tiles import power_of_two_below
from bnnood.training.schedule import Schedule

FOLDS = 5
_WIDTH = 256
_DROPOUT = 0.3
_REDUNDANT_WIDTH = 128
"""From this many columns on, any one of them can be dropped too."""
_MOST_STEPS = 1500


class Probe(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        dropout = nn.Dropout(_DROPOUT, deterministic=False)
        x = dropout(x) if x.shape[-1] >= _REDUNDANT_WIDTH else x
        hidden = nn.relu(Dense(_WIDTH, name="hidden")(x))
        return Dense(self.classes, name="head")(dropout(hidden))


def judge_features(
    key: jax.Array, features: np.ndarray, targets: np.ndarray, groups: np.ndarray, classes: int
) -> Judgement:
    """`judge_labels` with this network. Distances between `features` must mean something."""
    points = features - features.mean(axis=0, dtype=np.float64).astype(np.float32)
    points /= np.sqrt(np.mean(np.square(points), dtype=np.float64)) or 1
    init_key, judge_key = jax.random.split(key)
    params = initialise(init_key, Probe(max(classes, 1)), points[:1])
    batch_size = int(np.clip(power_of_two_below(len(points) // 16), 16, 512))
    epochs = int(np.clip(_MOST_STEPS * batch_size / len(points), 5, 30))
    schedule = Schedule(epochs, batch_size, math.ceil(batch_size / 2), learning_rate=2e-3)
    learner = learner_of(_CLASSIFIER, params, schedule)
    return judge_labels(judge_key, learner, points, points, targets, groups, classes, FOLDS)


def _head(params: Params, key: jax.Array, x: jax.Array) -> Output:
    probe = Probe(len(params["head"]["bias"]))
    return Output(None, probe.apply({"params": params}, x, rngs={"dropout": key}))


_CLASSIFIER = Classifier("probe", _head)
