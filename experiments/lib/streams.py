"""Simulated years of ordinary batches, and the rivals of a monitor, for `monitoring`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.signal
import scipy.special

import bnnood
from bnnood.monitoring.baseline import Baseline, keys_of
from bnnood.monitoring.observation import Observer
from bnnood.monitoring.sequential import SequentialTest, Verdict
from bnnood.ood.calibration import Calibration
from bnnood.ood.scoring.evidence import as_side
from bnnood.ood.scoring.shift import Side, measured
from bnnood.runtime.tiles import join_rows
from bnnood.stats import betting

LEVEL = 0.01
NIGHT = 50
WIDTH = 8
_FORGOTTEN = 1000
_PIECE = 2048
Rng = np.random.Generator
Draw = Callable[[Rng, int, int], np.ndarray]
"""`(rng, rows, columns)`."""


class Stream(NamedTuple):
    """Scored inputs in their order, and what a monitor would know before them."""

    baseline: Baseline
    calibration_scores: np.ndarray
    inputs: Side
    standardised: np.ndarray


class Case(NamedTuple):
    fitted: Draw
    new: Draw
    calibration_size: int = 300
    batch_size: int = NIGHT
    width: int = WIDTH


def independent(rng: Rng, count: int, width: int) -> np.ndarray:
    return rng.normal(size=(count, width))


def with_memory(rng: Rng, count: int, width: int, memory: float = 0.9) -> np.ndarray:
    noise = np.sqrt(1 - memory**2) * rng.normal(size=(_FORGOTTEN + count, width))
    return scipy.signal.lfilter([1], [1, -memory], noise, axis=0)[_FORGOTTEN:]


def copied(rng: Rng, count: int, width: int, noise: float = 0.0) -> np.ndarray:
    """Each row comes ten times, anywhere within two nights."""
    rows = np.repeat(rng.normal(size=(-(-count // 10), width)), 10, axis=0)[:count]
    order = np.argsort(np.arange(count) // (2 * NIGHT) + rng.random(count))
    return rows[order] + noise * rng.normal(size=rows.shape)


def overlapping(rng: Rng, count: int, width: int) -> np.ndarray:
    """Each night's batch is the last five nights' rows."""
    places = np.arange(count) // NIGHT * (NIGHT // 5) + np.arange(count) % NIGHT
    return rng.normal(size=(places.max() + 1, width))[places]


def by_night(rng: Rng, count: int, width: int) -> np.ndarray:
    """A night's rows share a fifth of their variance."""
    shared = rng.normal(size=(count // NIGHT + 1, width))[np.arange(count) // NIGHT]
    return np.sqrt(0.2) * shared + np.sqrt(0.8) * rng.normal(size=(count, width))


def counts(rng: Rng, count: int, width: int) -> np.ndarray:
    return rng.poisson(2, (count, width)).astype(float)


SCORES = {
    "independent": Case(independent, independent),
    "memory 0.9": Case(with_memory, with_memory),
    "20 calibration inputs": Case(independent, independent, calibration_size=20),
    "batches of 2,000": Case(independent, independent, batch_size=2000),
    "one input at a time, memory 0.9": Case(with_memory, with_memory, batch_size=1),
    "memory 0.9, in the stream alone": Case(independent, with_memory),
    "10 copies of each, in the stream alone": Case(independent, copied),
    "batches that overlap by four fifths": Case(independent, overlapping),
    "nights that differ": Case(by_night, by_night),
    "nights that differ, in the stream alone": Case(independent, by_night),
}
TABLES = {
    "independent": Case(independent, independent),
    "memory 0.9": Case(with_memory, with_memory),
    "30 rows of 30 columns": Case(independent, independent, calibration_size=30, width=30),
    "10 near copies of each": Case(partial(copied, noise=0.02), partial(copied, noise=0.02)),
    "the same, in the stream alone": Case(independent, partial(copied, noise=0.02)),
    "3 columns of counts": Case(counts, counts, width=3),
}


def of_scores(calibration: np.ndarray, scores: np.ndarray) -> Stream:
    """With no detector. Nothing tells the monitor how the inputs are related."""
    sample, inputs = (Side(x, np.zeros(len(x), int), x[:, None]) for x in (calibration, scores))
    baseline = Baseline(Calibration(calibration), sample, sample.points)
    return Stream(baseline, calibration, inputs, inputs.points)


def simulated_scores(case: Case, rng: Rng, count: int) -> Stream:
    return of_scores(
        case.fitted(rng, case.calibration_size, 1)[:, 0], case.new(rng, count, 1)[:, 0]
    )


def simulated_table(case: Case, rng: Rng, count: int) -> Stream:
    detector = bnnood.fit(case.fitted(rng, case.calibration_size, case.width))
    return scored(detector, case.new(rng, count, case.width))


def changing_mix(rng: Rng, count: int) -> Stream:
    """Three classes, calibrated apart. The stream is all of the one that varies most."""
    labels = np.arange(300) % 3
    centres, spreads = 6 * np.eye(3, WIDTH), np.array([[1], [1], [1.5]])
    rows = centres[labels] + spreads[labels] * independent(rng, len(labels), WIDTH)
    detector = bnnood.fit(rows, labels, per_class=True, epochs=1)
    return scored(detector, centres[2] + spreads[2] * independent(rng, count, WIDTH))


def scored(detector: bnnood.Detector, rows: np.ndarray) -> Stream:
    """A score does not depend on its batch, so a year is scored in a few large pieces."""
    observer = Observer(detector)
    results = (detector.score(rows[x : x + _PIECE]) for x in range(0, len(rows), _PIECE))
    inputs = join_rows(as_side(detector.reference_index, x.evidence.scored) for x in results)
    standardised = observer.yardstick.standardised(measured(inputs))
    return Stream(observer.baseline, detector.calibration_scores, inputs, standardised)


def verdicts(stream: Stream, batch_size: int, level: float = LEVEL) -> Iterator[Verdict]:
    """What `Monitor.update` would find at each batch."""
    test, keys = SequentialTest(stream.baseline, level), keys_of(stream.inputs)
    for start in range(0, len(keys) - batch_size + 1, batch_size):
        rows = slice(start, start + batch_size)
        batch = Side(*(field[rows] for field in stream.inputs))
        yield test.add(
            stream.baseline.draws(batch, keys[rows], stream.standardised[rows], batch_size)
        )


def first_alarm(stream: Stream, batch_size: int, level: float = LEVEL) -> tuple[int, int] | None:
    """The monitor's: the batch that raises it, and the one that it dates the change to."""
    found = enumerate(verdicts(stream, batch_size, level))
    return next(((batch, x.start) for batch, x in found if x.evidence >= 1 / level), None)


def rivals(calibration: np.ndarray, scores: np.ndarray, batch_size: int) -> dict[str, np.ndarray]:
    """For each batch, whether each rival would raise an alarm."""
    batches = scores[: len(scores) // batch_size * batch_size].reshape(-1, batch_size)
    ordinary = np.sort(calibration)
    ranks = np.searchsorted(ordinary, batches) / (len(ordinary) + 1)
    # The Mann-Whitney test, in its normal form.
    error = np.sqrt((1 / batch_size + 1 / len(ordinary)) / 12)
    nightly = scipy.special.ndtr((0.5 - ranks.mean(axis=1)) / error) <= LEVEL
    return {"nightly": nightly, "plain": plain_martingale(ranks) >= 1 / LEVEL}


def plain_martingale(ranks: np.ndarray) -> np.ndarray:
    """The monitor's bets on each batch's ranks, as if those were uniform and independent."""
    returns = betting.log_returns(ranks.ravel(), 1 / (betting.POWERS + 1))
    wealth, worth = betting.no_wealth(), []
    for batch, gains in enumerate(returns.reshape(*ranks.shape, -1).sum(axis=1)):
        wealth = betting.after_batch(wealth, gains, batch)
        worth.append(betting.log_worth(wealth, batch + 1))
    return np.exp(np.minimum(worth, 100))
