"""What a detector remembers of its table, by which later ones are put in the same form."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import prose
from bnnood.data.inputs import Inputs, text_places
from bnnood.data.tables.cells import level_of
from bnnood.data.tables.column import plain_names
from bnnood.data.tables.schema import ROLE_NAMES, ColumnSpec
from bnnood.runtime.checks import require_finite
from bnnood.runtime.errors import BnnoodError, listed, warn

Located = list[tuple[int, ColumnSpec]]
BARE_NUMBER = "bare number"
"""The type of the numbers of a detector that was saved with no schema."""
_LARGEST = float(np.finfo(np.float32).max)


class FittedTable(NamedTuple):
    """The fields of a `Conversion` that are about columns."""

    columns: tuple[str, ...] | None
    levels: tuple[Sequence[str] | None, ...] | None
    takes_gaps: bool
    schema: tuple[dict[str, Any], ...] | None

    @property
    def specs(self) -> list[ColumnSpec]:
        """Empty after fitting on a bare array whose columns were all features."""
        if self.schema is not None:
            return [ColumnSpec(**spec) for spec in self.schema]
        levels = self.levels or (None,) * len(self.columns or ())
        return [
            ColumnSpec(name, "feature" if own is None else "category", BARE_NUMBER)
            for name, own in zip(plain_names(self.columns or ()), levels, strict=False)
        ]

    @property
    def text_columns(self) -> list[int]:
        return text_places(self.schema)

    @property
    def is_one_text(self) -> bool:
        return self.text_columns == [0] and len(self.levels or ()) == 1

    def column_name(self, column: int) -> str:
        if self.columns:
            return self.columns[column]
        if self.is_one_text:
            return "the text"
        numbers = [spec.name for spec in self.specs if spec.is_feature]
        return f"column {numbers[column] if numbers else column}"

    def locate(self, names: Sequence[str], has_header: bool, source: str) -> Located:
        """Each of a later table's columns with its spec. The features are in the fitted order."""
        specs = self.specs
        features = [spec.name for spec in specs if spec.is_feature]
        places = {name: place for place, name in enumerate(names)}
        are_named = has_header and bool(self.columns)
        known = {spec.name for spec in specs} if are_named else set()
        about = [
            (places[name], ColumnSpec(name, role, gives_ids=role == "id"))
            for name, role in ROLE_NAMES.items()
            if name in places and name not in known
        ]
        unknown = [name for name in names if name not in known and name not in ROLE_NAMES]
        missing = [name for name in features if name not in places]
        by_name = [(places[x.name], x) for x in specs if are_named and x.name in places] + about
        if are_named and not missing and not unknown:
            return by_name

        if self.is_one_text and not are_named and len(unknown) > 1:
            return [(places[_text_among(unknown, source)], specs[0]), *about]
        in_order = _of_width(specs, len(unknown))
        if are_named:
            problems = [f"it lacks {listed(missing)}"] if missing else []
            problems += [f"it adds {listed(unknown)}"] if unknown else []
            message = f"The columns of {source} differ from the fitted ones: "
            message += ", and ".join(problems)
            if len(missing) < len(features) or in_order is None:
                raise BnnoodError(f"{message}. Use the same names.")
            if not (all(map(str.isdigit, features)) or all(map(str.isdigit, unknown))):
                warn(f"{message}. They share no name, so they are matched by position.")
        # If the width is wrong, `Conversion.batched` says so.
        in_order = in_order or [ColumnSpec(name, "feature") for name in unknown]
        return [(places[name], x) for name, x in zip(unknown, in_order, strict=True)] + by_name

    def matched(self, inputs: Inputs) -> Inputs:
        """With just the fitted features, in their order, if it was not opened that way."""
        array = inputs.array
        if array is None or array.ndim > 2 or not (self.schema or self.columns):
            return inputs
        if inputs.columns and self.columns:
            if tuple(inputs.columns) == self.columns:
                return inputs
            found = self.locate(inputs.columns, True, inputs.name)
        else:
            found = list(enumerate(_of_width(self.specs, array.shape[-1]) or ()))
        order = [place for place, spec in found if spec.is_feature]
        if not found or order == list(range(array.shape[-1])):
            return inputs
        clocks = [place for place, spec in found if spec.gives_times]
        times = np.array(array[..., clocks[0]], np.float64, ndmin=1) if clocks else inputs.times
        levels = inputs.levels and {order.index(x): own for x, own in inputs.levels.items()}
        features = np.asarray(array)[..., order]
        inputs = replace(inputs, array=features, columns=self.columns, levels=levels, times=times)
        return replace(inputs, schema=self.schema) if inputs.text_columns else inputs

    def coded(self, rows: np.ndarray, inputs: Inputs, start: int) -> np.ndarray:
        """In float64. A category is its index among those fitted, or -1. A text is a digest."""
        values = rows.astype(np.float64)
        may_have_gaps = self.takes_gaps or inputs.levels is not None
        if not -_LARGEST <= float(rows.min()) <= float(rows.max()) <= _LARGEST:
            sizes = np.abs(values)
            is_refused = sizes > _LARGEST if may_have_gaps else ~(sizes <= _LARGEST)
            require_finite(np.where(is_refused, np.nan, 0), inputs.name, start)
        fitted = {column: own for column, own in enumerate(self.levels or ()) if own is not None}
        given = inputs.levels or {}
        require_no_text(inputs, but=fitted)
        texts = self.text_columns
        for column, own in fitted.items():
            if column not in texts:
                values[:, column] = _recoded(values[:, column], given.get(column), own)
            elif column in inputs.text_columns:
                values[:, column] = [prose.digest(given[column][int(x)]) for x in rows[:, column]]
            else:
                raise BnnoodError(
                    f"The detector takes {self.column_name(column)} as text, and {inputs.name} has "
                    "none there. Give a list of strings, or a table like the fitted one."
                )
        return values


def require_no_text(inputs: Inputs, but: Collection[int] = ()) -> None:
    for column, levels in (inputs.levels or {}).items():
        if column not in but:
            name = inputs.columns[column] if inputs.columns else column
            raise BnnoodError(
                f"Column {name} of {inputs.name} holds categories, such as {levels[-1][:40]!r}, "
                "where the detector takes numbers. Give numbers, or leave the column out."
            )


def _text_among(names: Sequence[str], source: str) -> str:
    """For a detector that was fitted on texts alone, and so knows no name."""
    named = list(filter(prose.TEXT_NAMES.fullmatch, names))
    if len(named) != 1:
        raise BnnoodError(
            f"The detector takes one text, and {source} has the columns {listed(names)}. Call "
            "just one of them `text`."
        )
    return named[0]


def _of_width(specs: list[ColumnSpec], width: int) -> list[ColumnSpec] | None:
    """Without names, a table has just the features; or all columns, perhaps less its labels."""
    choices = (
        [spec for spec in specs if spec.is_feature],
        specs,
        [spec for spec in specs if spec.role != "label"],
        [spec for spec in specs if spec.is_feature or spec.name not in ROLE_NAMES],
    )
    return next((choice for choice in choices if len(choice) == width), None)


def _recoded(codes: np.ndarray, given: Sequence[str] | None, fitted: Sequence[str]) -> np.ndarray:
    index = {level: number for number, level in enumerate(fitted)}
    is_present = ~np.isnan(codes)
    distinct, position = np.unique(codes[is_present], return_inverse=True)
    names = [level_of(code) if given is None else given[int(code)] for code in distinct]
    recoded = codes.copy()
    recoded[is_present] = np.array([index.get(name, -1) for name in names])[position]
    return recoded
