"""The one path from scores to p-values."""

from typing import NamedTuple, Self

import jax
import numpy as np
import scipy  # Its parts load on first use.

from bnnood.ood.scoring.shift import Side
from bnnood.ood.views.view import OddParts
from bnnood.runtime.errors import BnnoodError
from bnnood.stats.conformal import conformal_p_values
from bnnood.stats.tail import chance_beyond

UNSEEN = "unseen"
"""The name of the part of a score that a category or a gap adds, if fitting never met it."""
UNSEEN_SCORE = 1000.0
POOLED = -1
"""The stratum of all the classes that have none of their own."""
_RARELY_UNSEEN = 0.01
_ROUNDING = 1e-4
"""Relative to a score, or to the usual size of one if that is more."""
_LEVEL = 0.05
_OVERFLAGGED = 4 * _LEVEL
_CHANCE = 0.001


class Ranks(NamedTuple):
    """Each array has an entry for each new input."""

    p_value: np.ndarray
    least: np.ndarray
    """The least that it could have been."""
    extrapolated: np.ndarray
    """The p-value, continued past the highest calibration score by a model of their tail."""


class Kept(NamedTuple):
    """Enough of some calibration inputs to score them anew once there are known outliers."""

    rows: np.ndarray
    """Each one's place among the calibration scores, ascending."""
    parts: OddParts
    scores: np.ndarray
    """Without what known outliers or anything unseen added."""
    is_unseen: np.ndarray
    is_sampled: np.ndarray
    """Whether it is in the calibration's sample. In a saved detector, all are."""


class Calibration(NamedTuple):
    scores: np.ndarray
    """Of ordinary inputs, each scored by a detector that was not fitted on it."""
    strata: np.ndarray | None = None
    """The class that each was assigned to, as a new input will be, or `POOLED`."""
    unseen: np.ndarray = np.asarray(0)
    """How many of them held something unseen."""
    sample: Side | None = None
    """Of them, for a batch to be compared with. Version 1 kept none."""
    is_cross_fitted: np.ndarray = np.asarray(False)
    spans: np.ndarray | None = None
    """If they depend on each other, `Dependence.spans` of the sample's scores and columns."""
    set_aside: np.ndarray = np.empty(0, np.int64)
    """If cross-fitted, the rows of the strangers that gave no score. All others did, in order."""
    peaks: np.ndarray | None = None
    """For photographs, each one's highest heat."""
    kept: Kept | None = None

    @property
    def seen_scores(self) -> np.ndarray:
        return self._seen(self.scores)

    @property
    def is_per_class(self) -> bool:
        return self.strata is not None and POOLED not in self.strata

    @property
    def span(self) -> float:
        """How many of the scores count as one independent score."""
        return 1.0 if self.spans is None else float(self.spans[0])

    def ranks(self, scores: np.ndarray, classes: np.ndarray, is_unseen: np.ndarray) -> Ranks:
        known = np.full(len(self.scores), POOLED) if self.strata is None else self.strata
        strata = np.where(np.isin(classes, known), classes, POOLED)
        p_values, least, highest = np.ones((3, len(scores)))
        for stratum in np.intersect1d(strata, known):
            rows = strata == stratum
            ordinary = self.scores[known == stratum]
            p_values[rows] = conformal_p_values(scores[rows], ordinary)
            least[rows] = 1 / (len(ordinary) + 1)
            highest[rows] = self._seen(ordinary).max()

        # One new category in a batch is no surprise, however high its score.
        seen = scores - UNSEEN_SCORE * is_unseen
        tail = chance_beyond(seen, highest, self._seen(self.scores))
        extrapolated = np.where((least < 1) & (tail < 1), least * tail, p_values)
        overall_least = 1 / (len(self.scores) + 1)
        if not self.is_per_class:  # A rare class is too small for its ranks to reach the levels.
            is_rare = strata != POOLED
            p_values[is_rare] = np.maximum(extrapolated[is_rare], overall_least)
            least[is_rare] = overall_least
        # Once unseen values are common among ordinary inputs, their rank is all that they earn.
        if self.unseen <= max(1, _RARELY_UNSEEN * len(self.scores)):
            p_values[is_unseen] = least[is_unseen] = overall_least
        return Ranks(p_values, least, np.minimum(extrapolated, p_values))

    def require_peaks(self) -> np.ndarray:
        if self.peaks is None:
            raise BnnoodError(
                "This detector is from an earlier release, and has no threshold for masks. "
                "Recalibrate it on new ordinary images, or fit again."
            )
        return self.peaks

    def rescored(self, scores: np.ndarray, peaks: np.ndarray | None) -> Self:
        """Of the kept inputs alone, with these scores and any new peaks."""
        kept = self.kept
        assert kept is not None
        assert self.sample is not None
        if peaks is None and self.peaks is not None:
            peaks = self.peaks[kept.rows]
        share = len(scores) / len(self.scores)
        renumbered = kept._replace(rows=np.arange(len(scores)))
        return self._replace(
            scores=scores,
            strata=None if self.strata is None else self.strata[kept.rows],
            unseen=np.asarray(kept.is_unseen.sum()),
            sample=self.sample._replace(scores=scores[kept.is_sampled]),
            spans=None if self.spans is None else 1 + (self.spans - 1) * share,
            peaks=peaks,
            kept=jax.tree.map(lambda leaf: leaf[kept.is_sampled], renumbered),
        )

    def _seen(self, scores: np.ndarray) -> np.ndarray:
        """Without what anything unseen added. Those scores are the highest."""
        if not self.unseen:
            return scores
        return scores - UNSEEN_SCORE * (scores >= np.sort(self.scores)[-int(self.unseen)])


