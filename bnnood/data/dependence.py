"""Which inputs must be left out together?

An input that is judged beside its own copy, another image of its patient or the reading of a second
before looks more familiar than a new input will. The calibration, the shift test and the audit all
ask here.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.data import copies, time_order
from bnnood.runtime.errors import BnnoodError
from bnnood.stats.permutation import standard_ranks

MIN_EXAMPLES = 20
_SURVEYED_NUMBERS = 2**22
_SURVEYED_COLUMNS = 256
_GAP_SPANS = 2
_LONGEST_GAP = 1 / 8
_STRETCH_GAPS = 4
"""The least length of a stretch, in gaps."""
_MOST_STRETCHES = 10


class Splits(NamedTuple):
    """Row indices."""

    training: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray


class Fold(NamedTuple):
    rows: np.ndarray
    is_hidden: np.ndarray
    """For each input, whether it is one of those, or is related to one."""


class Series(NamedTuple):
    """Inputs that resemble their neighbours in time."""

    position: np.ndarray
    """Each one's place in time, from 0."""
    phase: np.ndarray
    """From 0 to 1, how far it is through its class. A stretch takes its share of every class."""
    gap: int
    """Inputs up to this far apart are related."""


class Dependence(NamedTuple):
    groups: np.ndarray
    """A number for each input, from 0. Inputs that share one are never parted."""
    series: Series | None = None
    near_copies: int = 0
    """How many inputs are in a group because they nearly repeat another."""

    def of(self, rows: np.ndarray) -> Self:
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        if self.series is None:
            return self._replace(groups=groups)
        position, phase, gap = self.series
        return self._replace(groups=groups, series=Series(position[rows], phase[rows], gap))

    def are_related(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """`(rows, others)` booleans."""
        related = np.equal.outer(self.groups[rows], self.groups[others])
        if self.series is None:
            return related
        position, _, gap = self.series
        return related | (np.abs(np.subtract.outer(position[rows], position[others])) <= gap)

    def blocks(self) -> np.ndarray:
        """Groups, for whoever cannot leave gaps. In a series they are stretches, and longer."""
        if self.series is None:
            return self.groups
        return np.unique(self._stretches(4 * _MOST_STRETCHES), return_inverse=True)[1]

    def folds(self, count: int, seed: int) -> Iterator[Fold]:
        """At most `count`. In a series they are stretches, with a gap around each."""
        group_count = self._require_groups(3)
        if self.series is None:
            fold_of = np.random.RandomState(seed).permutation(group_count)[self.groups] % count
        else:
            fold_of = self._stretches(min(count, _MOST_STRETCHES))
        for fold in np.unique(fold_of):
            is_own = fold_of == fold
            yield Fold(np.flatnonzero(is_own), self._with_gaps(is_own))

    def splits(self, seed: int, calibrate: bool = True) -> Splits:
        """Split at random, and never by label: calibration inputs must look like future ones.

        Calibration takes a quarter up to 2,500 inputs, or 5% if that is more. Validation takes 15%
        up to 2,000. A group stays whole, so with groups these sizes are approximate. A series is
        split in order: the latest inputs calibrate, and validation is the gap before them.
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
        if self.series is not None:
            remaining = np.argsort(-self._group_phases(), kind="stable")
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

    def spans(self, values: np.ndarray) -> np.ndarray:
        """For each column, how many inputs say as much about its mean as one independent input."""
        ranks = standard_ranks(values)
        sums = _one_hot(self.groups).T @ ranks
        by_groups = np.maximum(np.sum(sums**2, axis=0) / len(ranks), 1)
        if self.groups.max() + 1 == len(ranks):
            by_groups[:] = 1
        if self.series is None:
            return by_groups
        in_order = ranks[np.argsort(self.series.position)]
        return np.maximum(by_groups, time_order.spans_in_time(in_order))

    def _stretches(self, most: int) -> np.ndarray:
        assert self.series is not None
        count = np.clip(len(self.groups) // (_STRETCH_GAPS * self.series.gap), 3, most)
        return (self._group_phases() * count).astype(int)[self.groups]

    def _group_phases(self) -> np.ndarray:
        assert self.series is not None
        return np.bincount(self.groups, self.series.phase) / np.bincount(self.groups)

    def _with_gaps(self, is_own: np.ndarray) -> np.ndarray:
        if self.series is None:
            return is_own
        position, phase, gap = self.series
        # A copy that lies far from its group's other members brings no gap of its own.
        is_central = np.abs(phase - self._group_phases()[self.groups]) < 1 / _MOST_STRETCHES
        marks = np.bincount(position[is_own & is_central], minlength=position.max() + 1)
        return is_own | (scipy.ndimage.maximum_filter1d(marks, 2 * gap + 1)[position] > 0)

    def _require_groups(self, least: int) -> int:
        count = int(self.groups.max()) + 1
        if count < least:
            raise BnnoodError(
                f"There are only {count} groups of related or identical inputs, and it takes "
                f"{least} to judge each by the others. Collect more, or use finer groups."
            )
        return count


def find_dependence(
    inputs: np.ndarray,
    groups: np.ndarray | None = None,
    copy_of: np.ndarray | None = None,
    *,
    classes: np.ndarray | None = None,
    times: np.ndarray | None = None,
) -> Dependence:
    """From encoded inputs, the user's `groups`, and a value that each shares with its copies.

    Without `times`, the inputs are taken in their own order.
    """
    count = len(inputs)
    points = _surveyed_columns(inputs)
    classes = np.zeros(count, int) if classes is None else classes
    copy_of = np.arange(count) if copy_of is None else copy_of
    known = copies.joined(np.arange(count) if groups is None else groups, copy_of)
    near_copy_of = copies.near_copies(points, known, classes)
    near_copies = int(np.sum(np.bincount(near_copy_of)[near_copy_of] > 1))

    keys = [np.arange(count), times, groups]
    order = np.lexsort([key for key in keys if key is not None])
    _, firsts = np.unique(copies.joined(near_copy_of, copy_of)[order], return_index=True)
    distinct = order[np.sort(firsts)][: _SURVEYED_NUMBERS // points.shape[1]]
    strata = [classes[distinct]] + ([] if groups is None else [groups[distinct]])
    gap = _gap(points[distinct], strata) * count // len(firsts)
    series = Series(np.argsort(order), _phases(order, classes), gap) if gap else None
    return Dependence(copies.joined(known, near_copy_of), series, near_copies)


def require_enough(count: int) -> None:
    if count < MIN_EXAMPLES:
        raise BnnoodError(
            f"Fitting needs at least {MIN_EXAMPLES} inputs, and got {count}. Collect more: "
            "a false-alarm rate of 1% takes 100, or 400 if a network is trained on them."
        )


def _surveyed_columns(inputs: np.ndarray) -> np.ndarray:
    flat = inputs.reshape(len(inputs), -1)
    columns = np.random.RandomState(0).permutation(flat.shape[1])[:_SURVEYED_COLUMNS]
    return flat.take(columns, axis=1).astype(np.float32, copy=False)


def _gap(points: np.ndarray, strata: list[np.ndarray]) -> int:
    """0 unless these rows are a series, apart from what their classes and groups have in common."""
    if len(points) < MIN_EXAMPLES:
        return 0
    ranks = standard_ranks(points)
    for stratum_of in strata:
        members = _one_hot(np.unique(stratum_of, return_inverse=True)[1])
        ranks = ranks - members @ (members.T @ ranks / members.sum(axis=0)[:, None])
    if not time_order.is_series(ranks):
        return 0
    spans = time_order.spans_in_time(ranks)
    weighted = np.average(spans, weights=time_order.column_weights(spans, len(ranks)) ** 2)
    gap = _GAP_SPANS * max(weighted, np.median(spans))
    return int(np.ceil(min(gap, _LONGEST_GAP * len(ranks))))


def _phases(order: np.ndarray, classes: np.ndarray) -> np.ndarray:
    phases = np.empty(len(order))
    for index in np.unique(classes):
        rows = order[classes[order] == index]
        phases[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
    return phases


def _one_hot(numbers: np.ndarray) -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((np.ones(len(numbers)), (np.arange(len(numbers)), numbers)))
