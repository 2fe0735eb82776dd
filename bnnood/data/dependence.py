"""Which inputs must be left out together?

An input that is judged beside its own copy, or beside another image of its patient, looks more
familiar than a new input will. The calibration, the shift test and the audit all ask here.
"""

from typing import NamedTuple, Self

import numpy as np

from bnnood.data.copies import connected_groups
from bnnood.runtime.errors import BnnoodError

MIN_EXAMPLES = 20


class Splits(NamedTuple):
    """Row indices."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray


class Dependence(NamedTuple):
    groups: np.ndarray
    """A number for each input, from 0. Inputs that share one are never parted."""

    def of(self, rows: np.ndarray) -> Self:
        return self._replace(groups=np.unique(self.groups[rows], return_inverse=True)[1])

    def are_related(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """`(rows, others)` booleans."""
        return np.equal.outer(self.groups[rows], self.groups[others])

    def one_of_each_group(self, rows: np.ndarray) -> np.ndarray:
        """Places in `rows`."""
        return np.unique(self.groups[rows], return_index=True)[1]

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each input's fold, of at most `count`."""
        group_count = self._require_groups(3)
        return np.random.RandomState(seed).permutation(group_count)[self.groups] % count

    def splits(self, seed: int, calibrate: bool = True) -> Splits:
        """Split at random, and never by label: calibration inputs must look like future ones.

        Calibration takes a quarter up to 2,500 inputs, or 5% if that is more. Validation takes 15%
        up to 2,000. A group stays whole, so with groups these sizes are approximate.
        """
        count = len(self.groups)
        require_enough(count)
        wanted = [
            min(count // 4, max(2500, count // 20)) if calibrate else 0,
            min(count * 15 // 100, 2000),
        ]
        sizes = np.bincount(self.groups)
        rng = np.random.RandomState(seed)
        remaining = rng.permutation(self._require_groups(3 if calibrate else 2))
        parts = []
        for size, later_splits in zip(wanted, (2, 1), strict=True):
            reach = np.cumsum(sizes[remaining[: len(remaining) - later_splits]])
            taken = int(np.argmin(np.abs(reach - size))) + 1 if size else 0
            parts.append(remaining[:taken])
            remaining = remaining[taken:]
        calibration, validation, training = (
            rng.permutation(np.flatnonzero(np.isin(self.groups, part)))
            for part in (*parts, remaining)
        )
        if min(len(training), len(validation)) < 3:
            raise BnnoodError("The groups leave a split with under 3 inputs. Collect more groups.")
        return Splits(training, validation, calibration)

    def _require_groups(self, least: int) -> int:
        count = int(self.groups.max()) + 1
        if count < least:
            raise BnnoodError(
                f"There are only {count} groups of related or identical inputs, and it takes "
                f"{least} to judge each by the others. Collect more, or use finer groups."
            )
        return count


def find_dependence(
    count: int, groups: np.ndarray | None = None, copy_of: np.ndarray | None = None
) -> Dependence:
    """The user's `groups`, joined wherever inputs share a value in `copy_of`."""
    if copy_of is None or len(np.unique(copy_of)) == count:
        return Dependence(np.arange(count) if groups is None else groups)
    _, copy_of = np.unique(copy_of, return_inverse=True)
    if groups is None:
        return Dependence(copy_of)
    first_group = copy_of.max() + 1
    joined = connected_groups(copy_of, first_group + groups, first_group + groups.max() + 1)
    return Dependence(np.unique(joined[copy_of], return_inverse=True)[1])


def require_enough(count: int) -> None:
    if count < MIN_EXAMPLES:
        raise BnnoodError(
            f"Fitting needs at least {MIN_EXAMPLES} inputs, and got {count}. Collect more: "
            "a false-alarm rate of 1% takes 100, or 400 if a network is trained on them."
        )
