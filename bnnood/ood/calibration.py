"""The one path from scores to p-values."""

from typing import NamedTuple

import numpy as np

from bnnood.ood.shift import Side
from bnnood.stats.conformal import conformal_p_values

UNSEEN = "unseen"
"""The name of the part of a score that a category or a gap adds, if fitting never met it."""
UNSEEN_SCORE = 1000.0
_RARELY_UNSEEN = 0.01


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
