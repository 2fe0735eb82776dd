"""What scoring returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Never

import numpy as np

from bnnood.ood.methods.arht_paper import asymptotic_p_value
from bnnood.ood.scoring.evidence import Evidence
from bnnood.ood.scoring.heat_maps import HeatMaps
from bnnood.ood.scoring.regions import MASK_LEVEL, Region
from bnnood.ood.scoring.shift import CAUSE_LEVEL, Shift
from bnnood.runtime.checks import require_whole
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.stats.flags import (
    Rule,
    apply_rule,
    calibration_needed,
    require_named,
    require_reach,
    rule_or_default,
)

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
    extrapolated_p_value: np.ndarray = field(repr=False)
    """As `p_value`, but continued past the calibration scores by a model of their tail."""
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
        return self.heat_maps.heat_map(self._row(index))

    def mask(self, index: int, alpha: float = MASK_LEVEL) -> np.ndarray:
        """The unusual pixels of a photograph, as `(height, width)` booleans at its upright size.

        `alpha` is the chance that an ordinary photograph has any marked pixel.
        """
        return self.heat_maps.mask(self._row(index), alpha)

    def regions(self, index: int, alpha: float = MASK_LEVEL) -> list[Region]:
        """The connected parts of `mask`, oddest first.

        Each has a `box` (left, top, right, bottom) and an `area` in pixels, and a `score` on the
        scale of `heat_map`.
        """
        return self.heat_maps.regions(self._row(index), alpha)

    @cached_property
    def heat_maps(self) -> HeatMaps:
        return HeatMaps(self.evidence)

    def _row(self, index: int) -> int:
        require_whole("index", index, -len(self.score), len(self.score) - 1)
        return int(index) % len(self.score)

    @cached_property
    def shift(self) -> Shift:
        """Whether the batch as a whole differs from ordinary inputs: `.p_value`, and `.cause`.

        The cause is "unfamiliar inputs", "class mix" or "drift"; `.detail` has it in words, and for
        a table `.columns` says where. `.size` says how far, and `.to_frame()` how each column and
        class has changed.
        """
        return self.evidence.shift(float(np.mean(self.extrapolated_p_value <= CAUSE_LEVEL)))

    def to_frame(
        self,
        *,
        fdr: float | None = None,
        fwer: float | None = None,
        alpha: float | None = None,
        procedure: str | None = None,
    ) -> Any:
        """The table that `bnnood score` writes, as a pandas frame whose index is `id` too.

        `is_ood` is as `flag` gives it.
        """
        import pandas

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
        """Which inputs are unfamiliar, at one of the levels that `bnnood.flag` explains.

        With no level, it is a false discovery rate of 5%, with p-values that continue past the
        calibration scores. So a gross outlier is flagged however few those are.
        """
        require_named(unnamed)
        flags, cautions = decide(self, rule_or_default(fdr, fwer, alpha, procedure))
        for caution in cautions:
            warn(caution)
        return flags


def decide(result: Result, rule: Rule) -> tuple[np.ndarray, list[str]]:
    """The flags, and what more calibration inputs would change about them."""
    size = len(result.calibration_scores)
    if rule.extrapolates:
        return apply_rule(rule, result.extrapolated_p_value, size), []
    require_reach(rule, result.p_value, size)
    flags = apply_rule(rule, result.p_value, size)
    cautions = []
    missed = np.sum(apply_rule(rule, result.extrapolated_p_value, size) & ~flags)
    is_at_floor = (result.p_value <= result.least_p_value) & ~flags
    if missed and is_at_floor.any():
        needed = calibration_needed(rule, result.p_value, size, int(missed + flags.sum()))
        available = round(1 / result.p_value[is_at_floor].max()) - 1
        where = " in their class" if available < size else ""
        other_way = "" if rule.rate == "alpha" else ", or a per-input rate (--alpha, alpha=)"
        cautions.append(
            f"Inputs that score far above all calibration inputs are not flagged: {missed:,}. At "
            f"{rule.rate} {rule.level:g} that needs {needed:,} calibration inputs, and there are "
            f"{available:,}{where}. Give no level to flag them{other_way}."
        )
    span = result.evidence.calibration.span
    if span > 1 and size / span + 1 < 1 / rule.level:
        cautions.append(
            f"The {size:,} calibration inputs are related, and count as about {size / span:.0f} "
            f"independent ones. A rate of {rule.level:g} then holds only on average over fits. For "
            f"this detector to keep near it, fit on about {span / rule.level - size:,.0f} more."
        )
    return flags, cautions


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
