"""What the calibration inputs say of an ordinary stream, and a batch in those terms."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.data.copies import NEAR_GAP
from bnnood.data.time_order import spans_in_time
from bnnood.ood.calibration import POOLED, Calibration
from bnnood.ood.sample import MOST_COLUMNS
from bnnood.ood.scoring.shift import Side
from bnnood.stats import betting
from bnnood.stats.permutation import standard_ranks

MOST_INPUTS = 500
"""Of a batch, no more count as evidence."""
SKETCH_WIDTH = 8
_SURVEYED = 500
_LONGEST_STEP = 0.99
"""A quantile. Longer steps are cut to it, so that a wild score does not decide their mean."""
_CHANCE_NEIGHBOURS = 1e-4
"""About the most that an unrelated pair's chance of passing for near copies may be."""
_FLOAT32_REACH = 0.05
"""Rounding would swamp the square of a shorter one, as in one or two columns."""
_CROSS_FITTED_INPUTS = 30
"""Cross-fitted scores share their reference, so they vary more as a set: twice, at this size."""
_KEY_VALUES = 0.01
"""Of the rows. A sorted column with fewer values is a category."""


class Draws(NamedTuple):
    """The inputs of a batch that count as evidence, in their order."""

    scores: np.ndarray
    ranks: np.ndarray
    """The share of their stratum's calibration scores that are lower."""
    strata: np.ndarray
    keys: np.ndarray
    """Equal for copies."""
    sketches: np.ndarray
    """Close for near copies."""
    most: float
    """How many independent inputs they are worth, if they are as related as the calibration's."""


class Baseline:
    """It depends on the calibration alone, and never changes."""

    def __init__(
        self,
        calibration: Calibration,
        sample: Side,
        standardised: np.ndarray,
        may_repeat: bool = False,
    ) -> None:
        """`standardised` has the sample's points. With `may_repeat`, equal inputs are no copies."""
        self.size = len(calibration.scores)
        thinning = self.size / len(sample.scores)
        self.span = max(calibration.span, 1 + (_span_in_order(sample) - 1) * thinning)
        self._margin = 1 + _CROSS_FITTED_INPUTS / self.size * bool(calibration.is_cross_fitted)
        self._is_per_class = calibration.is_per_class
        strata = calibration.strata if self._is_per_class else np.full(self.size, POOLED)
        assert strata is not None
        self._classes = np.unique(strata)
        self._scores = [np.sort(calibration.scores[strata == own]) for own in self._classes]

        _, counts = np.unique(keys_of(sample), return_counts=True)
        pairs = max(len(sample.scores) * (len(sample.scores) - 1), 2)
        self.tie_chance = float(counts @ (counts - 1) / pairs)
        self.most_tie_chance = min(self.tie_chance + 2 / pairs, 1)
        self.repeats_by_nature = may_repeat and self.tie_chance > 0

        rng = np.random.RandomState(0)
        width = standardised.shape[1]
        axes = np.linalg.qr(rng.normal(size=(max(width, SKETCH_WIDTH), SKETCH_WIDTH)))[0]
        self._projection = axes[:width].astype(np.float32)
        surveyed = rng.permutation(len(standardised))[:_SURVEYED]
        self.reach = _reach_of_copies(standardised[surveyed] @ self._projection, self.span)
        if self.reach < _FLOAT32_REACH:
            self._projection = axes[:width]

        steps = scipy.spatial.distance.pdist(sample.scores[surveyed, None], "cityblock")
        self.longest_step = float(np.quantile(steps, _LONGEST_STEP)) if len(steps) else 0.0
        self.mean_step = float(steps.clip(max=self.longest_step).sum() / max(len(steps), 1))

    def prices(self, chance: float) -> np.ndarray:
        """`(strata, powers)`. The last stratum is for a class that has no calibration input."""
        each = chance / len(self._scores)
        own = [betting.prices(len(x), self.span * self._margin, each) for x in self._scores]
        return np.array([*own, np.ones(len(betting.POWERS))])

    def draws(self, batch: Side, keys: np.ndarray, standardised: np.ndarray, count: int) -> Draws:
        """`batch` is a sample of `count` inputs."""
        used = min(len(keys), MOST_INPUTS)
        rows = slice(None) if used == len(keys) else np.arange(used) * len(keys) // used
        scores = batch.scores[rows]
        ranks, strata = self._ranks(scores, batch.classes[rows])
        sketches = standardised[rows] @ self._projection
        # A sample has fewer of each input's relatives than the whole has.
        span = 1 + (self.span - 1) * used / count
        return Draws(scores, ranks, strata, keys[rows], sketches, used / span)

    def _ranks(self, scores: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._is_per_class:
            return self._scores[0].searchsorted(scores) / self.size, np.zeros(len(scores), int)
        ranks, strata = np.ones(len(scores)), np.full(len(scores), -1)
        for stratum in np.flatnonzero(np.isin(self._classes, classes)):
            is_own, ordinary = classes == self._classes[stratum], self._scores[stratum]
            ranks[is_own] = ordinary.searchsorted(scores[is_own]) / len(ordinary)
            strata[is_own] = stratum
        return ranks, strata


def keys_of(side: Side) -> np.ndarray:
    """64 bits for each input, by a multilinear hash, which takes one product for a whole batch."""
    values = side.points if side.points.shape[1] else side.scores[:, None]
    words = (values.astype(np.float32) + np.float32(0)).view(np.uint32)
    return words @ _multipliers()[: words.shape[1]]


@cache
def _multipliers() -> np.ndarray:
    return np.frombuffer(np.random.RandomState(0).bytes(8 * MOST_COLUMNS), "<u8") | np.uint64(1)


def _span_in_order(sample: Side) -> float:
    """Of the scores. `fit` passes over steps and faint memory, which a whole year would not."""
    steps = np.diff(sample.points, axis=0)
    is_sorted = np.all(steps >= 0, axis=0) | np.all(steps <= 0, axis=0)
    if len(steps) < 3 or np.any(np.mean(steps[:, is_sorted] != 0, axis=0) > _KEY_VALUES):
        return 1.0  # The order is a column's, and says nothing of time.
    ranks = standard_ranks(sample.scores[:, None])
    for own in np.unique(sample.classes):
        ranks[sample.classes == own] -= ranks[sample.classes == own].mean()
    return float(spans_in_time(ranks)[0])


def _reach_of_copies(sketches: np.ndarray, span: float) -> float:
    """A small share of the usual distance to the nearest input that is no relative.

    In d dimensions, the chance of lying within the share r of a distance falls as r^d.
    """
    count = len(sketches)
    distances = np.median(np.sort(scipy.spatial.distance.cdist(sketches, sketches), axis=1), axis=0)
    neighbour = min(round(2 * span) - 1, count // 8)
    usual = float(distances[neighbour])
    if not usual:
        return 0.0
    inverse_dimension = np.log(distances[4 * neighbour] / usual) / np.log(4)
    return usual * min(NEAR_GAP, (_CHANCE_NEIGHBOURS * count / neighbour) ** inverse_dimension)
