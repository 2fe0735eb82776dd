"""A table's file as a data frame: where the table begins in it, and what its columns are called."""

import json
import logging
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data.tables.cells import is_number, quantity_of
from bnnood.data.tables.delimited import (
    MAX_TABLE_BYTES,
    SAMPLE_ROWS,
    UNPACKERS,
    DelimitedFile,
    Row,
    read_text,
    rows_of,
)
from bnnood.data.tables.frames import Table
from bnnood.data.tables.schema import ROLE_NAMES
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError

logger = logging.getLogger("bnnood")

_PARQUET_SUFFIXES = (".parquet", ".pq")


def is_table_file(path: Path) -> bool:
    if not path.is_dir():
        return _suffix(path) in _READERS
    if _suffix(path) in _PARQUET_SUFFIXES:
        return True
    are_parts = (name.lower().endswith(_PARQUET_SUFFIXES) for name in _visible_files(path))
    return next(are_parts, False) and all(are_parts)


def read_table(path: Path, encoding: str | None) -> Table:
    return (_read_parquet if path.is_dir() else _READERS[_suffix(path)])(path, encoding)


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in UNPACKERS else path).suffix.lower()


def _visible_files(folder: Path) -> Iterator[str]:
    """As pyarrow sees them. Spark leaves such files as `_SUCCESS` among the parts."""
    for _, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        yield from (name for name in names if not name.startswith((".", "_")))


def _read_parquet(path: Path, _: str | None) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        # By default, the columns that a folder is partitioned by would come back as categories.
        parts = parquet.ParquetDataset(path, partitioning=_plain_partitioning())
        sizes = (part.metadata.num_rows * part.metadata.num_columns for part in parts.fragments)
        _require_room(8 * sum(sizes), path)
        return Table(parts.read().to_pandas(), str(path))
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def _plain_partitioning() -> Any:
    from pyarrow import dataset

    return dataset.HivePartitioning.discover(infer_dictionary=False)


def _read_json_lines(path: Path, encoding: str | None) -> Table:
    import pandas

    records = []
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        try:
            records += [{**json.loads(line)}] if line.strip() else []
        except (ValueError, TypeError, RecursionError) as error:
            raise BnnoodError(
                f"Line {number} of {path} is not a JSON object. Write one on each line."
            ) from error
    return Table(pandas.json_normalize(records), str(path))


def _read_workbook(path: Path, _: str | None) -> Table:
    """The fullest sheet, since the others tend to be covers and notes."""
    import pandas

    options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
    try:
        with zipfile.ZipFile(path) as archive:
            _require_room(sum(member.file_size for member in archive.infolist()), path)
        with warnings.catch_warnings(), pandas.ExcelFile(path, engine="openpyxl") as workbook:
            warnings.simplefilter("ignore")  # About styles.
            sheets = workbook.parse(None, **options)
    except BnnoodError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise _damaged(path, "an Excel workbook", error) from error
    name, sheet = max(sheets.items(), key=lambda item: item[1].count().sum())
    if sheet.empty:
        raise BnnoodError(f"{path} is empty.")
    if len(sheets) > 1:
        logger.info("Of the sheets of %s, %r is read.", path, name)
    sheet = sheet.set_axis(sheet.index + 1)
    header, below = _find_header(_first_rows(sheet[: 4 * SAMPLE_ROWS], path), path)
    frame = _named(sheet.loc[below[0].line :], header, path).infer_objects()
    return Table(frame.reset_index(drop=True), str(path), frame.index, header is not None)


def _read_delimited(path: Path, encoding: str | None) -> Table:
    file = DelimitedFile(path, encoding)
    header, below = _find_header(_first_rows(file.read(count=4 * SAMPLE_ROWS), path), path)
    mark, fractions = _plain_fractions(below)
    names = header or [""] * len(below[0].cells)
    # pandas is left only the plain fractions. It would turn the id 007 into 7.
    as_text = {
        column: str
        for column, name in enumerate(names)
        if column not in fractions or (header and ROLE_NAMES.get(name.lower()) == "id")
    }
    cells = file.read(below[0].line, as_text, decimal=mark or ".")
    frame = _named(cells, header, path)
    for line in frame.index[file.widths[frame.index - 1] <= _used_columns(cells, header)[-1]]:
        raise BnnoodError(
            f"Line {line} of {path} has fewer cells than the table has columns. Remove it if it "
            "is a note or was cut short. A gap needs its separator."
        )
    has_header = header is not None
    return Table(
        frame.reset_index(drop=True), str(path), frame.index, has_header, file.separator, mark
    )


_READERS: dict[str, Callable[[Path, str | None], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), _read_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm"), _read_workbook),
    **dict.fromkeys(_PARQUET_SUFFIXES, _read_parquet),
}


def _require_room(size: int, path: Path) -> None:
    if size > MAX_TABLE_BYTES:
        found, limit = sizes_apart(size, MAX_TABLE_BYTES)
        raise BnnoodError(f"{path} unpacks to {found}, over the limit of {limit}. Split it.")


