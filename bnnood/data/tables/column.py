"""One column of a table: what type its cells have, and their values in that type."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from bnnood.data.tables import dates
from bnnood.data.tables.cells import (
    GAPS,
    SECONDS,
    TRUTH_VALUES,
    Quantity,
    level_of,
    plain_text,
    quantity_of,
    value_of,
)
from bnnood.data.tables.frames import Table
from bnnood.runtime.errors import BnnoodError, listed

ColumnType = Literal["number", "date", "text", "empty", "list"]
FEW_LEVELS = 20
_SAMPLED_ROWS = 1000
_STRAY_SHARE = 0.05
"""More words than this among whole numbers are categories, as in 1, 2, 3+."""
_MOST_UNITS = 6
_NO_NUMBER = Quantity(np.nan, np.nan)
_IN_SECONDS = {SECONDS: 1, "day": 86_400}
"""pandas writes a duration of whole days as `3 days`."""


class Column:
    def __init__(self, table: Table, position: int, name: str, series: Any) -> None:
        self.table = table
        self.name = name
        self.series = series
        self.is_native = series.dtype.kind in "biufm"
        self.table_mark = table.decimal_mark
        """The decimal mark that the other columns show."""
        self._stated_unit = table.units[position] if table.units else ""

    @cached_property
    def type(self) -> ColumnType:
        """That of most cells. Any others are slips."""
        if dates.holds_dates(self.series):
            return "date"
        if self.is_native:
            return "number" if self.series.notna().any() else "empty"
        if any(isinstance(cell, list | tuple | set | dict | np.ndarray) for cell in self.sample):
            return "list"
        texts = [text for cell in self.sample if (text := plain_text(str(cell))) not in GAPS]
        if not texts:
            return "text" if self.categories[1] else "empty"
        found = list(filter(dates.is_date, texts))
        # One word may stand for many unknown dates.
        if 2 * len(found) > len(texts) or 2 * len(set(found)) > len(set(texts)) + 1:
            return "date"
        return "number" if _are_numbers(texts) else "text"

    @cached_property
    def sample(self) -> list[Any]:
        """Of the cells that hold something."""
        present = self.series.dropna()
        if len(present) <= _SAMPLED_ROWS:
            return present.tolist()
        rows = np.random.RandomState(0).permutation(len(present))[:_SAMPLED_ROWS]
        return present.iloc[np.sort(rows)].tolist()

    @cached_property
    def categories(self) -> tuple[np.ndarray, list[str]]:
        """Each row's index among the distinct values, or NaN for a gap; and those values."""
        values = [value_of(str(cell)) for cell in self._distinct]
        names = [value if isinstance(value, str) else level_of(value) for value in values]
        levels = sorted(set(names) - {"nan"})
        index = {level: float(number) for number, level in enumerate(levels)}
        return self._by_row([index.get(name, np.nan) for name in names]), levels

    @cached_property
    def rough_numbers(self) -> np.ndarray:
        """With NaN for words, and no complaint. They serve to find the column's role."""
        if self.series.dtype.kind == "m":
            return np.asarray(self.series.dt.total_seconds(), np.float64)
        if self.is_native:
            return self.series.to_numpy(np.float64, na_value=np.nan)
        first, second = self._readings[::-1] if self._clear_mark == "," else self._readings
        return self._by_row(np.where(np.isnan(first), second, first))

    @cached_property
    def unit(self) -> str:
        if self.is_native:
            return SECONDS if self.series.dtype.kind == "m" else self._stated_unit
        has_unit = np.array([bool(quantity.unit) for quantity in self._quantities], bool)
        is_bare = ~has_unit & (np.abs(self._readings) > 0).any(axis=0)
        if np.nansum(self._by_row(has_unit)) <= np.nansum(self._by_row(is_bare)):
            return self._stated_unit  # Then `12o` is a slip.
        units = sorted({quantity.unit for quantity in self._quantities} - {""})
        if len(units) > 1:
            raise BnnoodError(
                f"Column {self.name} of {self.table.name} has several units: {listed(units)}. "
                f"Convert it to one, or {self._advice('category')}."
            )
        return units[0]

    def numbers(self, unit: str, size: float | None = None) -> np.ndarray:
        """NaN only for a gap. `size` is that of the fitted values, if this table is a later one."""
        factor = self._factor_to(unit)
        numbers = self.rough_numbers if self.is_native else self._read_numbers(unit, size)
        for row in np.flatnonzero(np.isinf(numbers)).tolist():
            raise BnnoodError(f"{self._place(row)} is 'inf'. Correct it, or empty the cell.")
        return factor * numbers

    def bare_numbers(self) -> np.ndarray:
        """As a detector with no schema was fitted: a comma never marks thousands."""
        if self.is_native:
            return self.numbers("")
        values = [value_of(str(cell)) for cell in self._distinct]
        numbers = np.array([np.nan if isinstance(x, str) else x for x in values])
        self._require_no_words(np.isnan(numbers), is_later=True)
        return self._by_row(numbers)

    def date_format(self, fitted: str = "") -> str:
        if dates.holds_dates(self.series):
            return fitted
        return dates.find_format([*map(dates.as_text, self.sample)], fitted)

    def times(self, fitted_format: str = "") -> np.ndarray:
        """In seconds if they are dates. NaN for whatever is neither a date nor a number."""
        if dates.holds_dates(self.series):
            return dates.as_seconds(self.series)
        if self.type != "date":
            seconds = dates.read_digits(self.rough_numbers)
            return self.rough_numbers if seconds is None else seconds
        texts = [*map(dates.as_text, self._distinct)]
        return self._by_row(dates.read_dates(texts, self.date_format(fitted_format)))

    def _read_numbers(self, unit: str, size: float | None) -> np.ndarray:
        if_point, if_comma = self._readings
        units = ("", self.unit or unit)
        is_slip = np.array([quantity.unit not in units for quantity in self._quantities], bool)
        self._require_no_words(is_slip | np.isnan(self._readings).all(axis=0), size is not None)
        if len(self._own_marks) > 1:
            row = self._first_row(np.isnan(if_point) & ~np.isnan(if_comma))
            raise BnnoodError(
                f"{self._place(row)} is {self.series.iloc[row]!r}, but other cells have decimal "
                "points. Write them all alike."
            )
        is_unclear = (if_point < if_comma) | (if_point > if_comma)
        mark = self._clear_mark
        if mark is None and is_unclear.any():
            mark = self._likely_mark(is_unclear, size)
        return self._by_row(if_comma if mark == "," else if_point)

    def _likely_mark(self, is_unclear: np.ndarray, size: float | None) -> str:
        """Where every cell with a mark is like `1,449`, and no other column settles it."""
        if_point, if_comma = np.abs(self._readings[:, is_unclear])
        if self.table.separator == ",":
            return "."
        if size:
            misfits = [abs(np.log(np.median(values) / size)) for values in (if_point, if_comma)]
            return ".,"[int(np.argmin(misfits))]
        if self.table.separator not in (None, ";") and np.all(if_point < if_comma):
            return "."
        row = self._first_row(is_unclear)
        raise BnnoodError(
            f"{self._place(row)} is {self.series.iloc[row]!r}, which is ambiguous: the mark could "
            "be for decimals or thousands. Give the column as numbers, or save it with decimal "
            "points, no thousands separator, and commas between the cells."
        )

    @cached_property
    def _clear_mark(self) -> str | None:
        if self._own_marks:
            return max(self._own_marks)
        if self.table_mark:
            return self.table_mark
        # Beside 980 and 750, nobody writes a fraction as 1.200.
        padded = {text[-4] for text in self._texts if re.search(r"\d[.,]\d\d0$", text)}
        hundreds = [text for text in self._texts if re.fullmatch(r"-?\d{3}", text)]
        return {".": ",", ",": "."}[padded.pop()] if len(padded) == 1 and hundreds[2:] else None

    @cached_property
    def _own_marks(self) -> set[str]:
        return _marks_of(x for x in self._quantities if x is not _NO_NUMBER)

    def _factor_to(self, unit: str) -> float:
        if self.unit in ("", unit):
            return 1.0
        if {self.unit, unit} <= _IN_SECONDS.keys():
            return _IN_SECONDS[self.unit] / _IN_SECONDS[unit]
        if not unit and self.unit == self._stated_unit:
            return 1.0
        raise BnnoodError(
            f"Column {self.name} of {self.table.name} is in {self.unit}, but was fitted "
            f"{f'in {unit}' if unit else 'without a unit'}. Give it as it was fitted."
        )

    def _require_no_words(self, is_no_number: np.ndarray, is_later: bool) -> None:
        # "None" is Python's word for a gap. Among other words it is a category.
        is_gap = np.array([text in GAPS or text == "none" for text in self._texts], bool)
        if not np.any(is_no_number & ~is_gap):
            return
        row = self._first_row(is_no_number & ~is_gap)
        remedy = "fit again on a table like this one" if is_later else self._advice("category")
        raise BnnoodError(
            f"{self._place(row)} holds {str(self.series.iloc[row])[:40]!r}, among numbers. Correct "
            f"it, empty the cell, or {remedy}."
        )

    def _advice(self, role: str) -> str:
        return f"give --column {self.name}={role} (columns=)"

    def _place(self, row: int) -> str:
        return f"{self.table.place(row)}: column {self.name}"

    # Each distinct cell is read once.

    @cached_property
    def _factorized(self) -> tuple[np.ndarray, list[Any]]:
        try:
            codes, distinct = self.series.factorize()
        except (TypeError, NotImplementedError) as error:
            raise BnnoodError(
                f"Column {self.name} holds several values in a cell. Give each its own column, "
                f"or {self._advice('ignore')}. For embeddings, pass np.stack(frame[column])."
            ) from error
        return codes, distinct.tolist()

    @property
    def _distinct(self) -> list[Any]:
        return self._factorized[1]

    @cached_property
    def _texts(self) -> list[str]:
        return [plain_text(str(cell)) for cell in self._distinct]

    @cached_property
    def _quantities(self) -> list[Quantity]:
        return [
            Quantity(float(cell), float(cell))
            if isinstance(cell, Real | Decimal)
            else quantity_of(text) or _NO_NUMBER
            for cell, text in zip(self._distinct, self._texts, strict=True)
        ]

    @cached_property
    def _readings(self) -> np.ndarray:
        """`(2, distinct cells)`: with decimal points, and with decimal commas."""
        return np.array([quantity[:2] for quantity in self._quantities]).reshape(-1, 2).T

    def _by_row(self, values: Any) -> np.ndarray:
        return np.append(values, np.nan)[self._factorized[0]]  # A gap has the code -1.

    def _first_row(self, is_chosen: np.ndarray) -> int:
        return int(np.argmax(self._by_row(is_chosen) == 1))


