"""Delimited text as spreadsheets save it. pandas reads it, once its separator is known."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import prose
from bnnood.data.tables.cells import is_number
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, atomic_path

MAX_TABLE_BYTES = 4 * 2**30
SAMPLE_ROWS = 60
UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = "\t;|,"
"""In order of preference: where two fit, a comma is more likely a decimal mark."""
_QUOTED_CELL = re.compile(r'(^|[\t;|,]) *"((?:[^"]++|"")*+)("?)', re.MULTILINE)


class Row(NamedTuple):
    line: int
    """As a spreadsheet counts them, so a cell with a line break adds none."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def read_text(path: Path, encoding: str | None) -> str:
    """Unpacked, if its name says that it is compressed."""
    opener = UNPACKERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rb") as file:
            is_over = file.seek(MAX_TABLE_BYTES) == MAX_TABLE_BYTES and file.read(1)
        if not is_over:
            with opener(path, "rt", encoding=encoding or "utf-8") as file:
                return file.read().removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError as error:
        raise BnnoodError(
            f'{path} is not {encoding or "UTF-8"} text. Save it as "CSV UTF-8", or name its '
            "encoding with --encoding (encoding=): Excel's is mostly cp1252, or else utf-16."
        ) from error
    except LookupError as error:
        raise BnnoodError(f"Unknown encoding {encoding!r}. Give one such as cp1252.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise BnnoodError(f"Cannot read {path}: {error}.") from error
    raise BnnoodError(
        f"{path} is over the limit of {MAX_TABLE_BYTES // 2**30} GiB for a table. "
        "Save it as .npy, which is streamed."
    )


class DelimitedFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        text = read_text(path, encoding)
        if "\0" in text:
            raise BnnoodError(
                f"{path} holds null characters. If it is text, give --encoding utf-16 (encoding=)."
            )
        self._content = text.encode()
        lines = (_QUOTED_CELL.sub(r"\1text", text) if '"' in text else text).split("\n")
        self.path = path
        self.separator = _separator(lines, path)
        self.widths = np.array([len(_cut(line, self.separator)) for line in lines])
        """How many cells each line has. pandas pads a short one without a word."""
        if '"' in text:
            _require_closed_quotes(text, self.separator, path)

    def read(
        self, first_line: int = 1, dtype: Any = str, count: int | None = None, decimal: str = "."
    ) -> Any:
        """A frame with numbered columns, indexed by line. An empty cell is NaN."""
        import pandas

        # Before 3.1, pandas rounds the last digit unless it is told not to.
        is_exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pandas.errors.DtypeWarning)
            try:
                frame = pandas.read_csv(
                    io.BytesIO(self._content),
                    sep=self.separator,
                    decimal=decimal,
                    names=range(self.widths.max() + 1),  # A line may end in spaces.
                    skiprows=first_line - 1,
                    nrows=count,
                    dtype=dtype,
                    keep_default_na=False,
                    na_values=[""],
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    **({} if is_exact else {"float_precision": "round_trip"}),
                )
            except pandas.errors.ParserError as error:
                raise BnnoodError(f"Cannot read {self.path} as a table. {error}") from error
        if not isinstance(frame.index, pandas.RangeIndex):  # It was made of surplus cells.
            raise BnnoodError(f"The rows of {self.path} differ in length. Check their quotes.")
        return frame.set_axis(frame.index + first_line)


def rows_of(frame: Any) -> Iterator[Row]:
    """The rows that hold anything, all of one width, with their cells stripped."""
    for line, cells in zip(frame.index, frame.to_numpy(object, na_value=""), strict=True):
        row = Row(line, [str(cell).strip() for cell in cells])
        if row.filled:
            yield row


def read_rows(path: Path, encoding: str | None = None) -> Iterator[Row]:
    return rows_of(DelimitedFile(path, encoding).read())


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
        writer.writerows(map(_written, row) for row in rows)


def _written(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else float(value)
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return value


def _separator(lines: list[str], path: Path) -> str:
    """The first that cuts most of the leading rows, below any title, into several cells."""
    sample = list(islice((line for line in lines if line.strip(_SEPARATORS + " ")), SAMPLE_ROWS))
    if not sample:
        raise BnnoodError(f"{path} is empty.")
    later = sample[len(sample) // 2 :]
    fitting = [x for x in _SEPARATORS + " " if 2 * sum(x in line for line in later) >= len(later)]
    if not fitting or (fitting == [" "] and prose.are_lines_of_text(sample)):
        return ","
    if any(map(is_number, _cut(sample[-1], fitting[0]))):
        return fitting[0]

    def rows_of_one_width(separator: str) -> int:
        return max(Counter(line.count(separator) for line in sample if separator in line).values())

    # One of them may just be punctuation in a column of text. The header lacks that.
    return max([x for x in fitting if x != " "], key=rows_of_one_width, default=" ")


def _cut(line: str, separator: str) -> list[str]:
    return line.split() if separator == " " else line.split(separator)


def _require_closed_quotes(text: str, separator: str, path: Path) -> None:
    """A note may run over several lines, but a stray quote would take whole rows into it."""
    is_spaced = separator in "\t " or f"{separator} " in text[: text.find("\n")]
    for match in _QUOTED_CELL.finditer(text):
        first, *below = match[2].split("\n")
        if match[3] and not below:
            continue
        column = text.count(separator, text.rfind("\n", 0, match.end(1)) + 1, match.end(1))
        least = 1 if separator == "\t" else max(2, column)
        # Where cells follow their separators at once, one before a space is punctuation.
        below = below if is_spaced else [line.replace(f"{separator} ", " ") for line in below]
        if not match[3] or any(line.count(separator) >= least for line in below):
            raise BnnoodError(
                f"The cell {first[:40]!r} of {path} starts with a quote that is not closed on "
                "its line, which hides the rows below it. Remove the quote, or close it."
            )
