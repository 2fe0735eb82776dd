"""Rounding must not break a tie with a calibration score, since a tie counts against a flag."""

from typing import NamedTuple, Self

import numpy as np

from bnnood.ood.calibration import Calibration

_ROUNDING = 1e-4
"""Relative to a score, or to the usual size of one if that is more."""


class Ties(NamedTuple):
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
