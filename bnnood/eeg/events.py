"""Seizures as intervals, as a label for each second, and as found from probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from bnnood.runtime.errors import BnnoodError

_ROUNDING = 1.0
"""Seconds by which an annotation may pass the end of its recording."""


class Event(NamedTuple):
    onset: float
    """Seconds from the start of the recording."""
    offset: float
    channels: tuple[str, ...] = ()
    """The onset zone, where it is known."""
    confidence: float | None = None


class Annotations(NamedTuple):
    """The seizures of one recording."""

    events: list[Event]
    source: str
    """For messages."""
    duration: float | None = None
    """The recording's, if the annotation file gives it."""
    raters: frozenset[str] = frozenset()
    """All that the file names, in lower case, whoever's `events` these are."""

    def within(self, duration: float) -> list[Event]:
        for event in self.events:
            if event.offset > duration + _ROUNDING:
                raise BnnoodError(
                    f"{self.source} has a seizure from {event.onset:g} to {event.offset:g} s, "
                    f"beyond the recording's end at {duration:g} s. Correct it."
                )
        return self.events


class EventRule(NamedTuple):
    """How probabilities become events. The lengths are in seconds."""

    threshold: float = 0.5
    smoothing: int = 7
    longest_gap: int = 10
    shortest_event: int = 5
    review_threshold: float = 0.5
    """It ignores false alarms, since those are what a review looks for."""


def to_mask(events: Sequence[Event], seconds: int) -> np.ndarray:
    """Times are cut to whole seconds, as SzCORE does."""
    mask = np.zeros(seconds, bool)
    for event in events:
        mask[int(event.onset) : int(event.offset)] = True
    return mask


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """The start and stop of each stretch of true values."""
    edges = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=0, append=0)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def find_events(
    probability: np.ndarray, rule: EventRule, unreadable: np.ndarray | None = None
) -> list[Event]:
    """No event reaches into an unreadable second."""
    is_blocked = np.zeros(len(probability), bool) if unreadable is None else unreadable
    spans: list[tuple[int, int]] = []
    for start, stop in runs((smoothed(probability, rule) >= rule.threshold) & ~is_blocked):
        gap = is_blocked[spans[-1][1] : start] if spans else None
        if gap is not None and len(gap) <= rule.longest_gap and not gap.any():
            start, _ = spans.pop()
        spans.append((start, stop))
    return [
        Event(start, stop, confidence=float(probability[start:stop].mean()))
        for start, stop in spans
        if stop - start >= rule.shortest_event
    ]


def smoothed(probability: np.ndarray, rule: EventRule) -> np.ndarray:
    return uniform_filter1d(probability, rule.smoothing, mode="nearest")
