"""From a data frame, be it the user's or a file's, to `Inputs`."""

import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.data.tables.cells import ROLES, is_dressed_number, is_number, level_of, value_of
from bnnood.runtime.errors import BnnoodError, warn

_FEW_LEVELS = 20


class Table(NamedTuple):
    frame: Any
    name: str
    lines: Sequence[int] | None = None
    """Each row's line, if it was read from text."""
    has_header: bool = True

    def place(self, row: int, column: int) -> str:
        where = f"Row {row}" if self.lines is None else f"Line {self.lines[row]}"
        return f"{where} of {self.name}: column {self.frame.columns[column]}"


def is_frame(data: Any) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a frame has imported it.
    return pandas is not None and isinstance(data, pandas.DataFrame)


def as_frame(data: Any) -> Any:
    """A frame as it is, a series as its one row, or else None."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.Series):
        return data.to_frame().T.infer_objects()
    return data if is_frame(data) else None


def join_frames(frames: list[Any], name: str) -> Any:
    """pandas would fill a column that some of them lack with gaps."""
    for frame in frames:
        differing = frame.columns.symmetric_difference(frames[0].columns, sort=False)
        if len(differing):
            raise BnnoodError(f"Only some frames of {name} have the column {differing[0]}.")
    return sys.modules["pandas"].concat(frames)


def table_inputs(table: Table) -> Inputs:
    frame = table.frame
    if frame.columns.nlevels > 1:
        raise BnnoodError(f"The columns of {table.name} have several levels. Give each one name.")
    names = [str(name).strip().lower() for name in frame.columns]
    roles = _roles(names, table)
    kept = [column for column in range(len(names)) if column not in roles.values()]
    if not kept or frame.empty:
        raise BnnoodError(f"{table.name} has no rows, or no columns besides id, label and group.")
    numbers, found = zip(*(_read_column(table, column) for column in kept), strict=True)
    _require_clear_marks(table, kept)
    array = np.stack(numbers, axis=1)
    levels = {place: own for place, own in enumerate(found) if own}
    columns = [names[column] for column in kept]
    if levels and not table.has_header:
        raise BnnoodError(f"{table.name} has columns of text but no header. Add a row of names.")
    if not levels and table.lines is not None:
        _check_for_stray_integers(array, columns, table)
    about = {role: _annotations(table, column, role) for role, column in roles.items()}
    return Inputs(
        table.name,
        about.get("ids") or about.get("index") or frame.index.tolist(),
        array,
        labels=about.get("labels"),
        groups=about.get("groups"),
        columns=columns if table.has_header else None,
        levels=levels,
    )


def _roles(names: list[str], table: Table) -> dict[str, int]:
    """Which column holds the ids, the labels, the groups and the index, of those that are there."""
    roles: dict[str, int] = {}
    for column, name in enumerate(names):
        if name in ROLES and roles.setdefault(ROLES[name], column) != column:
            raise BnnoodError(
                f"{table.name} has both {names[roles[ROLES[name]]]!r} and {name!r} for its "
                f"{ROLES[name]}. Remove one of the two columns."
            )
    return roles


def _annotations(table: Table, column: int, role: str) -> list[Any] | None:
    """In a text file, ids stay text, and labels and groups that are all integers become them."""
    series = table.frame.iloc[:, column]
    if table.lines is None:
        return series.tolist()
    cells = series.fillna("").str.strip().tolist()
    if role in ("ids", "index"):
        return cells
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", cell) for cell in cells):
        return [int(value_of(cell)) for cell in cells]
    return [cell or None for cell in cells] if any(cells) else None


def _read_column(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """Numbers, with NaN for a gap. With any text, they are indices into its distinct values."""
    series = table.frame.iloc[:, column]
    if series.dtype.kind in "biuf":
        return _finite(series.to_numpy(np.float64, na_value=np.nan), table, column), []
    try:
        codes, distinct = series.factorize()
    except TypeError as error:
        raise BnnoodError(
            f"Column {series.name} holds several values in a cell. Give each its own column, "
            "or for embeddings pass np.stack(frame[column])."
        ) from error
    values = [*(value_of(str(cell)) for cell in distinct), np.nan]  # A gap has the code -1.
    words = {value for value in values if isinstance(value, str)}
    numbers = np.array([np.nan if value in words else value for value in values])[codes]
    present = _finite(numbers, table, column)[~np.isnan(numbers)]
    # "None" is Python's word for a gap. Among other words it is a category.
    if not words or (words == {"none"} and len(present)):
        return numbers, []
    word_rows = np.flatnonzero(np.array([value in words for value in values])[codes])
    first = f"{table.place(word_rows[0], column)} is {str(values[codes[word_rows[0]]])[:40]!r}"
    are_measured = len(np.unique(present)) > _FEW_LEVELS or np.any(present % 1)
    if are_measured and len(present) > len(word_rows):
        raise BnnoodError(f"{first}, among numbers. Correct it, or empty the cell.")
    if all(map(is_dressed_number, words)) and len(words) > min(_FEW_LEVELS, len(word_rows) / 2):
        raise BnnoodError(
            f"{first}. Save the numbers without units, currency signs or thousands separators."
        )
    names = [value if isinstance(value, str) else level_of(value) for value in values]
    levels = sorted(set(names) - {"nan"})
    index = {level: float(number) for number, level in enumerate(levels)}
    return np.array([index.get(name, np.nan) for name in names])[codes], levels


def _finite(numbers: np.ndarray, table: Table, column: int) -> np.ndarray:
    for row in np.flatnonzero(np.isinf(numbers)):
        raise BnnoodError(f"{table.place(row, column)} is 'inf'. Correct it, or empty the cell.")
    return numbers


def _require_clear_marks(table: Table, columns: list[int]) -> None:
    frame = table.frame.iloc[:, columns]
    text = frame.select_dtypes(exclude=["number", "bool"])
    numbers = [x for _, cells in text.items() for x in map(str, cells.unique()) if is_number(x)]
    commas = [cell.strip() for cell in numbers if "," in cell]
    pandas_met_points = table.lines is not None and text.shape != frame.shape
    has_points = pandas_met_points or any("." in cell for cell in numbers)
    could_be_thousands = all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    if commas and (has_points or could_be_thousands):
        raise BnnoodError(
            f"In {table.name}, the comma in {commas[0]!r} could mark decimals or thousands. Save "
            "the numbers with decimal points and no thousands separator."
        )


def _check_for_stray_integers(array: np.ndarray, names: list[str], table: Table) -> None:
    """Whole numbers in the first or last column, beside fractions, are likely ids or labels."""
    sample = array[:1000]
    whole = np.all(sample == np.round(sample), axis=0) & (np.ptp(sample, axis=0) > 0)
    if len(sample) < 5 or whole.sum() > 2 or whole.all() or not (whole[0] or whole[-1]):
        return
    message = (
        f"Column {names[0 if whole[0] else -1]} of {table.name} holds whole numbers among "
        "fractions. If it is an id, a label or a group, head it id, label or group"
    )
    if not table.has_header:
        raise BnnoodError(f"{message}; if not, add a header row with any other names.")
    warn(f"{message}. It was read as one of the measurements.")
