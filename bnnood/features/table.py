"""Features from a table or from given embeddings: the columns, each freed of its unit."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bnnood.data import survey
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features import columns as coding
from bnnood.features.columns import Columns
from bnnood.features.network import NetworkSource, choose_architecture
from bnnood.features.source import Encoded, FeatureKind, SourceOptions
from bnnood.runtime.checks import MAX_WIDTH, require_room
from bnnood.runtime.errors import BnnoodError, listed
from bnnood.runtime.storage import Saved, Tree

logger = logging.getLogger("bnnood")

_SURVEYED_ROWS = 1000
_MOST_LISTED = 20
_UNIT_NAME = re.compile(r"(|e|z|h|d|dim|vec|vector|unit|hidden|latent|.*emb[a-z]*)[\W_]*\d+\W?")
_WIDEST_TABLE = 255
_MOST_UNLIKE_SIZES = 30


@dataclass(frozen=True, eq=False, kw_only=True)
class TableSource(NetworkSource):
    kind = "table"
    columns: Columns
    are_embeddings: bool

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        if inputs.array is None or inputs.array.ndim != 2:
            return None
        reading = conversion_for(inputs)
        if options.as_given and not (reading.levels or reading.takes_gaps):
            return None
        require_room(4 * inputs.array.size, inputs.name)
        rows = reading.whole_table(inputs)
        are_embeddings = _are_embeddings(reading, _sample(rows))
        levels = reading.levels or (None,) * rows.shape[1]
        columns = coding.fit_columns(rows, levels, are_embeddings)
        _require_usable(columns, inputs)
        architecture, _ = choose_architecture(inputs, options)
        if are_embeddings:
            logger.info("Encoder: %s (embeddings, with each column scaled).", architecture)
        else:
            logger.info("Encoder: %s (a table). Its columns:", architecture)
            report_columns(columns, reading, rows)
        return cls(
            conversion=reading,
            architecture=architecture,
            columns=columns,
            are_embeddings=bool(are_embeddings),
        )

    @property
    def feature_kind(self) -> FeatureKind:
        if self.architecture != "linear":
            return "network"
        return "embeddings" if self.are_embeddings else "table"

    @cached_property
    def column_origins(self) -> np.ndarray | None:
        return self.columns.origins()

    @property
    def comparable_columns(self) -> np.ndarray | None:
        return self.columns.comparable()

    def encode(self, converted: np.ndarray) -> Encoded:
        unseen = coding.first_unseen(self.columns, converted)
        return Encoded(coding.encode_rows(self.columns, converted), unseen=unseen)

    def seen_once(self, inputs: Inputs) -> np.ndarray:
        if not (self.conversion.levels or self.conversion.takes_gaps):
            return super().seen_once(inputs)
        rows = self.conversion.whole_table(inputs)
        is_read = np.isin(np.arange(rows.shape[1]), self.columns.origins())
        return coding.seen_once(self.columns, rows, is_read)

    def accepting(self, inputs: Inputs) -> Self:
        """A new category joins those that have no flag of their own, so no row's code changes."""
        rows = self.conversion.whole_table(inputs)
        levels = list(self.conversion.levels or ())
        for column in np.flatnonzero(self.columns.is_closed).tolist():
            new = {
                inputs.cell(row, column) for row in np.flatnonzero(rows[:, column] == -1).tolist()
            }
            levels[column] = [*(levels[column] or ()), *sorted(map(str, new))]
        has_gaps = self.columns.has_gaps | np.isnan(rows).any(axis=0)
        return replace(
            self,
            conversion=self.conversion._replace(levels=tuple(levels) or None),
            columns=self.columns._replace(has_gaps=has_gaps),
        )

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        header["are_embeddings"] = self.are_embeddings
        return header, arrays | {"columns": self.columns._asdict()}

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        columns = Columns(**saved.arrays["columns"])
        are_embeddings = saved.header["are_embeddings"]
        return super().restore(
            saved, options, columns=columns, are_embeddings=are_embeddings, **common
        )


def conversion_for(inputs: Inputs) -> Conversion:
    plain = survey.for_embeddings(inputs)
    # A detector keeps the categories, but none of the texts.
    kept = {**(inputs.levels or {}), **dict.fromkeys(inputs.text_columns, ())}
    levels = tuple(map(kept.get, range(plain.shape[0]))) if kept else None
    starts = range(0, len(inputs), _SURVEYED_ROWS)
    has_gaps = any(np.isnan(inputs.rows(start, start + _SURVEYED_ROWS)).any() for start in starts)
    return plain._replace(kind="table", levels=levels, takes_gaps=has_gaps)


def _are_embeddings(reading: Conversion, sample: np.ndarray) -> bool:
    """A network's units are numbered, not named. None is a count, and they are of like sizes."""
    if reading.levels or not coding.looks_like_embeddings(sample):
        return False
    names = reading.columns or ()
    is_numbered_series = len({re.sub(r"\d+", "", name) for name in names}) == 1
    is_too_wide = is_numbered_series and len(names) > _WIDEST_TABLE
    if not (is_too_wide or all(map(_UNIT_NAME.fullmatch, names))):
        return False
    active = [values for column in sample.T if len(values := column[column != 0]) > 2]
    has_counts = any(len(np.unique(values)) > 2 and not np.any(values % 1) for values in active)
    small, large = np.quantile([np.mean(np.abs(values)) for values in active], [0.1, 0.9])
    return not has_counts and large < _MOST_UNLIKE_SIZES * small


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: max(1, len(rows) // _SURVEYED_ROWS)].astype(np.float64)


def _require_usable(columns: Columns, inputs: Inputs) -> None:
    if not (columns.scale.any() or len(columns.flag_column)):
        raise BnnoodError(
            f"The rows of {inputs.name} are all the same, apart from any keys and dates, so "
            "there is nothing to learn."
        )
    if len(columns.origins()) > MAX_WIDTH:
        raise BnnoodError(
            f"With a column for each category, {inputs.name} has {len(columns.origins()):,}; the "
            f"limit is {MAX_WIDTH:,}. Leave some out."
        )


def report_columns(columns: Columns, reading: Conversion, rows: np.ndarray) -> None:
    names_by_treatment = defaultdict(list)
    units = {spec.name: spec.unit for spec in reading.table.specs if spec.type == "number"}
    text_columns = reading.table.text_columns
    for column in range(rows.shape[1]):
        name = reading.column_name(column)
        name += f" ({units[name]})" if units.get(name) else ""
        if column in text_columns:
            names_by_treatment["free text"].append(name)
            continue
        names_by_treatment[_treatment(columns, column, rows[:, column])].append(name)
        if columns.has_gaps[column]:
            names_by_treatment["with gaps, which count as a value of their own"].append(name)
    for treatment, names in names_by_treatment.items():
        logger.info("  %s: %s", treatment, listed(names, _MOST_LISTED))


def _treatment(columns: Columns, column: int, values: np.ndarray) -> str:
    if np.isnan(values).all():
        return "empty, so any value counts"
    if columns.is_text[column]:
        is_closed = columns.is_closed[column]
        return "categorical" if is_closed else "categorical, so varied that a new value is ordinary"
    if not columns.scale[column]:
        return "constant, so any change counts"
    if columns.knee[column]:
        return "skewed, so standardised in logarithms"
    is_boolean = len(np.unique(values[~np.isnan(values)])) == 2
    return "boolean" if is_boolean else "numeric, standardised"
