"""What one cell of text says: a number, perhaps with a unit; a gap; or a word."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

SECONDS = "s"
GAPS = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"})
TRUTH_VALUES = {"true": 1.0, "false": 0.0}

_CURRENCY_CODES = "usd|eur|gbp|jpy|chf|cny|rmb|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar"
_CURRENCY = rf"[a-z]{{0,2}}\$|[£¥\u20a0-\u20bf]|{_CURRENCY_CODES}|krw|sgd|hkd|rub|try|aed|rs\.?|kr"
_LETTER = r'[^\W\d_]|[%‰°"$£¥\u20a0-\u20bf]'
_UNIT_WORD = rf"/?(?:{_LETTER})(?:{_LETTER}|[/.·]|[23](?=/|$)){{0,11}}"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<later_sign>[-+]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.,])?)(?P<exponent>e[-+]?\d+)?"
    rf"(?!(?:st|nd|rd|th)\b) ?(?P<after>{_UNIT_WORD}(?: {_UNIT_WORD})?)?"
)
_NO_CENTS = re.compile(r"(?<=\d[.,])--?")
"""As in the price `5.123,-`."""
_WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}((,\d\d)*[,' ]\d{3})+)(\.\d*)?")
_WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_LOOK_ALIKES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


class Quantity(NamedTuple):
    """`1,449` has two values, and `1,5` has NaN for one of them."""

    if_point: float
    """Its value if the point marks decimals."""
    if_comma: float
    unit: str = ""

    @property
    def decimal_mark(self) -> str | None:
        """If the cell itself shows it."""
        if self.if_comma != self.if_comma:
            return "."
        return "," if self.if_point != self.if_point else None


def plain_text(cell: str) -> str:
    """Letter case, spacing and Unicode's look-alikes do not make another category."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def quantity_of(text: str) -> Quantity | None:
    """Of plain text, such as `-1,449.5`, `usd 70`, `120ms` or `0 days 00:01:30`."""
    if text.isdecimal() or text.lstrip("+-") in ("inf", "infinity"):
        return Quantity(_float(text), _float(text))
    if text in TRUTH_VALUES:
        return Quantity(TRUTH_VALUES[text], TRUTH_VALUES[text])
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in duration.groups())
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        return Quantity(seconds, seconds, SECONDS)
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus sign.
        text = f"-{text[1:-1]}"
    parts = _QUANTITY.fullmatch(_NO_CENTS.sub("00", text.translate(_LOOK_ALIKES)))
    if parts is None:
        return None
    digits = parts["digits"]
    number = f"{parts['sign'] or parts['later_sign']}{digits}{parts['exponent'] or ''}"
    number = number.replace(" ", "").replace("'", "")
    could_be_point = _WITH_POINT.fullmatch(digits) and not (parts["exponent"] and "," in digits)
    could_be_comma = _WITH_COMMA.fullmatch(digits) and not (parts["exponent"] and "." in digits)
    if not (could_be_point or could_be_comma):
        return None
    return Quantity(
        float(number.replace(",", "")) if could_be_point else np.nan,
        float(number.replace(".", "").replace(",", ".")) if could_be_comma else np.nan,
        plain_unit((parts["before"] or "") + (parts["after"] or "")),
    )


def plain_unit(text: str) -> str:
    """`[days]` is `day`."""
    unit = text.strip("[]() .")
    return unit.removesuffix("s") if len(unit) > 3 and unit.isalpha() else unit


def is_number(cell: str) -> bool:
    """A bare one, with either decimal mark."""
    return not isinstance(value_of(cell), str) and any(map(str.isdigit, cell))


def value_of(cell: str) -> float | str:
    """A bare number, NaN for a gap, or else the plain text."""
    text = plain_text(cell)
    if text in GAPS:
        return np.nan
    number = _float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    # Python would read the code 1_2 as twelve.
    return TRUTH_VALUES.get(text, text) if np.isnan(number) or "_" in text else number


def level_of(number: float) -> str:
    """A number that stands among categories, spelled the same however it was written."""
    return f"{number:.15g}"


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
