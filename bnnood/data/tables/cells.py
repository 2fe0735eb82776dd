"""What the cells of a user's table mean: numbers, gaps or categories."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bnnood.runtime.errors import BnnoodError

ROLES = {
    **dict.fromkeys(("id", "file", "filename", "path", "name"), "ids"),
    **dict.fromkeys(("label", "labels", "class", "target"), "labels"),
    **dict.fromkeys(("group", "groups"), "groups"),
    **dict.fromkeys(("", "index", "unnamed: 0"), "index"),
}
"""Columns that are about an input, and not part of it, by their names in lower case."""
Levels = Mapping[int, Sequence[str]]
"""For each column of text, its distinct values. The column holds their indices, or NaN."""

_GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_DRESSED_NUMBER = re.compile(r"[-+(]?[$€£¥]? ?\d[\d.,' ]*(\)| ?[%$€£¥]| ?°[cf]?| [a-zµ/]{1,4})?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAYS = (
    r"\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{1,4}",
    rf"\d\d?\.?[- ]{_MONTH}[- ]\d{{2,4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_DATE = re.compile(f"({'|'.join(_DAYS)})(,?[ t].*)?")
_FEW_LEVELS = 20


def plain_text(cell: str) -> str:
    """Letter case, spacing and Unicode's look-alikes do not make another category."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def plain_number(cell: str) -> str:
    return (
        cell.replace(",", ".")
        .replace("\N{MINUS SIGN}", "-")
        .replace("\N{FULLWIDTH FULL STOP}", ".")
    )


def is_number(cell: str) -> bool:
    try:
        float(plain_number(cell))
    except ValueError:
        return False
    return "_" not in cell  # Python would read the code 1_2 as twelve.


def is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def value_of(cell: str) -> float | str:
    """A number, NaN for a gap, or else the text."""
    if is_number(cell):
        return float(plain_number(cell))
    text = plain_text(cell)
    return np.nan if text in _GAPS else _TRUTH_VALUES.get(text, text)


def level_of(number: float) -> str:
    """A number that stands among categories, spelled the same however it was written."""
    return f"{number:.15g}"


def code_text(
    numbers: np.ndarray, texts: Mapping[int, Mapping[int, str]], place: Callable[[int, int], str]
) -> Levels:
    """Put each column that has any text into `numbers`, as indices into its levels.

    Args:
        numbers: `(rows, columns)`, with NaN wherever there is a gap or text.
        texts: For each column, the text in each row that has some.
        place: Names a row and a column, for a message.
    """
    levels = {}
    for column, cells in texts.items():
        values = numbers[:, column]
        numeric_rows = np.flatnonzero(~np.isnan(values))
        if len(numeric_rows) and set(cells.values()) == {"none"}:
            continue  # Python's word for a gap. Among other words it is a category.
        _require_categories(cells, values[numeric_rows], lambda row, c=column: place(row, c))
        every = {**cells, **{row: level_of(values[row]) for row in numeric_rows.tolist()}}
        distinct = sorted(set(every.values()))
        index = {level: number for number, level in enumerate(distinct)}
        values[list(every)] = [index[level] for level in every.values()]
        levels[column] = distinct
    return levels


def _require_categories(
    cells: Mapping[int, str], numbers: np.ndarray, place: Callable[..., str]
) -> None:
    """Measurements must not pass for categories because of a slip or a unit."""
    row, text = next(iter(cells.items()))
    are_measured = len(np.unique(numbers)) > _FEW_LEVELS or np.any(numbers % 1)
    if are_measured and len(numbers) > len(cells):
        raise BnnoodError(
            f"{place(row)} is {text[:40]!r}, among numbers. Correct it, or empty the cell."
        )
    distinct = set(cells.values())
    are_dressed = all(_DRESSED_NUMBER.fullmatch(text) and not is_date(text) for text in distinct)
    if are_dressed and len(distinct) > min(_FEW_LEVELS, len(cells) / 2):
        raise BnnoodError(
            f"{place(row)} is {text[:40]!r}. Save the numbers without units, currency signs or "
            "thousands separators."
        )


def roles_of(names: Mapping[int, str], source: Any) -> dict[str, int]:
    """Which column holds the ids, the labels, the groups and the index, of those that are there."""
    roles: dict[str, int] = {}
    for column, name in names.items():
        role = ROLES.get(name.lower())
        if role in roles:
            raise BnnoodError(
                f"{source} has both {names[roles[role]]!r} and {name!r} for its {role}. "
                "Remove one of the two columns."
            )
        if role:
            roles[role] = column
    return roles
