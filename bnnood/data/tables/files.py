"""A table's file as a data frame: where the table begins in it, and what its columns are called."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data.tables.cells import ROLES, is_number
from bnnood.data.tables.delimited import MAX_TABLE_BYTES, SAMPLE_ROWS, DelimitedFile, Row
from bnnood.data.tables.frames import Table
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError

_SUMMARY = r"\s*(grand |sub)?(totals?|sum|mean|average):?\s*"


def read_parquet(path: Path) -> Table:
    import pandas
    from pyarrow import parquet

    try:
        parts = parquet.ParquetDataset(path).fragments
        size = sum(8 * part.metadata.num_rows * part.metadata.num_columns for part in parts)
        if size <= MAX_TABLE_BYTES:
            return Table(pandas.read_parquet(path), str(path))
    except (ValueError, OSError, NotImplementedError) as error:
        raise BnnoodError(
            f"{path} is damaged, or is not Parquet ({error}). Save it again."
        ) from error
    found, limit = sizes_apart(size, MAX_TABLE_BYTES)
    raise BnnoodError(f"{path} unpacks to {found}, over the limit of {limit}. Split it.")


def read_csv(path: Path) -> Table:
    file = DelimitedFile(path)
    sample = list(file.rows(count=4 * SAMPLE_ROWS))[:SAMPLE_ROWS]
    header, below = _find_header(sample, path)
    if not below:
        raise BnnoodError(f"{path} has a header but no rows.")
    names = header or [str(column + 1) for column in range(len(below[0].cells))]
    # pandas is left only the plain fractions. It would turn the id 007 into 7.
    as_text = {
        column: str
        for column, name in enumerate(names)
        if name.lower() in ROLES or not re.fullmatch(r"-?\d+\.[\de+-]+", below[0].cells[column])
    }
    frame = file.read(below[0].line, as_text).dropna(how="all")
    used = [c for c, is_used in enumerate(frame.notna().any()) if is_used or (header and header[c])]
    for column in used[1:]:
        if not names[column]:
            raise BnnoodError(f"Column {column + 1} of {path} has values but no name. Name it.")
    frame = frame[used].set_axis([names[column] for column in used], axis=1)
    frame = _without_repeated_headers(frame)
    _require_plain_rows(frame, file.widths[frame.index - 1] <= used[-1], path)
    return Table(frame.reset_index(drop=True), str(path), frame.index, header is not None)


def _find_header(sample: list[Row], path: Path) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one below the titles, and the sampled rows of the table."""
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
    if any(cell.lower() in ROLES for cell in cells if cell):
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
    is_header = suspects.fillna("").map(str).map(str.strip) == list(frame.columns)
    return frame.drop(index=suspects.index[is_header.all(axis=1)])


def _require_plain_rows(frame: Any, is_short: np.ndarray, path: Path) -> None:
    first = frame.iloc[:, 0].fillna("").astype(str)
    for line in frame.index[first.str.fullmatch(_SUMMARY, case=False)]:
        raise BnnoodError(f"Line {line} of {path} is a {first[line]!r} row. Remove it.")
    for line in frame.index[is_short]:
        raise BnnoodError(
            f"Line {line} of {path} has fewer cells than the table has columns. Remove it if it "
            "is a note or was cut short. A gap needs its separator."
        )
    is_alone = (frame.count(axis=1) == 1) & (frame.shape[1] > 2)
    for line in frame.index[is_alone & first.str.strip().str.contains(" ")]:
        raise BnnoodError(f"Line {line} of {path} looks like a note, not a row. Remove it.")