def _damaged(path: Path, kind: str, error: Exception) -> BnnoodError:
    return BnnoodError(f"{path} is damaged, or is not {kind} ({error}). Save it again.")


def _first_rows(frame: Any, path: Path) -> list[Row]:
    rows = list(islice(rows_of(frame), SAMPLE_ROWS))
    if not rows:
        raise BnnoodError(f"{path} is empty at its start. Remove the empty rows.")
    return rows


def _plain_fractions(rows: list[Row]) -> tuple[str | None, set[int]]:
    """The decimal mark, if these rows show just one, and the columns that have it."""
    fractions = {
        (column, cell)
        for row in rows
        for column, cell in enumerate(row.cells)
        if re.fullmatch(r"-?\d+[.,]\d+(e[-+]?\d+)?", cell)
    }
    quantities = filter(None, (quantity_of(cell) for _, cell in fractions))
    marks = {quantity.decimal_mark for quantity in quantities} - {None}
    if len(marks) != 1:
        return None, set()
    mark = str(marks.pop())
    return mark, {column for column, cell in fractions if mark in cell}


def _named(cells: Any, header: list[str] | None, path: Path) -> Any:
    """Without empty rows and columns. With no header, the columns are numbered from 0."""
    frame = cells.dropna(how="all")
    is_blank = frame.select_dtypes("number").isna().all(axis=1).to_numpy(copy=True)
    for _, column in frame.select_dtypes(exclude="number").items():
        texts = column[is_blank].to_numpy(object, na_value="")
        is_blank[is_blank] = [not str(text).strip() for text in texts]
    frame = frame[~is_blank]
    used = _used_columns(frame, header)
    if header is None:
        return frame[used].set_axis([str(number) for number in range(len(used))], axis=1)
    for column in used[1:]:
        if not header[column]:
            raise BnnoodError(f"Column {column + 1} of {path} has values but no name. Name it.")
    return _without_repeated_headers(frame[used].set_axis([header[x] for x in used], axis=1))


def _used_columns(frame: Any, header: list[str] | None) -> list[int]:
    return [
        x for x, is_filled in enumerate(frame.notna().any()) if is_filled or (header and header[x])
    ]


def _find_header(sample: list[Row], path: Path) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one below the titles, and the sampled rows of the table."""
    header, below = _header_and_rest(sample, path)
    if not below:
        raise BnnoodError(f"{path} has a header but no rows.")
    return header, below


def _header_and_rest(sample: list[Row], path: Path) -> tuple[list[str] | None, list[Row]]:
    later = sorted(sample[len(sample) // 2 :], key=lambda row: row.filled)
    fullest = later[-1].filled
    numeric = [c for c, cell in enumerate(later[len(later) // 2].cells) if is_number(cell)]
    if not numeric:  # With no numbers to tell it by, it is the first row that is as full as any.
        start = int(np.argmax([row.filled for row in sample]))
        return sample[start].cells, sample[start + 1 :]

    def is_title(row: Row) -> bool:
        if row.cells[0].startswith("#"):
            return True
        too_short = not row.cells[numeric[-1]] and row.filled < fullest
        all_text = not any(map(is_number, row.cells))
        lone = row.filled < len(numeric) / 2 and not is_number(row.cells[numeric[0]])
        return too_short and (all_text or lone)

    start = next((i for i, row in enumerate(sample) if not is_title(row)), 0)
    above = sample[start - 1]
    if start and above.cells[0].startswith("#") and above.filled == fullest > 1:
        start -= 1  # NumPy writes its header as a comment.
    cells = sample[start].cells
    if _is_header(cells, numeric, sample[start + 1 :]):
        return [cells[0].lstrip("# "), *cells[1:]], sample[start + 1 :]
    if start and not any(map(is_number, above.cells)) and above.filled > 1:
        raise BnnoodError(
            f"Line {above.line} of {path} looks like a header, but has fewer names than the rows "
            "have values. Name every column, or remove the line."
        )
    return None, sample[start:]


def _is_header(cells: list[str], numeric: list[int], below: list[Row]) -> bool:
    if any(cell.lower() in ROLE_NAMES for cell in cells if cell):
        return True
    names = [cells[column] for column in numeric if cells[column]]
    if sum(not is_number(name) for name in names) > len(names) / 2:
        return True
    # pandas heads unnamed columns 0, 1, 2, ...
    counting = any(names == [str(i + first) for i in range(len(names))] for first in (0, 1))
    fractional = any(re.search("[.,]", cell) for row in below for cell in row.cells)
    return counting and (fractional or len(names) > 3)


def _without_repeated_headers(frame: Any) -> Any:
    """Files joined end to end repeat their header."""
    suspects = frame[frame.iloc[:, -1].astype(str).str.strip() == frame.columns[-1]]
    header = list(frame.columns)
    return frame.drop(index=[row.line for row in rows_of(suspects) if row.cells == header])
