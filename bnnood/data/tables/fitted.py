"""What a detector remembers of its table, by which later ones are put in the same form."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.data.tables.cells import is_number, level_of
from bnnood.runtime.checks import require_finite
from bnnood.runtime.errors import BnnoodError, listed, warn

_LARGEST = float(np.finfo(np.float32).max)


class FittedTable(NamedTuple):
    """The fields of a `Conversion` that are about columns."""

    columns: tuple[str, ...] | None
    levels: tuple[Sequence[str] | None, ...] | None
    takes_gaps: bool
    schema: tuple[dict[str, Any], ...] | None

    def column_name(self, column: int) -> str:
        return self.columns[column] if self.columns else f"column {column}"

    def matched(self, inputs: Inputs) -> Inputs:
        """With just the fitted features, in their order."""
        return _in_order(self.columns, inputs)

    def coded(self, rows: np.ndarray, inputs: Inputs, start: int) -> np.ndarray:
        """In float64, and with each category as its index among the fitted ones, or as -1."""
        values = rows.astype(np.float64)
        may_have_gaps = self.takes_gaps or inputs.levels is not None
        is_refused = np.abs(values) > _LARGEST if may_have_gaps else ~(np.abs(values) <= _LARGEST)
        if is_refused.any():
            require_finite(np.where(is_refused, np.nan, 0), inputs.name, start)
        fitted = {column: own for column, own in enumerate(self.levels or ()) if own is not None}
        given = inputs.levels or {}
        require_no_text(inputs, but=fitted)
        for column, own in fitted.items():
            values[:, column] = _recoded(values[:, column], given.get(column), own)
        return values


def require_no_text(inputs: Inputs, but: Iterable[int] = ()) -> None:
    for column in (inputs.levels or {}).keys() - set(but):
        assert inputs.levels is not None
        assert inputs.columns is not None
        text = next(level for level in inputs.levels[column] if not is_number(level))
        raise BnnoodError(
            f"Column {inputs.columns[column]} of {inputs.name} holds {text[:40]!r}, where the "
            "detector takes numbers. Correct it, or fit again on a table like this one."
        )


def _in_order(fitted: tuple[str, ...] | None, inputs: Inputs) -> Inputs:
    given = inputs.columns
    if not fitted or not given or tuple(given) == fitted:
        return inputs
    if sorted(fitted) == sorted(set(given)) == sorted(given):
        assert inputs.array is not None
        order = [given.index(name) for name in fitted]
        levels = {order.index(column): own for column, own in (inputs.levels or {}).items()}
        return replace(inputs, array=inputs.array[:, order], columns=fitted, levels=levels)
    missing = [name for name in fitted if name not in given]
    extra = [name for name in given if name not in fitted]
    problems = [f"it lacks {listed(missing)}"] if missing else []
    problems += [f"it adds {listed(extra)}"] if extra else []
    message = (
        f"The columns of {inputs.name} differ from the fitted ones: "
        f"{', and '.join(problems) or 'it has repeated names'}."
    )
    if len(missing) < len(fitted) or len(given) != len(fitted):
        raise BnnoodError(f"{message} Use the same names.")
    if not (all(map(str.isdigit, fitted)) or all(map(str.isdigit, given))):
        warn(f"{message} They share no name, so they are matched by position.")
    return inputs


def _recoded(codes: np.ndarray, given: Sequence[str] | None, fitted: Sequence[str]) -> np.ndarray:
    index = {level: number for number, level in enumerate(fitted)}
    is_present = ~np.isnan(codes)
    distinct, position = np.unique(codes[is_present], return_inverse=True)
    names = [level_of(code) if given is None else given[int(code)] for code in distinct]
    recoded = codes.copy()
    recoded[is_present] = np.array([index.get(name, -1) for name in names])[position]
    return recoded
