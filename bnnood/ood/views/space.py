"""The space in which frozen features are compared.

Each view fits it anew for each fold. With few rows, one that helped to set the scales would look
more ordinary than a new one.
"""

from typing import Any, NamedTuple

import numpy as np

from bnnood.ood.views.view import Context
from bnnood.runtime.rowwise import library_of
from bnnood.stats.precision import Array, squared_length

_LEAST_JUMP = 10.0


class Space(NamedTuple):
    offset: Array
    """Subtracted first. In a space of directions it is zero, except in constant columns."""
    gain: Array
    """Each column's weight over its standard deviation, or 0 if it is constant."""
    jump: Array
    """What any change in a constant column becomes. It is 0 in the other columns."""
    is_directions: Array
    """Whether points are then brought to unit length."""
    centre: Array
    """Subtracted last, so that float32 loses little."""


def fit_space(vectors: np.ndarray, context: Context, is_directions: bool) -> Space:
    is_constant = np.ptp(vectors, axis=0) == 0
    is_tame = True if context.is_wild is None else ~context.is_wild
    spread = vectors.std(axis=0, dtype=np.float64, where=is_tame)
    gain = np.divide(context.column_weights, spread, np.zeros_like(spread), where=spread > 0)
    gain[is_constant] = 0
    offset = 0 if is_directions else vectors.mean(axis=0, dtype=np.float64, where=is_tame)
    # Where many columns changed just once, as units that rarely fire do, one more is no news.
    changed_once = np.sum(np.count_nonzero(vectors, axis=0) == 1) if is_constant.any() else 0
    jump = max(vectors.shape[1] ** 0.5, _LEAST_JUMP) / (1 + changed_once) ** 0.5
    uncentred = Space(
        offset=np.where(is_constant, vectors[0], offset).astype(np.float32),
        gain=gain.astype(np.float32),
        jump=(jump * is_constant).astype(np.float32),
        is_directions=np.asarray(is_directions),
        centre=np.zeros(vectors.shape[1], np.float32),
    )
    return uncentred._replace(centre=place(uncentred, vectors).mean(axis=0, where=is_tame))


def place(space: Space, vectors: Array) -> Any:
    library = library_of(space.gain, vectors)
    is_traced = library is not np  # Otherwise a step that changes nothing can be skipped.
    moved = vectors - space.offset
    points = moved * space.gain
    if is_traced or space.jump.any():
        points += (moved != 0) * space.jump
    if is_traced or space.is_directions:
        length = library.sqrt(squared_length(points))[..., None]
        points /= library.where(space.is_directions, library.maximum(length, 1e-30), 1)
    points -= space.centre
    return points
