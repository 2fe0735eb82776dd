"""Delimited text as spreadsheets save it: any usual separator, empty rows, titles above."""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.tables.cells import is_number
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, atomic_path

MAX_TABLE_BYTES = 4 * 2**30
_SEPARATORS = "\t;|,"
"""In order of preference: where two fit, a comma is more likely a decimal mark."""
_SAMPLE_ROWS = 60


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def padded(self, width: int) -> list[str]:
        return self.cells + [""] * (width - len(self.cells))


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that hold anything, with their cells stripped."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise BnnoodError(
            f"{path} is over the limit of {MAX_TABLE_BYTES // 2**30} GiB for a table. "
            "Save it as .npy, which is streamed."
        )
    separator = _separator(path)
    return (_unswallowed(row, separator, path) for row in _split(path, separator))


def inert(value: Any) -> Any:
    """A cell to write. An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_table(
    path: PathLike, header: Iterable[str], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    """Atomically. Truth values are written in lower case, and None and NaN as nothing."""
    ending = "\r\n" if separator == "," else "\n"
    with (
        atomic_path(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file, delimiter=separator, lineterminator=ending)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    return inert(value)


def _unswallowed(row: Row, separator: str, path: Path) -> Row:
    """A note may run over several lines, but a stray quote would take whole rows into it."""
    if not "".join(row.cells).splitlines()[1:]:  # Nearly every row, so it must be quick.
        return row
    for column, cell in enumerate(row.cells):
        lines = cell.splitlines()
        least = 1 if separator == "\t" else max(2, column)
        if lines[1:] and any(line.count(separator) >= least for line in lines[min(column, 1) :]):
            raise BnnoodError(
                f"The cell {lines[0][:40]!r} of {path} starts with a quote that is not closed on "
                "its line, which hides the rows below it. Remove the quote, or close it."
            )
    return row


def _separator(path: Path) -> str:
    """The first separator that cuts most of the leading rows into several cells."""
    fitting: dict[str, int] = {}
    for separator in _SEPARATORS:
        sample = _sample(path, separator)
        if _is_cut(sample):
            has_numbers = any(map(is_number, sample[-1].cells))
            if has_numbers and not fitting:
                return separator
            fitting[separator] = _rows_of_one_width(sample)
    if fitting:  # One of them may just be punctuation in a column of text. The header lacks that.
        return max(fitting, key=fitting.__getitem__)
    return " " if _is_cut(_sample(path, " ")) else ","


def _sample(path: Path, separator: str) -> list[Row]:
    sample = list(islice(_split(path, separator), _SAMPLE_ROWS))
    if not sample:
        raise BnnoodError(f"{path} is empty.")
    return sample


def _is_cut(sample: list[Row]) -> bool:
    """A title sits at the top, so the later rows show the table's shape."""
    later = sample[len(sample) // 2 :]
    return 2 * sum(len(row.cells) > 1 for row in later) >= len(later)


def _rows_of_one_width(sample: list[Row]) -> int:
    return max(Counter(len(row.cells) for row in sample if len(row.cells) > 1).values())


def _split(path: Path, separator: str) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        try:
            for cells in reader:
                row = Row(reader.line_num, [cell.strip() for cell in cells])
                if any(row.cells):
                    yield row
        except UnicodeDecodeError as error:
            raise BnnoodError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from error
        except csv.Error as error:
            # The limit on a cell's length: a long row, cut with the wrong separator.
            if "field limit" not in str(error) or separator == ",":
                raise BnnoodError(f"Line {reader.line_num} of {path}: {error}.") from error
            yield Row(reader.line_num, ["?"])
