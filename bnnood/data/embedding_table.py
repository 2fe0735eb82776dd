"""A CSV of embeddings: one input a row, with optional `id`, `label` and `group` columns."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data.table import Row, read_rows
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar

_ROLES = {
    **dict.fromkeys(("id", "file", "filename", "path", "name"), "ids"),
    **dict.fromkeys(("label", "labels", "class", "target"), "labels"),
    **dict.fromkeys(("group", "groups"), "groups"),
    **dict.fromkeys(("", "index", "unnamed: 0"), "index"),
}
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SAMPLE_ROWS = 60
_ADVICE = "Every column must hold numbers, except those headed id, label and group."


def read_embedding_table(path: Path) -> dict[str, Any]:
    """The `embedding` array, with `columns`, `ids`, `labels` and `groups` if the file has them."""
    rows = read_rows(path)
    header, used, leading = _find_table(list(islice(rows, _SAMPLE_ROWS)), path)
    roles = _roles(header, used, path)
    numeric = [column for column in used if column not in roles.values()]
    if not numeric:
        raise BnnoodError(f"{path} has no embedding columns. {_ADVICE}")
    names = {c: header[c] if header else str(c + 1) for c in numeric}
    parser, vectors = _NumberParser(path, names), []
    text: dict[str, list[str]] = {role: [] for role in roles}
    with progress_bar("Reading", None, "row") as bar:
        for row in _body(chain(leading, rows), header, used, path):
            vectors.append(parser.parse(row))
            for role, column in roles.items():
                text[role].append(row.cells[column])
            bar.update()
    if not vectors:
        raise BnnoodError(f"{path} has a header but no rows.")
    parser.require_clear_marks()
    embedding = np.stack(vectors)
    _check_for_stray_integers(embedding, list(names.values()), header is not None, path)
    return {
        "embedding": embedding,
        "columns": [name.lower() for name in names.values()] if header else None,
        "ids": text.get("ids") or text.get("index") or range(len(embedding)),
        "labels": _categories(text.get("labels", [])),
        "groups": _categories(text.get("groups", [])),
    }


def _find_table(sample: list[Row], path: Path) -> tuple[list[str] | None, list[int], list[Row]]:
    """The header, the columns that are in use, and the sampled rows below the header."""
    typical = sorted(sample[len(sample) // 2 :], key=lambda row: row.filled)
    typical_cells = typical[len(typical) // 2].cells
    numeric = [c for c, cell in enumerate(typical_cells) if _is_number(cell)]
    if not numeric:
        raise BnnoodError(f"Found no rows of numbers in {path}. {_ADVICE}")

    def is_title(row: Row) -> bool:
        cells = _padded(row, len(typical_cells))
        too_short = not cells[numeric[-1]] and row.filled < typical[-1].filled
        all_text = not any(map(_is_number, cells))
        lone = row.filled < len(numeric) / 2 and not _is_number(cells[numeric[0]])
        return cells[0].startswith("#") or (too_short and (all_text or lone))

    start = next((i for i, row in enumerate(sample) if not is_title(row)), 0)
    if start and _names_every_column(sample[start - 1], typical_cells):
        start -= 1  # NumPy writes its header as a comment.
    first, below = sample[start], sample[start + 1 :]
    width = max(len(row.cells) for row in sample[start:])
    cells = _padded(first, width)
    used = [c for c in range(width) if any(_padded(row, width)[c] for row in sample[start:])]
    if _is_header(cells, numeric, below):
        return [cells[0].lstrip("# "), *cells[1:]], used, below
    if start and not any(map(_is_number, sample[start - 1].cells)) and sample[start - 1].filled > 1:
        raise BnnoodError(
            f"Line {sample[start - 1].line} of {path} looks like a header, but has fewer names "
            "than the rows have values. Name every column, or remove the line."
        )
    return None, used, sample[start:]


def _names_every_column(row: Row, typical_cells: list[str]) -> bool:
    return row.cells[0].startswith("#") and row.filled == len(typical_cells) > 1


def _is_header(cells: list[str], numeric: list[int], below: list[Row]) -> bool:
    if {_ROLES.get(cell.lower()) for cell in cells if cell} & {"ids", "labels", "groups", "index"}:
        return True
    names = [cells[column] for column in numeric if cells[column]]
    if sum(not _is_number(name) for name in names) > len(names) / 2:
        return True
    # pandas heads unnamed columns 0, 1, 2, ...
    counting = any(names == [str(i + first) for i in range(len(names))] for first in (0, 1))
    fractional = any(re.search("[.,]", cell) for row in below for cell in row.cells)
    return counting and (fractional or len(names) > 3)


def _roles(header: list[str] | None, used: list[int], path: Path) -> dict[str, int]:
    roles: dict[str, int] = {}
    for column in used if header else ():
        assert header is not None
        role = _ROLES.get(header[column].lower())
        if not header[column] and column != used[0]:
            raise BnnoodError(f"Column {column + 1} of {path} has values but no name. Name it.")
        if role in roles:
            raise BnnoodError(
                f"{path} has both {header[roles[role]]!r} and {header[column]!r} for its "
                f"{role}. Remove one of the two columns."
            )
        if role:
            roles[role] = column
    return roles


def _body(
    rows: Iterable[Row], header: list[str] | None, used: list[int], path: Path
) -> Iterator[Row]:
    width, in_use = used[-1] + 1, set(used)
    unused = [column for column in range(width) if column not in in_use]
    for row in rows:
        cells = _padded(row, width)
        if header is not None and cells[:width] == header[:width]:
            continue  # Files joined end to end repeat their header.
        if any(cells[width:]) or any(cells[column] for column in unused):
            raise BnnoodError(f"Line {row.line} of {path} has more values than the rows above it.")
        if _SUMMARY.fullmatch(cells[used[0]]):
            raise BnnoodError(f"Line {row.line} of {path} is a {cells[used[0]]!r} row. Remove it.")
        yield Row(row.line, cells)


class _NumberParser:
    """Reads decimal points or decimal commas, and remembers which it met."""

    def __init__(self, path: Path, names: dict[int, str]) -> None:
        self.path, self.names = path, names
        self.has_point = self.has_decimal_comma = False
        self.first_comma: tuple[int, str] | None = None

    def parse(self, row: Row) -> np.ndarray:
        cells = [row.cells[column] for column in self.names]
        joined = "".join(cells)
        self.has_point |= "." in joined
        if "," in joined:
            commas = [cell for cell in cells if "," in cell]
            self.first_comma = self.first_comma or (row.line, commas[0])
            self.has_decimal_comma = self.has_decimal_comma or not all(
                map(_THOUSANDS.fullmatch, commas)
            )
        try:
            plain = joined.isascii() and "," not in joined
            vector = np.array(cells if plain else list(map(_plain, cells)), np.float64)
        except ValueError:
            vector = np.array([float(_plain(c)) if _is_number(c) else np.nan for c in cells])
        bad = np.flatnonzero(~np.isfinite(vector))
        if len(bad):
            name, cell = list(self.names.values())[bad[0]], cells[bad[0]]
            found = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
            raise BnnoodError(f"Line {row.line} of {self.path}: column {name} {found}. {_ADVICE}")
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
    warn(f"{message}. It was read as part of the embedding.")


def _categories(cells: list[str]) -> list[Any] | None:
    if not any(cells):
        return None
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", cell) for cell in cells):
        return [int(float(_plain(cell))) for cell in cells]
    return [cell or None for cell in cells]


def _padded(row: Row, width: int) -> list[str]:
    return row.cells + [""] * (width - len(row.cells))


def _plain(cell: str) -> str:
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")


def _is_number(cell: str) -> bool:
    try:
        float(_plain(cell))
    except ValueError:
        return False
    return True