def columns_of(table: Table) -> list[Column]:
    if table.frame.columns.nlevels > 1:
        raise BnnoodError(f"The columns of {table.name} have several levels. Give each one name.")
    named = zip(plain_names(table.frame.columns), table.frame.items(), strict=True)
    columns = [Column(table, place, name, cells) for place, (name, (_, cells)) in enumerate(named)]
    written = [column for column in columns if not column.is_native and column.type == "number"]
    texts = (cell for column in written for cell in column.sample if isinstance(cell, str))
    marks = _marks_of(filter(None, map(quantity_of, map(plain_text, texts))))
    marks |= set(table.decimal_mark or ())
    for column in columns:
        column.table_mark = max(marks) if len(marks) == 1 else None
    return columns


def plain_names(names: Iterable[Any]) -> list[str]:
    """In lower case. One that repeats is numbered, as pandas does it."""
    seen: Counter[str] = Counter()
    plain = []
    for name in (str(name).strip().lower() for name in names):
        plain.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return plain


def _marks_of(quantities: Iterable[Quantity]) -> set[str]:
    return {mark for quantity in quantities if (mark := quantity.decimal_mark)}


def _are_numbers(texts: list[str]) -> bool:
    """Measurements must not pass for categories because of a slip or a unit."""
    texts = [text for text in texts if text != "none"]
    quantities = [quantity for text in texts if (quantity := quantity_of(text))]
    words = len(texts) - len(quantities)
    if words >= len(quantities):
        return False
    values = {np.fmin(quantity.if_point, quantity.if_comma) for quantity in quantities}
    are_measured = len(values) > FEW_LEVELS or any(not x.is_integer() for x in values)
    units = Counter(quantity.unit for quantity in quantities if quantity.unit)
    if are_measured:
        return len(units) <= _MOST_UNITS and not (units and words > len(texts) / 4)
    if words and (units or not TRUTH_VALUES.keys().isdisjoint(texts)):
        return words == 1 and len(values) > 3
    if len(units) > 1:  # A few choices, such as 500MB and 1GB, are categories.
        is_one_slip = max(units.values()) >= (1 - _STRAY_SHARE) * len(texts)
        return is_one_slip or len(units) <= _MOST_UNITS < len(values)
    is_code = len(values) <= 3 < len(texts) and any(x.isalpha() and not x[1:] for x in units)
    return words <= max(1, _STRAY_SHARE * len(texts)) and not is_code  # As 4G and 5G are.
