"""Dates in text, in numbers and in pandas' own types, as seconds since 1970."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

_YEAR = r"(1[89]|2[01])\d\d"
_MONTH = r"(0?[1-9]|1[0-2])"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    r"(jan(uary?)?|feb(ruary?)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_ANY_YEAR = rf"({_YEAR}|'?\d\d)"
_SHAPES = (
    rf"{_YEAR}[-/._] ?{_MONTH}[-/._] ?{_DAY}\.?",
    rf"({_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.] ?{_DAY})[-/.] ?{_ANY_YEAR}",
    rf"\d\d[-/]{_MONTH}[-/]{_DAY}",
    rf"{_YEAR}[-/m]{_MONTH}|{_MONTH}[-/]{_YEAR}",
    rf"{_YEAR}[- ]?(q[1-4]|w\d\d?)|q[1-4][-/ ]?{_ANY_YEAR}",
    rf"{_DAY}(\.|st|nd|rd|th)?[-/ ]?{_MONTH_NAME}(,?[-/ ]?{_ANY_YEAR})?",
    rf"{_MONTH_NAME}[-/ ]?({_DAY}(st|nd|rd|th)?(,? {_YEAR})?|{_ANY_YEAR})",
    rf"{_YEAR}[-/ ]{_MONTH_NAME}([-/ ]{_DAY})?",
    rf"{_DAY}\.? (de )?[^\W\d]{{3,10}}\.? (de )?{_YEAR}",  # A month's name in any language.
    rf"{_YEAR}年{_MONTH}月({_DAY}日)?",
    rf"{_YEAR}\d{{4}}(?=[-_ t]\d\d)",
    r"\d\d?:\d\d(:\d\d)? ?[ap]m",
)
_DATE = re.compile(
    rf"([a-z]{{3,9}}day,? |[a-z]{{3}},? )?({'|'.join(_SHAPES)})(,?[-+_/: t][\d a].*)?"
)
_FORMATS_TO_TRY = ("ISO8601", "%b-%y", "%b %y", "%d/%b/%Y:%H:%M:%S %z")
_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_MOST = 0.95


def is_date(text: str) -> bool:
    """Of plain text. pandas would also take `12` or `may` for one."""
    return bool(_DATE.fullmatch(text))


def as_text(cell: Any) -> str:
    """Of a week, which pandas writes as `2024-01-01/2024-01-07`, the start."""
    return re.sub(r"/\d{4}-\d\d-\d\d$", "", str(cell).strip())


def holds_dates(values: Any) -> bool:
    """By the dtype of a series or an index."""
    return values.dtype.kind == "M" or values.dtype.name.startswith("period")


def as_seconds(values: Any, spelling: str | None = None) -> np.ndarray:
    """NaN for whatever is no date in that format."""
    import pandas

    index = pandas.Index(values)
    if isinstance(index, pandas.PeriodIndex):
        index = index.to_timestamp()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About unknown time zones.
        moments = pandas.to_datetime(index, format=spelling, errors="coerce", utc=True)
    elapsed = moments.tz_convert(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")
    return elapsed / np.timedelta64(1, "s")


def find_format(texts: Sequence[str], fitted: str = "") -> str:
    """The one that reads most of them. Of day first and month first, the one that spans less."""
    from pandas.tseries.api import guess_datetime_format

    if fitted and not np.isnan(as_seconds(texts, fitted)).any():
        return fitted
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That the day comes first after all.
        guesses = [guess_datetime_format(x, first) for x in texts[:5] for first in (False, True)]
    formats = [x for x in guesses if x and not re.match("%Y.?%d", x)]

    def merit(spelling: str) -> tuple[int, float]:
        seconds = as_seconds(texts, spelling)
        read = seconds[~np.isnan(seconds)]
        return len(read), -np.ptp(read) if len(read) else 0.0

    return max(dict.fromkeys([*_FORMATS_TO_TRY, *formats]), key=merit)


def read_dates(texts: Sequence[str], spelling: str) -> np.ndarray:
    """Those in another format are read one by one."""
    seconds = as_seconds(texts, spelling)
    others = np.flatnonzero(np.isnan(seconds))
    if len(others):
        seconds[others] = as_seconds([texts[row] for row in others.tolist()], "mixed")
    return seconds


def read_digits(numbers: np.ndarray) -> np.ndarray | None:
    """The seconds of dates such as 20240131, or None if these numbers are not such dates."""
    present = numbers[np.isfinite(numbers)]
    typical = f"{np.median(present):.0f}" if len(present) else ""
    if len(typical) not in _DIGITS or not re.match(r"19\d\d|20[0-6]\d", typical):
        return None
    distinct, places = np.unique(numbers, return_inverse=True)
    texts = [f"{number:.15g}" for number in distinct]
    whole_texts = [text if len(text) == len(typical) else "" for text in texts]
    seconds = as_seconds(whole_texts, _DIGITS[len(typical)])[places]
    return seconds if np.isfinite(seconds).sum() >= _MOST * len(present) else None
