"""A recording in any format, as signals that can be read a stretch at a time."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError

MAX_SECONDS = 100 * 86400
UNUSABLE = "-"
"""The label of a signal that must not be read as EEG."""


class Mark(NamedTuple):
    """An annotation in free text. Times are in seconds from the recording's first sample."""

    onset: float
    duration: float
    text: str
    channels: tuple[str, ...] = ()


class Recording(NamedTuple):
    name: str
    labels: Sequence[str]
    rates: Sequence[float]
    units: Sequence[str]
    duration: float
    read: Callable[[Sequence[int], int, int], list[np.ndarray]]
    """`(signal indices, first second, last second)` to each signal, in its own unit and rate."""
    start: datetime | None = None
    read_marks: Callable[[], list[Mark]] | None = None
    """None if the format has no place for annotations."""
    is_file: bool = False
    """Whether `name` is its path."""


def from_array(name: str, signals: Any, labels: Sequence[str], rate: float) -> Recording:
    """`signals` are microvolts, `(channels, samples)` or the other way round."""
    values = as_numbers(signals, name)
    if values.ndim != 2 or len(labels) not in values.shape:
        raise BnnoodError(
            f"There are {len(labels)} channel names, but {name} has the shape {values.shape}. "
            "Give a row of samples for each name."
        )
    if not 0 < rate < np.inf:
        raise BnnoodError(f"The rate is {rate}. Give the samples a second.")
    rows = values if len(values) == len(labels) else values.T

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        return [rows[index, round(start * rate) : round(stop * rate)] for index in indices]

    count = len(labels)
    duration = checked_duration(rows.shape[1] / rate, name)
    return Recording(name, list(map(str, labels)), [rate] * count, ["uV"] * count, duration, read)


def fingerprint(recording: Recording) -> str:
    """Of a few seconds of its EEG. It knows a recording again, and tells nothing of whose it is."""
    usable = [row for row, label in enumerate(recording.labels) if label != UNUSABLE]
    digest = hashlib.sha256()
    for second in np.linspace(0, int(recording.duration) - 1, 3).astype(int).tolist():
        for signal in recording.read(usable, second, second + 1):
            digest.update(np.asarray(signal, "<f4").tobytes())
    return digest.hexdigest()[:16]


def checked_duration(seconds: float, name: object) -> float:
    if not 1 <= seconds <= MAX_SECONDS:
        raise BnnoodError(
            f"{name} holds {seconds:,g} s of signal. A recording must last from 1 s to "
            f"{MAX_SECONDS // 86400} days."
        )
    return round(seconds, 6)
