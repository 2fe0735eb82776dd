"""Inputs that are far from every ordinary one, even if they lie inside a class's outline."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.ood.views.view import View, unit_length
from bnnood.stats.precision import exact_matmul

BANK_SIZE = 5000


class Neighbours(NamedTuple):
    bank: np.ndarray
    """Reference vectors of unit length."""
    weights: np.ndarray
    """For the nearest of them, the second nearest, and so on."""


def fit(vectors: np.ndarray, classes: np.ndarray) -> Neighbours:
    bank = vectors[:BANK_SIZE]
    class_size = len(bank) // len(np.unique(classes))
    count = int(np.clip(class_size // 25, 1, 10))
    return Neighbours(bank, np.full(count, 1 / count, np.float32))


@jax.jit
def cosine_distance(state: Neighbours, vectors: jax.Array) -> jax.Array:
    similarity, _ = jax.lax.top_k(exact_matmul(vectors, state.bank.T), len(state.weights))
    return jnp.sum((1 - similarity) * state.weights, axis=-1)


NEIGHBOURS = View(
    vectors=lambda mean: unit_length(mean.embedding),
    weight=lambda mean: 1.0,
    fit=fit,
    score=cosine_distance,
    state_type=Neighbours,
)
