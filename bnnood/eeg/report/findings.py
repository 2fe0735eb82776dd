"""What a clinician has to look at in a recording, and in which order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import Event
from bnnood.eeg.inference.onsets import Onset
from bnnood.eeg.inference.result import Detection

MISSED, UNMARKED, DETECTED, FOUND = (
    "marked, but missed",
    "not marked",
    "detected",
    "marked and found",
)
PROLONGED = 300
"""Seconds from which a seizure counts as status epilepticus."""
_SAME_SEIZURE = 90
"""SzCORE merges events that are fewer seconds apart."""


class Finding(NamedTuple):
    """A detected event, or a marked seizure that none overlaps."""

    kind: str
    start: int
    stop: int
    probability: float
    """Its mean."""
    extent: tuple[int, int]
    """With any mark that overlaps it: what there is to read."""
    notes: tuple[str, ...]
    is_prolonged: bool
    """Whether it is part of a run of marks and events that lasts `PROLONGED` seconds."""
    channels: tuple[str, ...] = ()
    onset: Onset | None = None

    @property
    def is_disputed(self) -> bool:
        return self.kind in (MISSED, UNMARKED)

    @property
    def urgency(self) -> tuple[bool, int, float]:
        """Least first. Long ones lead, and then where the model and the marks disagree."""
        rank = (MISSED, UNMARKED, DETECTED, FOUND).index(self.kind)
        return not self.is_prolonged, rank, -self.probability * (self.stop - self.start)


def doubtful_seconds(detection: Detection) -> dict[str, np.ndarray]:
    """A mask for each reason to doubt a second, under the name that the report gives it."""
    return {
        "unreadable": detection.unreadable,
        "unfamiliar": detection.unfamiliar,
        "no baseline": detection.without_baseline,
    }


def findings_of(detection: Detection, given: Sequence[Event] | None) -> list[Finding]:
    """The most urgent first."""
    seconds = len(detection.probability)
    marks = [_whole_seconds(event, seconds) for event in given or []]
    spans = [_whole_seconds(event, seconds) for event in detection.events]
    prolonged = _prolonged(marks + spans)
    masks = doubtful_seconds(detection)

    def finding(kind: str, start: int, stop: int, extent: tuple[int, int]) -> Finding:
        notes = tuple(name for name, mask in masks.items() if mask[start:stop].any())
        probability = float(detection.probability[start:stop].mean())
        is_prolonged = bool(_overlapping((start, stop), prolonged))
        return Finding(kind, start, stop, probability, extent, notes, is_prolonged)

    findings = [finding(MISSED, *mark, mark) for mark in marks if not _overlapping(mark, spans)]
    for number, span in enumerate(spans):
        own_marks = _overlapping(span, marks)
        kind = DETECTED if given is None else FOUND if own_marks else UNMARKED
        found = finding(kind, *span, _extent(spans, number, own_marks))
        onset = detection.onsets[number] if detection.onsets else None
        findings.append(found._replace(channels=detection.events[number].channels, onset=onset))
    return sorted(findings, key=lambda one: one.urgency)


def _prolonged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged and start - merged[-1][1] < _SAME_SEIZURE:
            merged[-1] = (merged[-1][0], max(merged[-1][1], stop))
        else:
            merged.append((start, stop))
    return [(start, stop) for start, stop in merged if stop - start >= PROLONGED]


def _extent(
    spans: list[tuple[int, int]], number: int, marks: list[tuple[int, int]]
) -> tuple[int, int]:
    """Events within one mark share it out, so that all of it is shown, and shown once."""
    start, stop = spans[number]
    first = min([start, *(mark[0] for mark in marks)])
    last = max([stop, *(mark[1] for mark in marks)])
    if number > 0 and spans[number - 1][1] > first:
        first = start
    if number + 1 < len(spans):
        last = min(last, spans[number + 1][0])
    return first, last


def _whole_seconds(event: Event, seconds: int) -> tuple[int, int]:
    start = min(int(event.onset), seconds - 1)
    return start, min(seconds, max(int(event.offset), start + 1))


def _overlapping(span: tuple[int, int], others: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [other for other in others if other[0] < span[1] and span[0] < other[1]]
