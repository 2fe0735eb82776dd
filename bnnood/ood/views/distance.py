"""Inputs that are far from their nearest ordinary ones, with every column standardised."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bnnood.ood.sample import narrowed
from bnnood.ood.views.space import Space, fit_space, place
from bnnood.ood.views.view import BANK_SIZE, NEAREST, Context, Finding, OddParts, View
from bnnood.runtime.rowwise import library_of
from bnnood.runtime.tiles import pad_to_common_size
from bnnood.stats.nearest import closest, largest
from bnnood.stats.precision import Array, squared_length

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


class Differences(NamedTuple):
    """Between each input and its neighbours."""

    nearest: Array
    """Their rows in the bank."""
    distances: Array
    mean: Array
    """`(inputs, width)`: the input, less the mean of its neighbours."""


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


def prepare(bank: Bank) -> PlacedBank:
    with np.errstate(over="ignore"):
        points = place(bank.space, bank.vectors)
        lengths = np.where(bank.is_real, squared_length(points), np.inf)
    return PlacedBank(bank, points, lengths)


def differences(
    prepared: PlacedBank, vectors: Array, is_hidden: Array | None = None
) -> Differences:
    bank, ordinary, lengths = prepared
    library = library_of(ordinary)
    points = place(bank.space, vectors)
    count = len(bank.weights)
    if is_hidden is not None:
        lengths = library.where(is_hidden, np.inf, lengths)
    _, nearest = closest(points, ordinary, lengths, max(count, NEAREST))
    used = nearest[:, :count]
    gaps = points[:, None] - ordinary[used]
    if library is not np:
        # XLA rounds otherwise than NumPy did for the bank, which would break ties among equal rows.
        is_equal = (vectors[:, None] == bank.vectors[used]) & ~bank.space.is_directions
        gaps = library.where(is_equal, 0, gaps)
    distances = library.sqrt(squared_length(gaps))
    return Differences(nearest[:, :NEAREST], distances, gaps.mean(axis=1))


def score(prepared: PlacedBank, measured: Differences) -> Finding:
    distance = (measured.distances * prepared.bank.weights).sum(axis=-1)
    most, columns = largest(measured.mean**2, min(NEAREST, measured.mean.shape[-1]))
    is_notable = most > _NOTABLE_SHARE * most[:, :1]
    return Finding(distance, measured.nearest, library_of(most).where(is_notable, columns, -1))


def odd_parts(bank: Bank, vectors: np.ndarray, rows: np.ndarray, found: Finding) -> OddParts:
    return OddParts(narrowed(place(bank.space, vectors[rows]))[:, None], found.score[:, None])


DISTANCE = View(
    reason="unlike any ordinary input",
    fit=partial(fit, is_directions=False),
    measure=differences,
    basis="neighbours by distance",
    score=score,
    state_type=Bank,
    odd_parts=odd_parts,
    prepare=prepare,
)
# An unfamiliar input often gives a classifier a short embedding, which is near to everything.
ANGLE = DISTANCE._replace(fit=partial(fit, is_directions=True), basis=None)
