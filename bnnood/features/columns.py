"""Each column of a table as numbers of about unit size, in a way that its unit cannot change."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

EMBEDDING_WIDTH = 32
"""Narrower arrays are tables. So are wider ones whose values repeat."""
_SKEWED = 2.0
_BULK = (0.03, 0.97)
_SKEWED_BULK = 0.5
_SKEW_KNEE = 2.0
"""In mean deviations from the median. Beyond it, a skewed column is taken in logarithms."""
_MOST_LEVELS = 50
_SEEN_ONCE_SHARE = 0.01
_FAR_FROM_ZERO = 100
_WILD = 8.0
"""Times the deviation that nine values in ten stay within. For a normal column, that is 13 SD."""
_COMMON_CODE_SHARE = 0.05
_FEWEST_READINGS = 10
_COLUMNS_AT_ONCE = 16
_FLOAT32_ROUNDING = 2.0**-22
_LARGEST = 1e12
"""So that squares stay finite in float32."""


class Columns(NamedTuple):
    """Each field but the last two has an entry for each of the table's columns."""

    is_text: np.ndarray
    median: np.ndarray
    """It also stands in for a gap."""
    knee: np.ndarray
    """For a skewed column, x becomes `asinh((x - median) / knee)`. For the others it is 0."""
    centre: np.ndarray
    scale: np.ndarray
    """It is 0 for a column that never varied, which then only tells whether it has changed."""
    has_gaps: np.ndarray
    is_closed: np.ndarray
    """Whether the fitted categories seem to be all that there are."""
    flag_column: np.ndarray
    """The numbers are followed by flags: one for each common category, and for a column's gaps."""
    flag_value: np.ndarray
    """The category's index, NaN for a gap, or -1 for any category without a flag of its own."""

    def origins(self) -> np.ndarray:
        """The table's column behind each encoded one."""
        return np.concatenate([np.flatnonzero(~self.is_text), self.flag_column])

    def comparable(self) -> np.ndarray:
        """The encoded columns, less flags for a choice of categories, which favours fitted rows."""
        flags_beside = np.bincount(self.flag_column)[self.flag_column]
        is_complete = self.is_closed[self.flag_column] & (flags_beside <= _MOST_LEVELS)
        is_fair = np.isnan(self.flag_value) | is_complete
        return np.flatnonzero(np.concatenate([np.ones(np.sum(~self.is_text), bool), is_fair]))


def looks_like_embeddings(sample: np.ndarray) -> bool:
    """A network's units take a new value for each input, unless they are off."""
    if sample.shape[1] < EMBEDDING_WIDTH or np.isnan(sample).any():
        return False
    return is_continuous(sample)


def is_continuous(sample: np.ndarray) -> bool:
    distinct_rows = np.unique(sample, axis=0)
    active = (column[column != 0] for column in distinct_rows.T)
    shares = [len(np.unique(values)) / len(values) for values in active if len(values) > 2]
    return bool(shares and np.median(shares) > 0.5)


def fit_columns(
    sample: np.ndarray, levels: Sequence[Sequence[str] | None], are_embeddings: bool
) -> Columns:
    """`sample` has NaN for gaps, and indices into `levels` in the columns of text."""
    is_text = np.array([own is not None for own in levels])
    has_gaps = np.isnan(sample.min(axis=0))
    scalings = []
    is_closed = np.zeros(len(levels), bool)
    flags: list[tuple[int, float]] = []
    for column, (values, own) in enumerate(zip(_each_column(sample), levels, strict=True)):
        present = values[~np.isnan(values)] if has_gaps[column] else values
        is_numeric = own is None and len(present) > 0
        scalings.append(_scaling(present, are_embeddings) if is_numeric else (0.0, 0.0, 0.0, 0.0))
        if own is not None and not own:
            has_gaps[column] = True  # The column is left out, so nothing in it is news.
            continue
        if own:
            counts = np.bincount(present.astype(int), minlength=len(own))
            is_closed[column] = np.sum(counts == 1) <= max(1, _SEEN_ONCE_SHARE * len(values))
            common = np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, np.sum(counts > 1))]
            flags += [(column, level) for level in [*common, -1]]
        if has_gaps[column]:
            flags.append((column, np.nan))
    median, knee, centre, scale = np.array(scalings).T
    flag_column = np.array([column for column, _ in flags], np.int32)
    flag_value = np.array([value for _, value in flags], np.float64)
    return Columns(
        is_text, median, knee, centre, scale, has_gaps, is_closed, flag_column, flag_value
    )


def encode_rows(columns: Columns, rows: np.ndarray) -> np.ndarray:
    is_gap = np.isnan(rows)
    values = np.where(is_gap, columns.median, rows) if is_gap.any() else rows
    scaled = values - columns.centre
    skewed = np.flatnonzero(columns.knee)
    tamed = np.arcsinh((values[:, skewed] - columns.median[skewed]) / columns.knee[skewed])
    scaled[:, skewed] = tamed - columns.centre[skewed]
    constant = np.flatnonzero(columns.scale == 0)
    scaled[:, constant] = _differ(values[:, constant], columns.median[constant])
    scaled /= np.where(columns.scale > 0, columns.scale, 1)
    numbers = scaled[:, ~columns.is_text] if columns.is_text.any() else scaled
    with np.errstate(over="ignore"):
        encoded = np.hstack([numbers, _flags(columns, rows)], dtype=np.float32)
    return encoded.clip(-_LARGEST, _LARGEST, out=encoded)


