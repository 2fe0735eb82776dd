"""Why an input got its score: in words, and by its nearest ordinary inputs."""

from typing import NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.features.source import Source
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import State
from bnnood.ood.methods.examples import KNOWN
from bnnood.ood.reference_index import ReferenceIndex
from bnnood.ood.sample import sample_of
from bnnood.ood.scoring.changes import Legend
from bnnood.ood.scoring.scorer import Scored, is_frozen
from bnnood.ood.scoring.shift import Names, Related, Shift, Side, compare_batch
from bnnood.ood.views import TEXT_VIEW, VIEWS
from bnnood.runtime.errors import BnnoodError

_NOTABLE_SHARE = 0.25


class Evidence(NamedTuple):
    inputs: Inputs
    source: Source
    state: State
    reference_index: ReferenceIndex
    scored: Scored
    calibration: Calibration
    kept: dict[int, Inputs] | None = None
    """Of an iterable, `inputs` has only the ids. These are its most unusual inputs, by row."""

    def locate(self, row: int) -> tuple[Inputs, int] | None:
        """Where an input can be read again."""
        if self.kept is None:
            return self.inputs, row
        return (self.kept[row], 0) if row in self.kept else None

    @property
    def has_heat_maps(self) -> bool:
        return self.source.feature_kind == "photographs"

    @property
    def has_masks(self) -> bool:
        return self.calibration.peaks is not None

    def nearest_rows(self) -> np.ndarray:
        """`(inputs, 3)` rows of the bank, or no columns if the detector keeps none."""
        nearest = self.scored.explanation.nearest
        if nearest is None or self.reference_index.classes is None:
            return np.zeros((len(self.inputs), 0), np.int32)
        return nearest[:, : len(self.reference_index.classes)]

    def nearest_ids(self) -> np.ndarray:
        rows = self.nearest_rows()
        return self.reference_index.bank_ids()[rows] if rows.size else rows

    def reason(self, row: int) -> str:
        conversion = self.source.conversion
        unseen = self.scored.unseen[row]
        if unseen >= 0:
            name = conversion.column_name(unseen)
            place = self.locate(row)
            if place is None:
                return f"{name} has a gap or a category that fitting never saw"
            inputs, row = place
            value = inputs.cell(row, unseen)
            if value is None:
                return f"{name} has a gap, which it never had in fitting"
            return f"{name} is {value!r}, a category that fitting never saw"
        parts = self.scored.explanation.parts
        if KNOWN in parts and parts[KNOWN][row] > _NOTABLE_SHARE * self.scored.score[row]:
            return "like a known outlier"
        strongest = max((name for name in parts if name != KNOWN), key=lambda x: parts[x][row])
        if strongest not in VIEWS:
            return "a high " + next(name for name in parts if name != "unseen") + " score"
        words = f"{VIEWS[strongest].reason} ({strongest} view)"
        columns = [] if strongest == TEXT_VIEW else self._columns(row)
        return f"{words}; most of all in {', '.join(columns)}" if columns else words

    def shift(self, flagged: float) -> Shift:
        batch = as_side(self.reference_index, self.scored)
        ordinary = self.calibration.sample
        if ordinary is None:
            ordinary, batch = _scores_only(self.calibration.scores), _scores_only(batch.scores)
        columns = None
        spans = self.calibration.spans
        comparable = self.source.comparable_columns
        origins = self.source.column_origins
        are_columns = is_frozen(self.state)
        legend = Legend.of(self.source, batch.points.shape[1]) if are_columns else None
        if are_columns and origins is not None and len(origins) == batch.points.shape[1]:
            ordinary, batch = (
                x._replace(points=x.points[:, comparable]) for x in (ordinary, batch)
            )
            spans = None if spans is None else np.r_[spans[0], spans[1:][comparable]]
            if self._names_columns:
                columns = [self.source.conversion.column_name(x) for x in origins[comparable]]
        labels = self.reference_index.class_labels()
        names = Names(self.source.classes if labels is None else labels, columns, legend)
        sizes = len(self.calibration.scores), len(self.scored.score)
        related = None if spans is None else Related(spans, sizes)
        is_cross_fitted = bool(self.calibration.is_cross_fitted)
        return compare_batch(ordinary, batch, names, is_cross_fitted, related, flagged)

    def require(self, row: int) -> tuple[Inputs, int]:
        place = self.locate(row)
        if place is None:
            raise BnnoodError(
                f"Of an iterable, only the {len(self.kept or ())} most unusual inputs are kept, "
                f"and input {row} is not one. Score it on its own."
            )
        return place

    @property
    def _names_columns(self) -> bool:
        """A network's units mean nothing to a reader, unless the user has named them."""
        return self.source.feature_kind == "table" or bool(self.source.conversion.columns)

    def _columns(self, row: int) -> list[str]:
        origins = self.source.column_origins
        found = self.scored.explanation.columns
        conversion = self.source.conversion
        if origins is None or found is None or not self._names_columns:
            return []
        names = (conversion.column_name(origins[column]) for column in found[row] if column >= 0)
        return list(dict.fromkeys(names))


def assigned_classes(reference_index: ReferenceIndex, scored: Scored) -> np.ndarray:
    """The class of the nearest ordinary input, since a classifier rarely predicts a rare class."""
    nearest = scored.explanation.nearest
    if nearest is None or reference_index.classes is None:
        return scored.predicted
    return reference_index.classes[np.minimum(nearest[:, 0], len(reference_index.classes) - 1)]


def as_side(reference_index: ReferenceIndex, scored: Scored) -> Side:
    assert scored.sample is not None
    rows, points = scored.sample
    return Side(scored.score[rows], assigned_classes(reference_index, scored)[rows], points)


def _scores_only(scores: np.ndarray) -> Side:
    sample = sample_of(np.zeros((len(scores), 0)))
    return Side(scores[sample.rows], np.zeros(len(sample.rows), int), sample.points)
