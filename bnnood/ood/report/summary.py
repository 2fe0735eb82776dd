"""What was flagged and what that promises, in plain words, for the terminal and the report."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bnnood.data.tables.delimited import write_table
from bnnood.data.texts import excerpt
from bnnood.ood.scoring.regions import level_for
from bnnood.ood.scoring.result import Result, columns_of, decide
from bnnood.ood.scoring.shift import FEWEST_INPUTS
from bnnood.runtime import places
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.stats.flags import Rule
from bnnood.stats.permutation import PERMUTATIONS

SHIFT_LEVEL = 0.01
"""Strict, since a nightly job meets it every night."""
_SHOWN_CHARACTERS = 80
_LISTED = 10
_PROMISES = {
    "alpha": "Per-input rate {level}: an ordinary input has at most a {level} chance of a flag, so "
    "on average up to {expected:,g} flags here are false alarms.",
    "fdr": "False discovery rate {level} ({procedure}): on average over batches, at most {level} "
    "of the flagged inputs are in fact ordinary.",
    "default": "No level was given: about {level} of the flags or fewer should be false. Past the "
    "highest calibration score, that rests on a model of the tail.",
    "fwer": "Family-wise error rate {level} ({procedure}): the chance that even one ordinary input "
    "in this batch is flagged is at most {level}.",
}
_CAUSES = {
    "unfamiliar inputs": "It holds unfamiliar inputs",
    "class mix": "Its mix of classes has changed",
    "drift": "It has drifted",
}
_PROCEDURE_NAMES = {
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
    "storey": "Storey",
    "holm": "Holm",
}


class Summary:
    """A result's flags under one rule."""

    def __init__(self, result: Result, rule: Rule, shift_level: float = SHIFT_LEVEL) -> None:
        self.result, self.rule, self.shift_level = result, rule, shift_level
        self.flags, self.cautions = decide(result, rule)
        self.columns = columns_of(result, self.flags)
        self.calibration_size = len(result.calibration_scores)
        self.is_shifted = result.shift.p_value <= shift_level
        self.unflagged_suspects = int(np.sum(result.suspect & ~self.flags))

    @property
    def mask_level(self) -> float | None:
        """An ordinary image's chance of any region, or None if the detector marks no regions."""
        if not self.result.evidence.has_masks:
            return None
        return level_for(self.rule, len(self.result.calibration_scores))

    def most_unusual(self, count: int, and_all_flagged: bool = False) -> list[dict[str, Any]]:
        """Rows of the table by p-value, and equal ones by score. Per class, the orders differ."""
        order = np.lexsort((-self.result.score, self.result.p_value))
        is_shown = (np.arange(len(order)) < count) | (self.flags[order] & and_all_flagged)
        rows = order[is_shown].tolist()
        return [
            {name: column[row] for name, column in self.columns.items()}
            | {"row": row, "verdict": self._verdict(row)}
            for row in rows
        ]

    def write_csv(self, path: PathLike) -> None:
        write_table(path, self.columns, zip(*self.columns.values(), strict=True))

    def lines(self) -> Iterator[str]:
        """For the terminal."""
        yield f"{self.headline}."
        yield self.promise
        if self.unflagged_suspects:
            yield self.suspect_promise
        for entry in self.most_unusual(_LISTED):
            yield "  {verdict:12} p = {p_value:<8.2g} score {score:<9.4g} {id!s}".format(**entry)
            place = self.result.evidence.locate(entry["row"])
            if text := place and excerpt(*place):
                yield f"  {'':12} {text[:_SHOWN_CHARACTERS]}"
            if entry["is_ood"] or entry["suspect"]:
                yield f"  {'':12} {entry['reason']}"
        yield self.shift

    def to_dict(self) -> dict[str, Any]:
        """docs/files.md describes it. Later releases may add keys, and never remove one."""
        decision = {"level": self.shift_level, "shifted": self.is_shifted}
        changes = {"changes": [change.to_dict() for change in self.result.shift.changes]}
        return {
            "inputs": len(self.flags),
            "flagged": int(self.flags.sum()),
            "suspect": int(self.result.suspect.sum()),
            **self.rule._asdict(),
            "suspect_rate": self.result.suspect_rate,
            "calibration_size": self.calibration_size,
            "shift": self.result.shift._asdict() | changes | decision,
            "cautions": self.cautions,
            "masks": self._masks(),
        }

    @property
    def headline(self) -> str:
        inputs = "input" if len(self.flags) == 1 else "inputs"
        flagged = f"{self.flags.sum():,} of {len(self.flags):,} {inputs} flagged as unfamiliar"
        more = "more " if self.flags.any() else ""
        suspects = self.unflagged_suspects
        return f"{flagged}; {suspects:,} {more}suspect" if suspects else flagged

    @property
    def promise(self) -> str:
        return _PROMISES["default" if self.rule.extrapolates else self.rule.rate].format(
            level=f"{100 * self.rule.level:g}%",
            expected=round(self.rule.level * len(self.flags), 2),
            procedure=_PROCEDURE_NAMES.get(self.rule.procedure),
        )

    @property
    def suspect_promise(self) -> str:
        rate = self.result.suspect_rate
        expected = round(rate * len(self.flags), 1)
        return (
            "A suspect input is extreme on its own. An ordinary input has at most a "
            f"{100 * rate:.2g}% chance of that, so on average up to {expected:,g} here would be."
        )

    @property
    def shift(self) -> str:
        if len(self.flags) < FEWEST_INPUTS:
            return f"Too few inputs to test the batch as a whole, which takes {FEWEST_INPUTS}."
        shift = self.result.shift
        relation = "at most" if shift.p_value <= 1 / (PERMUTATIONS + 1) else "="
        test = f"(p {relation} {shift.p_value:.2g}, against a level of {100 * self.shift_level:g}%)"
        if not self.is_shifted or shift.cause is None:
            return f"No sign that the batch as a whole has shifted {test}."
        size = f", by {shift.size:.2g} SD" if shift.size else ""
        cause = f"{_CAUSES[shift.cause]}: {shift.detail}"
        return f"The batch as a whole has shifted {test}{size}. {cause}."

    def _masks(self) -> dict[str, Any] | None:
        level = self.mask_level
        if level is None:
            return None
        heat_maps = self.result.heat_maps
        threshold = heat_maps.threshold(level)
        rows = np.flatnonzero(heat_maps.peaks > threshold).tolist()
        folder = places.common_folder(self.result.id)
        images = []
        with progress_bar("Outlining", len(rows), "image") as bar:
            for row in rows:
                name = places.shortened(self.result.id[row], folder)
                regions = [region._asdict() for region in heat_maps.regions(row, level)]
                images.append(
                    {"id": str(name), "flagged": bool(self.flags[row]), "regions": regions}
                )
                bar.update()
        return {"alpha": level, "threshold": threshold, "images": images}

    def _verdict(self, row: int) -> str:
        if self.flags[row]:
            return "flagged"
        return "suspect" if self.result.suspect[row] else "not flagged"
