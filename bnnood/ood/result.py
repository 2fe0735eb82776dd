"""What scoring returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.ood.methods.arht_paper import asymptotic_p_value
from bnnood.runtime.errors import BnnoodError
from bnnood.stats.flags import flag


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
    _inputs: Inputs = field(repr=False)
    """Where a report finds its thumbnails."""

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
        *,
        fdr: float | None = None,
        fwer: float | None = None,
        alpha: float | None = None,
        procedure: str | None = None,
    ) -> np.ndarray:
        """Which inputs are unfamiliar, at one of the levels that `bnnood.flag` explains."""
        return flag(
            self.p_value,
            fdr=fdr,
            fwer=fwer,
            alpha=alpha,
            procedure=procedure,
            calibration_size=len(self.calibration_scores),
        )
