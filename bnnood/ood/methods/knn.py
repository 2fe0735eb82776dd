"""Distance to the k-th nearest training embedding, at unit length (arXiv 2204.06507)."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, reference_outputs
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys
from bnnood.ood.views.network import Neighbours, cosine_distance
from bnnood.ood.views.view import unit_length
from bnnood.runtime.tiles import map_tiles


class KnnState(NamedTuple):
    keys: np.ndarray
    neighbours: Neighbours
    """With all the weight on the k-th."""


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> KnnState:
    keys = fix_keys(key, model, draws)
    mean, _ = reference_outputs(model, DrawKeys(keys), reference)
    bank = unit_length(mean.embedding)
    k = max(1, len(bank) // 1000)  # The paper takes 50 of CIFAR-10's 50,000.
    only_the_last = np.eye(k, dtype=np.float32)[-1]
    return KnnState(keys, Neighbours(bank, only_the_last))


def score(state: KnnState, draws: Output) -> np.ndarray:
    vectors = unit_length(average(draws).embedding)
    found = map_tiles(partial(cosine_distance, state.neighbours), vectors)
    return np.sqrt(2 * np.maximum(found.score, 0))


METHOD = Method(fit, score, state_type=KnnState, place=jax.device_put)
