"""Rows that are about a table and not part of it: units below the header, totals and notes."""

import logging
import re

import numpy as np

from bnnood.data.tables.cells import GAPS, plain_text, plain_unit, quantity_of
from bnnood.data.tables.column import Column, columns_of
from bnnood.data.tables.dates import is_date
from bnnood.data.tables.frames import Table
from bnnood.runtime.errors import BnnoodError

logger = logging.getLogger("bnnood")

_SUMMARY = r"\s*(grand |sub)?(totals?|sum|mean|average):?\s*"
_FAILURE = re.compile(r"#.+|err(or)?|fail(ed)?|unknown|missing|none|invalid|offline|timeout|tbd")
_LONGEST_UNIT = 24
_SAMPLED_ROWS = 200


def without_row_of_units(table: Table) -> Table:
    """It has no number, and words that never recur, some of them above numbers."""
    frame = table.frame
    if len(frame) < 2 or not table.has_header:
        return table
    first = frame.iloc[0]
    if not all(isinstance(cell, str) for cell in first.dropna()):
        return table
    cells = [plain_text(cell) if isinstance(cell, str) else "" for cell in first]
    cells = ["" if cell in GAPS else cell for cell in cells]
    if not any(cells) or not all(map(_could_be_unit, filter(None, cells))):
        return table
    below = columns_of(table._replace(frame=frame.iloc[1:_SAMPLED_ROWS]))
    headed = [(cell, column) for cell, column in zip(cells, below, strict=True) if cell]
    if all(column.type != "number" for _, column in headed):
        return table
    if any(cell in map(plain_text, map(str, column.sample)) for cell, column in headed):
        return table
    logger.info("%s holds the columns' units, and is no input.", table.place(0))
    lines = None if table.lines is None else table.lines[1:]
    index = frame.index[1:] if table.lines is None else range(len(frame) - 1)
    units = [plain_unit(cell) for cell in cells]
    return table._replace(frame=frame.iloc[1:].set_axis(index), lines=lines, units=units)


def require_plain_rows(table: Table, columns: list[Column]) -> None:
    """Only people's files have these."""
    if table.lines is None or columns[0].is_native:
        return
    first = columns[0].series.fillna("").astype(str).str.strip()
    summaries = np.flatnonzero(first.str.fullmatch(_SUMMARY, case=False))
    are_names = columns[0].type == "date" or first.nunique() > max(10, 0.9 * len(first))
    for row in summaries[:3]:
        is_alone = np.sum(first == first.iloc[row]) == 1
        is_subtotal = first.iloc[row].lower().startswith("sub")
        if is_subtotal or (is_alone and (are_names or _sums_up(row, columns[1:]))):
            raise BnnoodError(f"{table.place(row)} is a {first.iloc[row]!r} row. Remove it.")
    if len(columns) > 2:
        is_lone = (table.frame.count(axis=1) == 1) & first.str.contains(" ")
        for row in np.flatnonzero(is_lone).tolist():
            is_category = np.sum(first == first.iloc[row]) > 1
            if not (is_category or is_date(plain_text(first.iloc[row]))):
                raise BnnoodError(f"{table.place(row)} looks like a note, not a row. Remove it.")


def _could_be_unit(text: str) -> bool:
    is_value = quantity_of(text) and not text.startswith("1/")
    return not (is_value or is_date(text) or _FAILURE.fullmatch(text) or text[_LONGEST_UNIT:])


def _sums_up(row: int, columns: list[Column]) -> bool:
    """`average` may be a category. It is not if the row holds the others' sums or means."""
    matches = []
    for column in columns:
        if column.type != "number" or np.isnan(value := column.rough_numbers[row]):
            continue
        others = np.delete(column.rough_numbers, row)
        others = others[np.isfinite(others)]
        if len(others) > 1:
            is_sum = abs(value - others.sum()) <= 0.005 * abs(value)
            is_mean = len(others) > 4 and abs(value - others.mean()) < 0.002 * others.std()
            matches.append(bool(value and is_sum) or is_mean)
    return 2 * sum(matches) > len(matches)