def first_unseen(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """For each row, a column with a category or a gap that fitting never met, or else -1."""
    is_unseen = np.isnan(rows) & ~columns.has_gaps
    is_unseen[:, columns.is_closed] |= rows[:, columns.is_closed] == -1
    return np.where(is_unseen.any(axis=1), is_unseen.argmax(axis=1), -1).astype(np.int16)


def seen_once(columns: Columns, rows: np.ndarray, is_read: np.ndarray) -> np.ndarray:
    """The fitted rows that `first_unseen` would report, had each been left out of the fit."""
    is_gap = np.isnan(rows) & is_read
    found = is_gap[:, is_gap.sum(axis=0) == 1].any(axis=1)
    for values in rows[:, columns.is_closed].T:
        distinct, counts = np.unique(values, return_counts=True)
        found |= np.isin(values, distinct[counts == 1])
    return found


def are_wild(rows: np.ndarray) -> np.ndarray:
    """The cells that are too far out to say anything of their column's scale, such as -9999."""
    is_wild = _are_far_out(rows)
    for ends in (rows.min(axis=0), rows.max(axis=0)):
        is_at_end = rows == ends
        # A code for a missing reading can be so common that it widens its own fence.
        for column in np.flatnonzero(is_at_end.mean(axis=0) > _COMMON_CODE_SHARE):
            others = ~is_at_end[:, column]
            if len(np.unique(rows[others, column])) < _FEWEST_READINGS:
                continue
            are_far = _are_far_out(np.append(rows[others, column], ends[column])[:, None])[:, 0]
            if are_far[-1]:
                is_wild[:, column] = True
                is_wild[others, column] = are_far[:-1]
    return is_wild


def _are_far_out(rows: np.ndarray) -> np.ndarray:
    deviations = np.abs(rows - np.median(rows, axis=0))
    ordered = np.sort(deviations, axis=0)
    # Cells at the median do not count, or all the others in a column of zeros would be wild.
    places = len(rows) - 1 - np.ceil(0.1 * (np.count_nonzero(ordered, axis=0) - 1)).astype(int)
    return deviations > _WILD * np.take_along_axis(ordered, places[None], axis=0)


def robust_scaling(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, without its wild cells."""
    is_tame = ~are_wild(rows)
    return rows.mean(axis=0, where=is_tame), rows.std(axis=0, where=is_tame)


def _each_column(rows: np.ndarray) -> Iterator[np.ndarray]:
    """In float64. Read one at a time, they would each miss the cache in every row."""
    for start in range(0, rows.shape[1], _COLUMNS_AT_ONCE):
        neighbours = np.ascontiguousarray(rows[:, start : start + _COLUMNS_AT_ONCE])
        yield from (column.astype(np.float64) for column in neighbours.T)


def _differ(values: np.ndarray, others: np.ndarray | float) -> np.ndarray:
    return ~np.isclose(values, others, rtol=_FLOAT32_ROUNDING, atol=0)


def _scaling(values: np.ndarray, is_unit: bool) -> tuple[float, float, float, float]:
    """The median, knee, centre and scale of one column."""
    ordered = np.sort(values)  # Several times as quick as `np.median`.
    median = float(ordered[[(len(values) - 1) // 2, len(values) // 2]].mean())
    if not _differ(ordered[[0, -1]], median).any():
        return median, 0.0, median, 0.0
    if is_unit:
        # Zero means that a unit is off, so it is kept, unless float32 would then lose the rest.
        spread = values.std()
        return median, 0.0, median if abs(median) > _FAR_FROM_ZERO * spread else 0.0, spread
    values = values[~are_wild(values[:, None])[:, 0]]
    if not _is_skewed(values):
        return median, 0.0, values.mean(), values.std()
    knee = _SKEW_KNEE * np.mean(np.abs(values - median))
    tamed = np.arcsinh((values - median) / knee)
    return median, knee, tamed.mean(), tamed.std()


def _is_skewed(values: np.ndarray) -> bool:
    """A few outliers skew any column, and taking logarithms for their sake would hide them."""
    is_two_valued = np.all((values == values.min()) | (values == values.max()))
    if is_two_valued or _skewness(values) <= _SKEWED:
        return False
    bulk = values.clip(*np.quantile(values, _BULK))
    return not np.ptp(bulk) or _skewness(bulk) > _SKEWED_BULK


def _skewness(values: np.ndarray) -> float:
    return abs(float(np.mean(((values - values.mean()) / values.std()) ** 3)))


def _flags(columns: Columns, rows: np.ndarray) -> np.ndarray:
    values = rows[:, columns.flag_column]
    flags = (values == columns.flag_value) | (np.isnan(values) & np.isnan(columns.flag_value))
    for other in np.flatnonzero(columns.flag_value == -1):
        same_column = columns.flag_column == columns.flag_column[other]
        flags[:, other] |= ~flags[:, same_column].any(axis=1) & ~np.isnan(values[:, other])
    return flags
