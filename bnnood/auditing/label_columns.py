"""Columns that repeat the label."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bnnood.data import survey
from bnnood.data.inputs import Inputs
from bnnood.data.labels import UNLABELLED
from bnnood.data.tables.column import plain_names
from bnnood.data.tables.reading import without_features
from bnnood.runtime.errors import listed, warn

_SURVEYED_ROWS = 1000
_FEWEST_OTHERS = 5


def without_copies_of_label(inputs: Inputs, targets: np.ndarray, chosen: Iterable[Any]) -> Inputs:
    """A column that was made from the labels, or they from it, vouches for each wrong one."""
    if inputs.array is None or inputs.array.ndim != 2:
        return inputs
    rows = np.flatnonzero(targets != UNLABELLED)
    first_rows = rows[:_SURVEYED_ROWS]
    table = survey.for_embeddings(inputs).table
    kept = plain_names(chosen)
    text_columns = inputs.text_columns
    repeats = {}
    for column, first_values in enumerate(inputs.array[first_rows].T):
        is_category = column in (inputs.levels or {})
        if column in text_columns:
            continue
        if not _go_together(first_values, targets[first_rows], is_category):
            continue
        values = inputs.array[rows, column]
        name = table.column_name(column).removeprefix("column ")
        if name not in kept and _repeats_label(values, targets[rows], is_category):
            repeats[column] = name
    if not 0 < len(repeats) < inputs.array.shape[1]:
        return inputs
    warn(
        f"Column {listed(list(repeats.values()))} repeats the label, and would vouch for every "
        "wrong one, so it is left out. To keep it, give --column NAME=feature (columns=)."
    )
    return without_features(inputs, repeats)


def _repeats_label(values: np.ndarray, targets: np.ndarray, is_category: bool) -> bool:
    """A column that is mostly empty, constant or new goes with any labels."""
    _, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < max(len(values) / 2, 3 * len(counts), 1):
        return False
    varies = counts.sum() - counts.max() >= _FEWEST_OTHERS and np.ptp(targets) > 0
    return bool(varies) and _go_together(values, targets, is_category)


def _go_together(values: np.ndarray, targets: np.ndarray, is_category: bool) -> bool:
    """Whether each label has just one value, or each category just one label."""
    is_present = ~np.isnan(values)
    distinct, codes = np.unique(values[is_present], return_inverse=True)
    pairs = len(np.unique(targets[is_present] * np.int64(len(distinct)) + codes))
    return pairs == len(np.unique(targets[is_present])) or (is_category and pairs == len(distinct))
