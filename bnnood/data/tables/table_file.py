"""A CSV of inputs: one a row, with optional `id`, `label` and `group` columns."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data.tables.cells import code_text, plain_number, roles_of, value_of
from bnnood.data.tables.delimited import Row, read_rows
from bnnood.data.tables.table_header import find_table
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar

_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SAMPLE_ROWS = 60


def read_table_file(path: Path) -> dict[str, Any]:
    """The fields of `Inputs`: `array` and `levels`, and `columns`, `ids`, `labels` and `groups`."""
    rows = read_rows(path)
    header, used, leading = find_table(list(islice(rows, _SAMPLE_ROWS)), path)
    roles = _roles(header, used, path)
    names = {
        column: header[column] if header else str(column + 1)
        for column in used
        if column not in roles.values()
    }
    if not names:
        raise BnnoodError(f"{path} has no columns besides its id, label and group.")
    parser = _CellParser(path, names)
    about: dict[str, list[str]] = {role: [] for role in roles}
    with progress_bar("Reading", None, "row") as bar:
        for row in _body(chain(leading, rows), header, used, path):
            parser.add(row)
            for role, column in roles.items():
                about[role].append(row.cells[column])
            bar.update()
    if not parser.vectors:
        raise BnnoodError(f"{path} has a header but no rows.")
    parser.require_clear_marks()
    array = np.stack(parser.vectors)
    levels = code_text(array, parser.texts, parser.place)
    if not levels:
        _check_for_stray_integers(array, list(names.values()), header is not None, path)
    elif header is None:
        raise BnnoodError(f"{path} has columns of text but no header. Add a row that names them.")
    return {
        "array": array,
        "levels": levels,
        "columns": [name.lower() for name in names.values()] if header else None,
        "ids": about.get("ids") or about.get("index") or range(len(array)),
        "labels": _categories(about.get("labels", [])),
        "groups": _categories(about.get("groups", [])),
    }


def _roles(header: list[str] | None, used: list[int], path: Path) -> dict[str, int]:
    if header is None:
        return {}
    for column in used[1:]:
        if not header[column]:
            raise BnnoodError(f"Column {column + 1} of {path} has values but no name. Name it.")
    return roles_of({column: header[column] for column in used}, path)


def _body(
    rows: Iterable[Row], header: list[str] | None, used: list[int], path: Path
) -> Iterator[Row]:
    width = used[-1] + 1
    in_use = set(used)
    unused = [column for column in range(width) if column not in in_use]
    for row in rows:
        cells = row.padded(width)
        if header is not None and cells[:width] == header[:width]:
            continue  # Files joined end to end repeat their header.
        if any(cells[width:]) or any(cells[column] for column in unused):
            raise BnnoodError(f"Line {row.line} of {path} has more values than the rows above it.")
        if _SUMMARY.fullmatch(cells[used[0]]):
            raise BnnoodError(f"Line {row.line} of {path} is a {cells[used[0]]!r} row. Remove it.")
        if len(row.cells) < width:
            raise BnnoodError(
                f"Line {row.line} of {path} has fewer cells than the table has columns. Remove "
                "it if it is a note or was cut short. A gap needs its separator."
            )
        if row.filled == 1 and len(used) > 2 and " " in cells[used[0]]:
            raise BnnoodError(f"Line {row.line} of {path} looks like a note, not a row. Remove it.")
        yield Row(row.line, cells)


class _CellParser:
    """Collects the rows' numbers and text. It reads decimal points or decimal commas."""

    def __init__(self, path: Path, names: dict[int, str]) -> None:
        self.path = path
        self.names = names
        self.vectors: list[np.ndarray] = []
        self.lines: list[int] = []
        self.texts: dict[int, dict[int, str]] = defaultdict(dict)
        self.has_point = False
        self.has_decimal_comma = False
        self.first_comma: tuple[int, str] | None = None

    def add(self, row: Row) -> None:
        cells = [row.cells[column] for column in self.names]
        vector = self._plain_numbers(cells)
        if vector is None:
            vector = self._any_cells(cells, row.line)
        self.vectors.append(vector)
        self.lines.append(row.line)
        infinite = np.flatnonzero(np.isinf(vector))
        if len(infinite):
            raise BnnoodError(
                f"{self.place(-1, infinite[0])} is {cells[infinite[0]][:40]!r}, not a finite "
                "number. Correct it, or empty the cell."
            )

    def place(self, row: int, column: int) -> str:
        return f"Line {self.lines[row]} of {self.path}: column {list(self.names.values())[column]}"

    def _plain_numbers(self, cells: list[str]) -> np.ndarray | None:
        """The quick way, for a row of nothing else."""
        joined = "".join(cells)
        if "_" in joined:
            return None
        try:
            vector = np.array(cells, np.float64)
        except ValueError:
            return None
        self.has_point |= "." in joined
        return vector

    def _any_cells(self, cells: list[str], line: int) -> np.ndarray:
        vector = np.full(len(cells), np.nan)
        for column, cell in enumerate(cells):
            value = value_of(cell)
            if isinstance(value, str):
                self.texts[column][len(self.vectors)] = sys.intern(value)
                continue
            vector[column] = value
            self.has_point |= "." in cell
            if "," in cell:
                self.first_comma = self.first_comma or (line, cell)
                self.has_decimal_comma |= not _THOUSANDS.fullmatch(cell)
        return vector

    def require_clear_marks(self) -> None:
        if self.first_comma and (self.has_point or not self.has_decimal_comma):
            line, cell = self.first_comma
            raise BnnoodError(
                f"Line {line} of {self.path}: the comma in {cell!r} could mark decimals or "
                "thousands. Save the numbers with decimal points and no thousands separator."
            )


def _check_for_stray_integers(
    embedding: np.ndarray, names: list[str], has_header: bool, path: Path
) -> None:
    """Whole numbers in the first or last column, beside fractions, are likely ids or labels."""
    sample = embedding[:1000]
    whole = np.all(sample == np.round(sample), axis=0) & (np.ptp(sample, axis=0) > 0)
    if len(sample) < 5 or whole.sum() > 2 or whole.all() or not (whole[0] or whole[-1]):
        return
    message = (
        f"Column {names[0 if whole[0] else -1]} of {path} holds whole numbers among fractions. "
        "If it is an id, a label or a group, head it id, label or group"
    )
    if not has_header:
        raise BnnoodError(f"{message}; if not, add a header row with any other names.")
    warn(f"{message}. It was read as one of the measurements.")


def _categories(cells: list[str]) -> list[Any] | None:
    if not any(cells):
        return None
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", cell) for cell in cells):
        return [int(float(plain_number(cell))) for cell in cells]
    return [cell or None for cell in cells]
