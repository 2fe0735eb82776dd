"""What the cells of a user's table mean: numbers, gaps or categories."""

import re
import unicodedata

import numpy as np

ROLES = {
    **dict.fromkeys(("id", "file", "filename", "path", "name"), "ids"),
    **dict.fromkeys(("label", "labels", "class", "target"), "labels"),
    **dict.fromkeys(("group", "groups"), "groups"),
    **dict.fromkeys(("", "index", "unnamed: 0"), "index"),
}
"""Columns that are about an input, and not part of it, by their names in lower case."""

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


def is_dressed_number(text: str) -> bool:
    """As in `$12` or `70 kg`."""
    return bool(_DRESSED_NUMBER.fullmatch(text)) and not is_date(text)


def value_of(cell: str) -> float | str:
    """A number, NaN for a gap, or else the text."""
    if is_number(cell):
        return float(plain_number(cell))
    text = plain_text(cell)
    return np.nan if text in _GAPS else _TRUTH_VALUES.get(text, text)


def level_of(number: float) -> str:
    """A number that stands among categories, spelled the same however it was written."""
    return f"{number:.15g}"
