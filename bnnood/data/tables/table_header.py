"""Where a table begins in a file, below any titles, and whether it has a header."""

import re
from pathlib import Path

from bnnood.data.tables.cells import ROLES, is_number
from bnnood.data.tables.delimited import Row
from bnnood.runtime.errors import BnnoodError


def find_table(sample: list[Row], path: Path) -> tuple[list[str] | None, list[int], list[Row]]:
    """The header, the columns that are in use, and the sampled rows below the header."""
    typical = sorted(sample[len(sample) // 2 :], key=lambda row: row.filled)
    typical_cells = typical[len(typical) // 2].cells
    numeric = [c for c, cell in enumerate(typical_cells) if is_number(cell)]
    if not numeric:
        return _find_table_of_text(sample)

    def is_title(row: Row) -> bool:
        cells = row.padded(len(typical_cells))
        too_short = not cells[numeric[-1]] and row.filled < typical[-1].filled
        all_text = not any(map(is_number, cells))
        lone = row.filled < len(numeric) / 2 and not is_number(cells[numeric[0]])
        return cells[0].startswith("#") or (too_short and (all_text or lone))

    start = next((i for i, row in enumerate(sample) if not is_title(row)), 0)
    if start and _names_every_column(sample[start - 1], typical_cells):
        start -= 1  # NumPy writes its header as a comment.
    first = sample[start]
    below = sample[start + 1 :]
    width = max(len(row.cells) for row in sample[start:])
    cells = first.padded(width)
    used = [c for c in range(width) if any(row.padded(width)[c] for row in sample[start:])]
    if _is_header(cells, numeric, below):
        return [cells[0].lstrip("# "), *cells[1:]], used, below
    if start and not any(map(is_number, sample[start - 1].cells)) and sample[start - 1].filled > 1:
        raise BnnoodError(
            f"Line {sample[start - 1].line} of {path} looks like a header, but has fewer names "
            "than the rows have values. Name every column, or remove the line."
        )
    return None, used, sample[start:]


def _find_table_of_text(sample: list[Row]) -> tuple[list[str], list[int], list[Row]]:
    """With no numbers to tell it by, the header is the first row that is as full as any."""
    start = max(range(len(sample)), key=lambda index: sample[index].filled)
    width = max(len(row.cells) for row in sample[start:])
    used = [c for c in range(width) if any(row.padded(width)[c] for row in sample[start:])]
    return sample[start].padded(width), used, sample[start + 1 :]


def _names_every_column(row: Row, typical_cells: list[str]) -> bool:
    return row.cells[0].startswith("#") and row.filled == len(typical_cells) > 1


def _is_header(cells: list[str], numeric: list[int], below: list[Row]) -> bool:
    if {ROLES.get(cell.lower()) for cell in cells if cell} & {"ids", "labels", "groups", "index"}:
        return True
    names = [cells[column] for column in numeric if cells[column]]
    if sum(not is_number(name) for name in names) > len(names) / 2:
        return True
    # pandas heads unnamed columns 0, 1, 2, ...
    counting = any(names == [str(i + first) for i in range(len(names))] for first in (0, 1))
    fractional = any(re.search("[.,]", cell) for row in below for cell in row.cells)
    return counting and (fractional or len(names) > 3)
