"""What scoring returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Never

import numpy as np

from bnnood.ood.methods.arht_paper import asymptotic_p_value
from bnnood.ood.scoring.evidence import Evidence
from bnnood.ood.scoring.shift import Shift
from bnnood.runtime.checks import require_whole
from bnnood.runtime.errors import BnnoodError
from bnnood.stats.flags import DEFAULT_FDR, apply_rule, flag, make_rule

SUSPECT_RATE = 0.01
_LOOSEST_SUSPECT_RATE = 0.2
"""Beyond this, being above a handful of calibration scores says nothing."""
_UNUSUAL = 0.1


@dataclass(frozen=True, eq=False)
class Result:
    """One entry an input, in the order given (a folder's files are sorted by name)."""

    score: np.ndarray
    """Higher is more unusual."""
    p_value: np.ndarray
    """The chance that an ordinary input scores at least as high."""
    prediction: np.ndarray
    """The most probable label, or None where the detector knows no classes."""
    id: Sequence[Any]
    """File names, the `id` column, or else row numbers."""
    method: str
    calibration_scores: np.ndarray = field(repr=False)
    least_p_value: np.ndarray = field(repr=False)
    """What each input would get if it scored above all the calibration inputs."""
    evidence: Evidence = field(repr=False)

    @cached_property
    def suspect(self) -> np.ndarray:
        """Which inputs are extreme on their own, whatever the rest of the batch and the level.

        Their p-value is at most 1%, or as low as the calibration inputs allow.
        """
        return self.p_value <= self._suspect_levels()

    @property
    def suspect_rate(self) -> float:
        """The most that an ordinary input's chance of being `suspect` can be."""
        return float(self._suspect_levels().max())

    @property
    def reasons(self) -> dict[str, np.ndarray]:
        """Each view's part of each score, by the view's name. They add up to `score`."""
        return dict(self.evidence.scored.explanation.parts)

    @cached_property
    def reason(self) -> np.ndarray:
        """Why each input is unusual, in plain words. It is empty for those that are not."""
        words = np.full(len(self.score), "", object)
        for row in np.flatnonzero((self.p_value <= _UNUSUAL) | self.suspect).tolist():
            words[row] = self.evidence.reason(row)
        return words

    @cached_property
    def nearest(self) -> np.ndarray:
        """`(inputs, 3)`: the ids of the most similar ordinary inputs, nearest first.

        It has no columns unless the method is `default`.
        """
        return self.evidence.nearest_ids()

    def heat_map(self, index: int) -> np.ndarray:
        """Where a photograph is unusual, as `(height, width)` at its own upright size.

        At 1, a spot is as odd as the oddest spot of a typical ordinary photograph.
        """
        require_whole("index", index, -len(self.score), len(self.score) - 1)
        return self.evidence.heat_map(int(index) % len(self.score))

    @cached_property
    def shift(self) -> Shift:
        """Whether the batch as a whole differs from ordinary inputs: `.p_value`, and `.cause`.

        The cause is "unfamiliar inputs", "class mix" or "drift"; `.detail` has it in words, and for
        a table `.columns` says where. The test takes the batch's inputs to be independent.
        """
        return self.evidence.shift()

    def to_frame(
        self,
        *,
        fdr: float | None = None,
        fwer: float | None = None,
        alpha: float | None = None,
        procedure: str | None = None,
    ) -> Any:
        """The table that `bnnood score` writes, as a pandas frame whose index is `id` too.

        `is_ood` is at the given level, or as on the command line at `fdr=0.05`.
        """
        import pandas

        if (fdr, fwer, alpha) == (None, None, None):
            rule = make_rule(DEFAULT_FDR, None, None, procedure)
            flags = apply_rule(rule, self.p_value, len(self.calibration_scores))
        else:
            flags = self.flag(fdr=fdr, fwer=fwer, alpha=alpha, procedure=procedure)
        return pandas.DataFrame(columns_of(self, flags), index=pandas.Index(self.id))

    def _suspect_levels(self) -> np.ndarray:
        return np.clip(self.least_p_value, SUSPECT_RATE, _LOOSEST_SUSPECT_RATE)

    @property
    def asymptotic_p_value(self) -> np.ndarray:
        """For `arht-paper`, the paper's N(0, 1) tail of the score. Do not flag with it.

        It is not valid for one input, and calls nearly every ordinary input an outlier.
        """
        if self.method != "arht-paper":
            raise BnnoodError(f"Only arht-paper has an asymptotic p-value, not {self.method}.")
        return asymptotic_p_value(self.score)

    def flag(
        self,
        *unnamed: Never,
        fdr: float | None = None,
        fwer: float | None = None,
        alpha: float | None = None,
        procedure: str | None = None,
    ) -> np.ndarray:
        """Which inputs are unfamiliar, at one of the levels that `bnnood.flag` explains."""
        return flag(
            self.p_value,
            *unnamed,
            fdr=fdr,
            fwer=fwer,
            alpha=alpha,
            procedure=procedure,
            calibration_size=len(self.calibration_scores),
        )


def columns_of(result: Result, flags: np.ndarray) -> dict[str, Any]:
    return {
        "id": result.id,
        "score": result.score,
        "p_value": result.p_value,
        "is_ood": flags,
        "prediction": result.prediction,
        "suspect": result.suspect,
        "reason": _reasons_beside(result, flags),
    }


def _reasons_beside(result: Result, flags: np.ndarray) -> np.ndarray:
    """As `Result.reason`, but a flag always has one, however loose the level."""
    words = result.reason.copy()
    for row in np.flatnonzero(flags & (words == "")).tolist():
        words[row] = result.evidence.reason(row)
    return words
