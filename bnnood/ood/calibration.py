"""The one path from scores to p-values."""

from typing import NamedTuple, Self

import numpy as np

from bnnood.ood.scoring.shift import Side
from bnnood.stats.conformal import conformal_p_values

UNSEEN = "unseen"
"""The name of the part of a score that a category or a gap adds, if fitting never met it."""
UNSEEN_SCORE = 1000.0
_RARELY_UNSEEN = 0.01
_ROUNDING = 1e-4
"""Relative to a score, or to the usual size of one if that is more."""


class Calibration(NamedTuple):
    scores: np.ndarray
    """Of ordinary inputs, each scored by a detector that was not fitted on it."""
    strata: np.ndarray | None = None
    """With `per_class`, the class that each was assigned to, as a new input will be."""
    unseen: np.ndarray = np.asarray(0)
    """How many of them held something unseen."""
    sample: Side | None = None
    """Of unrelated ones among them, for a batch to be compared with. Version 1 kept none."""
    is_cross_fitted: np.ndarray = np.asarray(False)

    def p_values(
        self, scores: np.ndarray, strata: np.ndarray, is_unseen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each input's p-value, and the least that it could have been."""
        if self.strata is None:
            p_values = conformal_p_values(scores, self.scores)
            least = np.full(len(scores), 1 / (len(self.scores) + 1))
        else:
            p_values = np.ones(len(scores))
            least = np.ones(len(scores))
            for stratum in np.intersect1d(strata, self.strata):
                rows = strata == stratum
                ordinary = self.scores[self.strata == stratum]
                p_values[rows] = conformal_p_values(scores[rows], ordinary)
                least[rows] = 1 / (len(ordinary) + 1)
        # Once unseen values are common among ordinary inputs, their rank is all that they earn.
        if self.unseen <= max(1, _RARELY_UNSEEN * len(self.scores)):
            p_values[is_unseen] = least[is_unseen] = 1 / (len(self.scores) + 1)
        return p_values, least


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
