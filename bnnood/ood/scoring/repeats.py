"""Inputs that should be new, but repeat fitted ones, exactly or but for rounding."""

import logging

import numpy as np

from bnnood.data.copies import NEAR_GAP
from bnnood.ood.contract import State
from bnnood.ood.methods.default import ViewsState
from bnnood.ood.reference_index import ReferenceIndex
from bnnood.ood.sample import narrowed
from bnnood.ood.scoring.scorer import Scored
from bnnood.ood.views.view import NEAREST, unit_length
from bnnood.runtime.errors import BnnoodError

logger = logging.getLogger("bnnood")

_REFUSED_SHARE = 0.5
_NOTABLE_SHARE = 0.05


def without_fitted(
    state: State, index: ReferenceIndex, scored: Scored, fingerprints: np.ndarray
) -> Scored:
    """They would look too familiar. If most inputs are such, that is an error."""
    if index.fingerprints is None:
        return scored
    assert scored.sample is not None
    rows = np.arange(len(fingerprints))
    is_repeat = np.isin(fingerprints, index.fingerprints)
    is_near = _are_near_copies(state, scored) & ~is_repeat[scored.sample.rows]
    if is_near.mean() > _NOTABLE_SHARE:  # Only the sampled inputs can be checked for that.
        rows = scored.sample.rows
        is_repeat = is_repeat[rows] | is_near
    if not is_repeat.any():
        return scored
    found = f"{is_repeat.sum():,} of the {len(rows):,} ordinary inputs repeat fitted ones"
    if is_repeat.mean() > _REFUSED_SHARE:
        raise BnnoodError(
            f"{found}, and look more familiar than new ones will. Give held-out inputs."
        )
    logger.info("%s, and are left out.", found)
    return scored.of(rows[~is_repeat])


def _are_near_copies(state: State, scored: Scored) -> np.ndarray:
    """Of the sample: far nearer to one reference input than to the next, unless chance is why."""
    assert scored.sample is not None
    rows, points = scored.sample
    nearest = scored.explanation.nearest
    if not isinstance(state, ViewsState) or nearest is None or nearest.shape[1] < NEAREST:
        return np.zeros(len(rows), bool)
    if state.is_frozen:
        bank = narrowed(
            state.views["angle" if "angle" in state.views else "distance"].learned["vectors"]
        )
    else:
        bank = unit_length(narrowed(state.views["neighbours"].learned["bank"]))
        points = unit_length(points)
    distances = [np.linalg.norm(points - bank[own], axis=1) for own in nearest[rows].T]
    first, second, third = np.sort(distances, axis=0)
    is_near = first < NEAR_GAP * second
    # In d dimensions, the chance of either gap is NEAR_GAP^d.
    chance = np.mean(second < np.sqrt(NEAR_GAP) * third)
    return is_near & (is_near.mean() > min(_NOTABLE_SHARE + 2 * chance, _REFUSED_SHARE))
