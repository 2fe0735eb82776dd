"""A detector that watches a stream."""

import os
import threading
from collections import deque
from numbers import Real
from typing import Any, NamedTuple, Self

import filelock

from bnnood.monitoring.baseline import Baseline
from bnnood.monitoring.history import Arrival, History
from bnnood.monitoring.observation import Observer
from bnnood.monitoring.trend import Trend
from bnnood.ood.detector import Detector
from bnnood.ood.scoring.result import Result
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.storage import PathLike, real_path

_LONGEST_NAME = 200
_FEWEST_INDEPENDENT = 30
_LOCK_SECONDS = 600
_MOST_UNSAVED = 4096
"""A monitor that has had more batches since it met its file cannot join them to another job's."""
_THREADS = threading.Lock()
"""One for all monitors, so that they can be pickled."""


class Status(NamedTuple):
    """A monitor's state after a batch."""

    alarm: bool
    """Once it is up, it stays up until a reset."""
    evidence: float
    """That the scores have risen. The alarm goes up when it reaches `1 / level`."""
    since: str | None
    """With an alarm, the name of the batch at which the change most likely began."""
    result: Result
    """As `Detector.score` gives it."""
    is_repeat: bool
    """Whether this very batch had been counted before, so that it changed nothing."""


class Monitor:
    """Raises an alarm once a stream's scores have risen, by evidence from all its batches.

    While the inputs are like the calibration inputs, the chance that it ever does so is at most
    `level`, however long it runs. docs/monitoring.md has the conditions.

    Args:
        detector: It scores each batch, and is not changed.
        level: The chance of any false alarm, from the start or a reset to the next reset.
    """

    def __init__(self, detector: Detector, level: float = 0.01) -> None:
        if not isinstance(detector, Detector):
            raise BnnoodError("A monitor needs a Detector. Get one from bnnood.fit or bnnood.load.")
        self.detector = detector
        self._observer = Observer(detector)
        self._history = History(self._observer, _checked(level))
        _warn_if_related(self._observer.baseline)
        self._saved = 0, 0
        """How many batches and lives it had when it last met a file."""
        self._unsaved: deque[Arrival | float] = deque(maxlen=_MOST_UNSAVED)
        """The batches since then, and the level of each reset."""

    def __repr__(self) -> str:
        batches = len(self._history.batches)
        return f"Monitor(level={self.level:g}, batches={batches}, alarm={self.alarm})"

    @property
    def level(self) -> float:
        return self._history.lives[-1].level

    @property
    def alarm(self) -> bool:
        return self.since is not None

    @property
    def evidence(self) -> float:
        latest = self._history.latest
        return 0.5 if latest is None else latest.evidence

    @property
    def since(self) -> str | None:
        latest = self._history.latest
        if latest is None or latest.since < 0:
            return None
        return self._history.batches[latest.since].name

    def update(
        self,
        batch: Any,
        name: object = None,
        *,
        skip_unreadable: bool = False,
        encoding: str | None = None,
    ) -> Status:
        """Score one input or many, in any form that `Detector.score` takes, and add the evidence.

        `name`, such as a date, tells the batch from the others. By default it is the name of its
        file, or else its number. A batch that has been counted is scored, but not counted again.
        """
        name = None if name is None else str(name)
        if name is not None and len(name) > _LONGEST_NAME:
            raise BnnoodError(f"A batch's name may have {_LONGEST_NAME} characters. Shorten it.")
        result = self.detector.score(batch, skip_unreadable=skip_unreadable, encoding=encoding)
        file_name = real_path(batch).name if isinstance(batch, str | os.PathLike) else None
        arrival = Arrival(self._observer.observe(result), name, file_name)
        with _THREADS:
            is_counted = self._history.add(arrival)
            self._unsaved += [arrival] * is_counted
            return Status(self.alarm, self.evidence, self.since, result, not is_counted)

    def reset(self, level: float | None = None) -> None:
        """Drop the evidence and any alarm, and keep the record. The chance `level` begins anew."""
        level = self.level if level is None else _checked(level)
        with _THREADS:
            self._history.reset(level)
            self._unsaved.append(level)

    def to_frame(self) -> Any:
        """A pandas frame with a row for each batch. docs/monitoring.md explains the columns."""
        return self.trend().to_frame()

    def write_report(self, path: PathLike) -> None:
        """Write the trend as a self-contained HTML report."""
        from bnnood.monitoring.report import write_trend  # matplotlib is slow to import.

        write_trend(self.trend(), path)

    def trend(self) -> Trend:
        with _THREADS:
            return Trend(self._history, self._observer)

    def save(self, path: PathLike, *, thumbnails: bool = False) -> None:
        """Write the history to one file. An interrupted save leaves the old file whole.

        If another job has added to the file meanwhile, this monitor's new batches are counted
        after those, and it goes on from there. With `thumbnails`, the file holds small pictures of
        the oddest recent images, or the start of such texts, for later reports.
        """
        target = real_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), _LOCK_SECONDS)
        with lock, _THREADS:
            history = self._history
            if holds_anything(path):
                history = self._joined_to(History.load(path, self._observer), path)
            history.save(path, thumbnails)
            self._adopt(history)

    @classmethod
    def load(cls, path: PathLike, detector: Detector) -> Self:
        """Go on from what `save` wrote. `detector` must be the one that it was written with."""
        monitor = cls(detector)
        monitor._adopt(History.load(path, monitor._observer))
        return monitor

    def _adopt(self, history: History) -> None:
        self._history = history
        self._saved = len(history.batches), len(history.lives)
        self._unsaved.clear()

    def _joined_to(self, saved: History, path: PathLike) -> History:
        if self._history.begins_with(saved, len(saved.batches), len(saved.lives)):
            return self._history
        has_forgotten = len(self._unsaved) == _MOST_UNSAVED
        if has_forgotten or not saved.begins_with(self._history, *self._saved):
            raise BnnoodError(
                f"{path} holds batches that this monitor's own history lacks, and they would be "
                "lost. Save to another file."
            )
        level = self._history.lives[max(self._saved[1] - 1, 0)].level
        for event in self._unsaved:
            if not isinstance(event, Arrival):
                saved.reset(level := event)
            elif saved.lives[-1].level == level:
                saved.add(event)
            else:
                raise BnnoodError(
                    f"{path} is at the level {saved.lives[-1].level:g}, and this monitor at "
                    f"{level:g}. Load that history and go on from it, or save to another file."
                )
        return saved


def holds_anything(path: PathLike) -> bool:
    """An empty file, as `mktemp` makes, is no history yet."""
    target = real_path(path)
    return target.exists() and target.stat().st_size > 0


def _warn_if_related(baseline: Baseline) -> None:
    independent = baseline.size / baseline.span
    if independent < _FEWEST_INDEPENDENT <= baseline.size / 2:
        warn(
            f"The detector's {baseline.size:,} calibration inputs are related, and count as about "
            f"{independent:.0f} independent ones. The monitor will miss all but gross changes. "
            "Watch the size of the shift too, and fit on a longer stretch."
        )


def _checked(level: Any) -> float:
    if not (isinstance(level, Real) and 1e-9 <= float(level) < 1):
        raise BnnoodError(f"level is {level!r}. Give a number between 0 and 1, such as 0.01.")
    return float(level)
