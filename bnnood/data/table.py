"""Delimited text as spreadsheets save it: any usual separator, empty rows, titles above."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from bnnood.data.cells import is_number
from bnnood.runtime.errors import BnnoodError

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
    return _split(path, _separator(path))


def inert(value: Any) -> Any:
    """A cell to write. An apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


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