def rare_strata(scores: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """A stratum for each class that would be flagged far too often among the others, if any is."""
    is_flagged = scores > np.quantile(scores, 1 - _LEVEL, method="lower")
    tried, flagged = np.bincount(classes), np.bincount(classes, is_flagged).astype(int)
    is_clear = scipy.special.bdtrc(flagged - 1, tried, _LEVEL) < _CHANCE / np.count_nonzero(tried)
    is_apart = is_clear & (flagged > _OVERFLAGGED * tried)
    return np.where(is_apart[classes], classes, POOLED) if is_apart.any() else None


class Ties(NamedTuple):
    """Rounding must not break a tie with a calibration score: a tie counts against a flag."""

    possible: np.ndarray
    """The calibration scores that a new input could equal, sorted."""
    repeated: np.ndarray
    """Those that several calibration inputs share."""
    usual_size: float

    @classmethod
    def among(cls, calibration: Calibration) -> Self:
        distinct, counts = np.unique(calibration.scores, return_counts=True)
        repeated = distinct[counts > 1]
        # A cross-fitted score came from another reference, so not even its own input repeats it.
        possible = repeated if calibration.is_cross_fitted else distinct
        return cls(possible, repeated, float(np.median(np.abs(distinct))))

    def settle(self, scores: np.ndarray) -> np.ndarray:
        """Scores that were computed together. Each is lowered to any that it ties with.

        A lone input meets other arithmetic than the calibration inputs did, so any of them may be
        its twin. A batch meets the same, except on another processor. There, only a score that
        many share could move the error rate.
        """
        candidates = self.possible if len(scores) == 1 else self.repeated
        if not len(candidates):
            return scores
        above = np.searchsorted(candidates, scores).clip(max=len(candidates) - 1)
        higher = candidates[above]
        lower = candidates[(above - 1).clip(min=0)]
        nearest = np.where(higher - scores < scores - lower, higher, lower)
        slack = _ROUNDING * np.maximum(np.abs(nearest), self.usual_size)
        # A score that is just below already counts as a tie.
        return np.where(scores - nearest <= slack, np.minimum(nearest, scores), scores)
