"""Disjoint parts of the data: for training, for validation and for calibration."""

from typing import NamedTuple

import numpy as np

from bnnood.runtime.errors import BnnoodError

MIN_EXAMPLES = 20


class Splits(NamedTuple):
    """Row indices."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray


def make_splits(
    count: int, seed: int, groups: np.ndarray | None = None, calibrate: bool = True
) -> Splits:
    """Split at random, and never by label: calibration inputs must look like future ones.

    Calibration takes a quarter up to 2,500 inputs, or 5% if that is more. Validation takes 15% up
    to 2,000. A group stays whole, so with groups these sizes are approximate.
    """
    require_enough(count)
    wanted = [
        min(count // 4, max(2500, count // 20)) if calibrate else 0,
        min(count * 15 // 100, 2000),
    ]
    group_of = np.arange(count) if groups is None else groups
    sizes = np.bincount(group_of)
    _require_groups(len(sizes), 3 if calibrate else 2)
    rng = np.random.RandomState(seed)
    remaining = rng.permutation(len(sizes))
    parts = []
    for size, later_splits in zip(wanted, (2, 1), strict=True):
        reach = np.cumsum(sizes[remaining[: len(remaining) - later_splits]])
        taken = int(np.argmin(np.abs(reach - size))) + 1 if size else 0
        parts.append(remaining[:taken])
        remaining = remaining[taken:]
    calibration, validation, training = (
        rng.permutation(np.flatnonzero(np.isin(group_of, part))) for part in (*parts, remaining)
    )
    if min(len(training), len(validation)) < 3:
        raise BnnoodError("The groups leave a split with under 3 inputs. Collect more groups.")
    return Splits(training, validation, calibration)


def make_folds(groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each input's fold, of at most `count`. A group stays whole."""
    group_count = groups.max() + 1
    _require_groups(group_count, 3)
    return np.random.RandomState(seed).permutation(group_count)[groups] % count


def require_enough(count: int) -> None:
    if count < MIN_EXAMPLES:
        raise BnnoodError(
            f"Fitting needs at least {MIN_EXAMPLES} inputs, and got {count}. Collect more: "
            "a false-alarm rate of 1% takes 100, or 400 if a network is trained on them."
        )


def _require_groups(count: int, least: int) -> None:
    if count < least:
        raise BnnoodError(
            f"There are only {count} groups of related or identical inputs, and fitting needs "
            f"{least}. Collect more, or use finer groups."
        )
