"""Inputs that are far from their nearest ordinary ones, with every column standardised."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.ood.scoring.shift import narrowed
from bnnood.ood.views.space import Space, fit_space, place
from bnnood.ood.views.view import BANK_SIZE, NEAREST, Context, Finding, OddParts, View
from bnnood.runtime.backend import top_k
from bnnood.runtime.tiles import pad_to_common_size
from bnnood.stats.nearest import closest
from bnnood.stats.precision import Array

_NEIGHBOURS = 5
_NOTABLE_SHARE = 0.25
"""A column is named if it adds this much to the distance, relative to the one that adds most."""


class Bank(NamedTuple):
    space: Space
    vectors: Array
    """The reference as it was encoded, and then rows of zeros."""
    is_real: Array
    """False for those rows."""
    weights: Array
    """For the nearest neighbour, the second nearest, and so on."""


class PlacedBank(NamedTuple):
    bank: Bank
    points: Array
    """Its vectors, in its space."""
    squared_lengths: Array
    """Infinite for the rows of zeros."""


def fit(vectors: np.ndarray, context: Context, whole: Bank | None, is_directions: bool) -> Bank:
    kept = vectors[:BANK_SIZE]
    count = int(np.clip(len(kept) // 4, 1, _NEIGHBOURS)) if whole is None else len(whole.weights)
    count = min(count, len(kept))
    return Bank(
        space=fit_space(vectors, context, is_directions),
        vectors=pad_to_common_size(kept),
        is_real=pad_to_common_size(np.ones(len(kept), bool)),
        weights=np.full(count, 1 / count, np.float32),
    )


@jax.jit
def prepare(bank: Bank) -> PlacedBank:
    points = place(bank.space, bank.vectors)
    return PlacedBank(bank, points, jnp.where(bank.is_real, jnp.sum(points**2, axis=-1), jnp.inf))


def differences(
    placed: PlacedBank, vectors: jax.Array, is_hidden: ArrayLike = False
) -> tuple[jax.Array, jax.Array]:
    """Each input less each of its neighbours, `(inputs, neighbours, width)`, and their rows."""
    bank = placed.bank
    points = jnp.asarray(place(bank.space, vectors))
    ordinary = jnp.asarray(placed.points)
    count = len(bank.weights)
    lengths = jnp.where(is_hidden, jnp.inf, placed.squared_lengths)
    _, nearest = closest(points, ordinary, lengths, max(count, NEAREST))
    used = nearest[:, :count]
    # Equal values must differ by exactly nothing, or rounding would break ties among them.
    is_equal = (vectors[:, None] == jnp.asarray(bank.vectors)[used]) & ~bank.space.is_directions
    return jnp.where(is_equal, 0, points[:, None] - ordinary[used]), nearest[:, :NEAREST]


@jax.jit
def score(placed: PlacedBank, vectors: jax.Array) -> Finding:
    gaps, nearest = differences(placed, vectors)
    distance = jnp.sum(jnp.linalg.norm(gaps, axis=-1) * placed.bank.weights, axis=-1)
    by_column = jnp.mean(gaps, axis=1) ** 2
    largest, columns = top_k(by_column, min(NEAREST, by_column.shape[-1]))
    is_notable = largest > _NOTABLE_SHARE * largest[:, :1]
    return Finding(distance, nearest, jnp.where(is_notable, columns, -1))


def odd_parts(bank: Bank, vectors: np.ndarray, rows: np.ndarray, found: Finding) -> OddParts:
    return OddParts(narrowed(place(bank.space, vectors[rows]))[:, None], found.score[:, None])


DISTANCE = View(
    reason="unlike any ordinary input",
    fit=partial(fit, is_directions=False),
    score=score,
    state_type=Bank,
    odd_parts=odd_parts,
    prepare=prepare,
)
# An unfamiliar input often gives a classifier a short embedding, which is near to everything.
ANGLE = DISTANCE._replace(fit=partial(fit, is_directions=True))
