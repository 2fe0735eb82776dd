"""Numbers that count or date the rows, told from measurements by their values.

Being sorted proves nothing, since a table may be sorted by a measurement. But measurements are
drawn one by one: some coincide, their gaps are irregular, and they thin out towards their extremes.
"""

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.data.tables.dates import read_digits

FEWEST_ROWS = 10
_FEWEST_TO_JUDGE_SPREAD = 50
_SCREENED_ROWS = 200
_FEWEST_BATCHES = 20
_MOST = 0.95
_CHANCE = 1e-4
_EVEN_SPREAD = 0.38
"""The quartiles' distance, as a share of the range. It is 0.5 for a key, and 0.25 for a bell."""
_SECONDS = (9.4e8, 2.2e9)
"""Unix time from 2000 to 2039."""
_SERIAL_DAYS = (36_526, 51_135)
"""A spreadsheet's days, likewise. Salaries are such numbers too, so they need more evidence."""
_FEW_YEARS = 2000


def is_running_number(values: np.ndarray) -> bool:
    """As 1, 2, 3 in any order, tickets with gaps between them, or the seconds since a start."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < max(FEWEST_ROWS, 0.75 * len(values)):
        return _are_equal_batches(counts) and is_ordered(values) and _has_steady_steps(distinct)
    if is_ordered(values) and _has_steady_steps(values):
        return True
    if not is_whole(values):
        return False
    is_rising_key = is_ordered(values) and len(distinct) >= 0.99 * len(values)
    return _has_too_few_ties(values, distinct) or (is_rising_key and _is_evenly_spread(values))


def is_timestamp(values: np.ndarray, is_named_so: bool) -> bool:
    """As 20240131, Unix time in seconds or finer, or a spreadsheet's serial days."""
    low, high = np.quantile(values, [1 - _MOST, _MOST], method="nearest")
    if low < _SERIAL_DAYS[0]:
        return False
    if read_digits(values) is not None:
        return is_named_so or low > 1e7 or high > low
    inner = values[(low / 2 < values) & (values < 2 * high)]  # Zero often stands for no date.
    if any(_SECONDS[0] <= low / tick and high / tick <= _SECONDS[1] for tick in (1, 1e3, 1e6, 1e9)):
        is_clocked = high > low and not np.any(inner % 60) and np.any(inner % 1000)
        is_a_period = _is_evenly_spread(inner) or _ends_abruptly(inner)
        return bool(is_named_so or is_clocked or is_ordered(inner) or is_a_period)
    if high > _SERIAL_DAYS[1]:
        return False
    is_daily = is_ordered(inner) and _has_steady_steps(np.unique(inner))
    return bool(is_named_so or is_daily or (high - low < _FEW_YEARS and _is_evenly_spread(inner)))


def could_be_key(column: np.ndarray) -> bool:
    """A quick look at a column's start, which rules out nearly every measurement."""
    values = np.asarray(column[:_SCREENED_ROWS], np.float64)
    values = values[np.isfinite(values)]
    if not len(values) or values.max() >= _SERIAL_DAYS[0]:
        return True
    return is_ordered(values) or (is_whole(values) and 2 * len(np.unique(values)) > len(values))


def is_whole(values: np.ndarray) -> bool:
    return bool(np.all(values == np.round(values)))


def is_ordered(values: np.ndarray) -> bool:
    """Rising or falling, but for a few breaks, as where files were joined."""
    steps = np.diff(values)
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(max(rises, falls) > _MOST * (rises + falls))


def _has_steady_steps(values: np.ndarray) -> bool:
    """Less their largest, the gaps between draws deviate by 0.84 of their mean, or by more."""
    if len(values) < FEWEST_ROWS:
        return False
    gaps = np.sort(np.diff(np.sort(values)))[: int(_MOST * len(values))]
    return bool(gaps.std() < min(0.65, 0.84 - 2.2 / len(values) ** 0.5) * gaps.mean())


def _are_equal_batches(counts: np.ndarray) -> bool:
    """As in 1, 1, 2, 2, 3, 3. The counts of draws have a variance as large as their mean."""
    inner = counts[1:-1]
    return len(counts) >= _FEWEST_BATCHES and inner.min() > 1 and inner.var() < inner.mean() / 10


def _has_too_few_ties(values: np.ndarray, distinct: np.ndarray) -> bool:
    """Than so many draws from so few whole numbers would have."""
    low, high = np.quantile(distinct, [0.1, 0.9])
    choices = (high - low) / 0.8 + 1
    expected = len(values) + choices * np.expm1(-len(values) / choices)
    ties = len(values) - len(distinct)
    return bool(ties < expected / 2 and scipy.special.pdtr(ties, expected) < _CHANCE)


def _is_evenly_spread(values: np.ndarray) -> bool:
    low, high = np.quantile(values, [0.25, 0.75])
    return len(values) >= _FEWEST_TO_JUDGE_SPREAD and high - low > _EVEN_SPREAD * np.ptp(values)


def _ends_abruptly(values: np.ndarray) -> bool:
    """As records do on the day of their export, however unevenly they came before."""
    last_few = values.max() - np.quantile(values, _MOST)
    return len(values) >= _FEWEST_TO_JUDGE_SPREAD and last_few < 0.02 * np.ptp(values)
