"""Inputs that are far from every ordinary one, even if they lie inside a class's outline."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.ood.views.view import NEAREST, Finding, Share, View, unit_length
from bnnood.runtime.backend import top_k
from bnnood.stats.precision import exact_matmul

BANK_SIZE = 5000


class Neighbours(NamedTuple):
    bank: np.ndarray
    """Reference vectors of unit length."""
    weights: np.ndarray
    """For the nearest of them, the second nearest, and so on."""


def fit(vectors: np.ndarray, classes: np.ndarray, whole: None = None) -> Neighbours:
    bank = vectors[:BANK_SIZE]
    class_size = len(bank) // len(np.unique(classes))
    count = int(np.clip(class_size // 25, 1, 10))
    return Neighbours(bank, np.full(count, 1 / count, np.float32))


@jax.jit
def cosine_distance(state: Neighbours, vectors: jax.Array) -> Finding:
    count = len(state.weights)
    similarity = exact_matmul(vectors, state.bank.T)
    highest, nearest = top_k(similarity, max(count, NEAREST))
    distance = jnp.sum((1 - highest[:, :count]) * state.weights, axis=-1)
    return Finding(distance, nearest[:, :NEAREST])


NEIGHBOURS = View(
    reason="unlike any ordinary input",
    vectors=lambda mean: unit_length(mean.embedding),
    share=lambda setting: Share(1.0 if setting.feature_kind == "network" else 0.0),
    fit=fit,
    score=cosine_distance,
    state_type=Neighbours,
)
