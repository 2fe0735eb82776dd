"""Simulated tables that break a naive calibration, for `error_rates`. `fit` gets no option."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.signal

import bnnood
from bnnood.stats import conformal_p_values
from experiments.lib import rivals
from experiments.lib.tables import Row, grouped, markdown_table

LEVEL = 0.05
SHIFT_LEVEL = 0.01
WIDTH = 8
SHIFT = 2.5
BATCH = 200
_FORGOTTEN = 1000
Rng = np.random.Generator


class Case(NamedTuple):
    fitted: np.ndarray
    new_batch: Callable[[], np.ndarray]
    labels: np.ndarray | None = None
    is_like_fitted: bool = True
    """Whether a batch is, as a whole. Otherwise the shift test is right to reject it."""


def in_time_order(rng: Rng, count: int, memory: float) -> Case:
    def series(length: int) -> np.ndarray:
        noise = np.sqrt(1 - memory**2) * rng.normal(size=(_FORGOTTEN + length, WIDTH))
        return scipy.signal.lfilter([1], [1, -memory], noise, axis=0)[_FORGOTTEN:]

    return Case(series(count), partial(series, BATCH))


def sorted_by_a_column(rng: Rng, count: int) -> Case:
    def draw(length: int) -> np.ndarray:
        return (rng.normal(size=(length, WIDTH)) + rng.normal(size=(length, 1))) / np.sqrt(2)

    rows = draw(count)
    return Case(rows[np.argsort(rows[:, 0])], partial(draw, BATCH))


def near_copies(rng: Rng, count: int) -> Case:
    def draw(length: int) -> np.ndarray:
        originals = np.repeat(rng.normal(size=(-(-length // 50), WIDTH)), 50, axis=0)
        return rng.permutation(originals + rng.normal(0, 0.02, originals.shape))

    return Case(draw(count), partial(draw, BATCH))


def rare_class(rng: Rng, count: int) -> Case:
    """The batches are of the class that is 1% of the data."""
    labels = rng.permutation(np.where(np.arange(count) < count // 100, 2, np.arange(count) % 2))
    centres = 6 * np.eye(3, WIDTH)
    rows = centres[labels] + rng.normal(size=(count, WIDTH))
    return Case(rows, lambda: centres[2] + rng.normal(size=(BATCH, WIDTH)), labels, False)


def dirty_reference(rng: Rng, count: int) -> Case:
    """1% of the fitted rows are like the outliers."""
    rows = rng.normal(size=(count, WIDTH))
    rows[rng.choice(count, count // 100, replace=False)] += SHIFT
    return Case(rows, lambda: rng.normal(size=(BATCH, WIDTH)))


CASES: dict[str, Callable[[Rng, int], Case]] = {
    **{f"time order, memory {x}": partial(in_time_order, memory=x) for x in (0, 0.5, 0.9, 0.99)},
    "sorted by a column": sorted_by_a_column,
    "near copies, 50 of each row": near_copies,
    "a class of 1%, on its own rows": rare_class,
    "1% of outliers among the fitted rows": dirty_reference,
}


def one_fit(name: str, count: int, batches: int, seed: int) -> Row:
    case = CASES[name](np.random.default_rng(seed), count)
    detector = bnnood.fit(case.fitted, case.labels, seed=seed)
    new = [case.new_batch() for _ in range(batches)]
    ordinary = [detector.score(batch) for batch in new]
    shifted = detector.score(case.new_batch() + SHIFT)
    naive = rivals.standardised_neighbours(case.fitted, np.concatenate(new), new[0])
    row = {
        "case": name,
        "false_alarms": float(np.mean([result.p_value <= LEVEL for result in ordinary])),
        "naive": float(np.mean(conformal_p_values(naive.ordinary, naive.calibration) <= LEVEL)),
        "caught": float(np.mean(shifted.p_value <= LEVEL)),
    }
    if not case.is_like_fitted:
        return row
    return row | {
        "false_shifts": float(np.mean([x.shift.p_value <= SHIFT_LEVEL for x in ordinary])),
        "shifts": float(shifted.shift.p_value <= SHIFT_LEVEL),
    }


def table(rows: list[Row]) -> str:
    columns = {
        "false_alarms": "false alarms at 5%",
        "naive": "the same for 5-NN, leaving one out",
        "caught": "shifted rows caught",
        "false_shifts": "ordinary batches rejected at 1%",
        "shifts": "shifted batches rejected",
    }
    lines = []
    for fits in grouped([row for row in rows if "case" in row], ["case"]):
        line = {x: float(np.mean([row[x] for row in fits])) for x in columns if x in fits[0]}
        error = np.std([row["false_alarms"] for row in fits], ddof=1) / np.sqrt(len(fits))
        lines.append(line | {"case": fits[0]["case"], "false_alarms_error": float(error)})
    return markdown_table(lines, {"case": "simulated rows"} | columns) + (
        f"\nIn %, with the standard error over {len(fits)} fits. A row has {WIDTH} columns, and a "
        f"batch {BATCH} rows. A shift is {SHIFT} SD in every column.\n"
    )
