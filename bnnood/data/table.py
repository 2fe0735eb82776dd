"""Delimited text as spreadsheets save it: any usual separator, empty rows, titles above."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from bnnood.runtime.errors import BnnoodError

MAX_TABLE_BYTES = 4 * 2**30
_SEPARATORS = "\t;|, "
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
    return _split(path, _separator(path))


def inert(value: Any) -> Any:
    """A cell to write. An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _separator(path: Path) -> str:
    """The first separator that cuts most of the leading rows into the same several cells."""
    for separator in _SEPARATORS:
        sample = list(islice(_split(path, separator), _SAMPLE_ROWS))
        if not sample:
            raise BnnoodError(f"{path} is empty.")
        # A title sits at the top, so the later rows show the table's shape.
        widths = Counter(len(row.cells) > 1 for row in sample[len(sample) // 2 :])
        if widths[True] >= widths[False]:
            return separator
    return ","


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
