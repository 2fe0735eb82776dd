"""ARHT between a row and its nearest ordinary rows, under the scatter of rows about theirs.

A table is rarely one cloud. This covariance follows its shape, and sees a row that breaks a
relation between columns although each value is usual.
"""

from typing import NamedTuple

import numpy as np

from bnnood.ood.views import distance
from bnnood.ood.views.distance import Bank, Differences, PlacedBank
from bnnood.ood.views.view import Context, Finding, View
from bnnood.runtime.binding import bind
from bnnood.runtime.rowwise import map_rows, placed
from bnnood.stats.one_observation import (
    RidgeWhitening,
    fit_ridge_whitening,
    single_statistic,
    whiten,
)
from bnnood.stats.precision import Array, squared_length

_RELATIVE_RIDGES = np.array([0.1, 0.3, 1.0])
"""In units of the mean variance about the neighbours."""
_LEAST_VARIANCE = 1e-4
"""Of a standardised column. Rows of a few categories can all equal their neighbours."""
_SAMPLED_ROWS = 2048


class Local(NamedTuple):
    bank: Bank
    whitening: RidgeWhitening


def fit(vectors: np.ndarray, context: Context, whole: Local | None) -> Local:
    bank = distance.fit(vectors, context, whole and whole.bank, is_directions=False)
    residuals = _residuals(bank, vectors, context)
    variance = max(np.mean(np.square(residuals, dtype=np.float64)), _LEAST_VARIANCE)
    # With fewer rows than columns, a small ridge would magnify what the rows happen to miss.
    aspect = residuals.shape[1] / len(residuals)
    ridges = variance * np.maximum(_RELATIVE_RIDGES, 4 * aspect)
    choice = ridges if whole is None else whole.whitening.null
    return Local(bank, fit_ridge_whitening(residuals, len(residuals), choice))


def prepare(state: Local) -> tuple[PlacedBank, RidgeWhitening]:
    return distance.prepare(state.bank), state.whitening


def measure(prepared: tuple[PlacedBank, RidgeWhitening], vectors: Array) -> Differences:
    return distance.differences(prepared[0], vectors)


def score(prepared: tuple[PlacedBank, RidgeWhitening], measured: Differences) -> Finding:
    _, whitening = prepared
    hotelling = squared_length(whiten(whitening, measured.mean))
    return Finding(single_statistic(whitening, hotelling))


def _residuals(bank: Bank, vectors: np.ndarray, context: Context) -> np.ndarray:
    """Of some rows, about their neighbours. A new row will have no relative among those."""
    assert context.dependence is not None
    rows = np.arange(min(len(vectors), _SAMPLED_ROWS))
    if context.is_wild is not None:
        rows = rows[np.argsort(context.is_wild[rows].any(axis=1), kind="stable")]
        rows = rows[: max(len(rows) // 2, np.sum(~context.is_wild[rows].any(axis=1)))]
    is_hidden = np.ones((len(rows), len(bank.vectors)), bool)
    members = np.arange(np.count_nonzero(bank.is_real))
    is_hidden[:, : len(members)] = context.dependence.are_related(rows, members)
    prepared = placed(distance.prepare(bank), len(rows))
    return map_rows(bind(_mean_difference, prepared), (vectors[rows], is_hidden))


def _mean_difference(bank: PlacedBank, tile: tuple[Array, Array]) -> Array:
    return distance.differences(bank, *tile).mean


LOCAL = View(
    reason="unlike the rows that are most like it",
    fit=fit,
    measure=measure,
    basis=distance.DISTANCE.basis,
    score=score,
    state_type=Local,
    prepare=prepare,
)
