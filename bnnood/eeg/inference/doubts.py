"""Where a recording's marks and a model disagree: whole events, and the seconds at their ends."""

from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import Event, EventRule, find_events, runs, smoothed, to_mask
from bnnood.eeg.io.corpus import AnnotatedRecording
from bnnood.eeg.preprocessing.prepared import PreparedRecording

MISSED, SPURIOUS, BOUNDARY = "missed", "spurious", "boundary"
_SAME_SEIZURE = 10
"""A detection within this many seconds of a mark is that mark's."""
_SHORTEST_BOUNDARY = 10
_SURE = 0.7
"""Experts differ by some seconds too, so only a long and sure disagreement at an end counts."""


class Doubt(NamedTuple):
    """Consecutive seconds whose given label is doubted."""

    recording: str
    onset: int
    duration: int
    given: str
    """"sz" or "bckg"."""
    probability: float
    """Of a seizure, averaged over these seconds."""
    uncertainty: float
    doubt: float
    """The number of these seconds that the model expects to be mislabelled."""
    kind: str
    """"missed" for a seizure with no mark, "spurious" for a mark with none, or "boundary"."""


class ReviewedRecording(NamedTuple):
    """What the report draws a recording's doubts from."""

    entry: AnnotatedRecording
    prepared: PreparedRecording
    probability: np.ndarray
    doubts: list[Doubt]


def find_doubts(
    name: str,
    events: list[Event],
    probability: np.ndarray,
    uncertainty: np.ndarray,
    unreadable: np.ndarray,
    rule: EventRule,
) -> list[Doubt]:
    given = to_mask(events, len(probability))
    level = smoothed(probability, rule)
    lenient = rule._replace(threshold=rule.review_threshold)
    detected = to_mask(find_events(probability, lenient, unreadable), len(given))

    def doubt(kind: str, start: int, stop: int) -> Doubt:
        seconds = np.arange(start, stop)[~unreadable[start:stop]]
        return Doubt(
            name,
            start,
            stop - start,
            "sz" if given[start] else "bckg",
            round(float(probability[seconds].mean()), 3),
            round(float(uncertainty[seconds].mean()), 3),
            round(float(np.abs(given - probability)[seconds].sum()), 2),
            kind,
        )

    def touches(mask: np.ndarray, start: int, stop: int) -> bool:
        return bool(mask[max(0, start - _SAME_SEIZURE) : stop + _SAME_SEIZURE].any())

    whole = [doubt(MISSED, a, b) for a, b in runs(detected) if not touches(given, a, b)]
    whole += [
        doubt(SPURIOUS, a, b)
        for a, b in runs(given)
        if not touches(detected, a, b)
        and level[a:b].max() < lenient.threshold
        and unreadable[a:b].mean() < 0.5
    ]
    is_open = ~unreadable & ~to_mask(
        [Event(d.onset, d.onset + d.duration) for d in whole], len(given)
    )
    too_long = given & (level < min(1 - _SURE, lenient.threshold)) & is_open
    too_short = ~given & (level > _SURE) & is_open
    return whole + [
        doubt(BOUNDARY, start, stop)
        for start, stop in runs(too_long) + runs(too_short)
        if stop - start >= _SHORTEST_BOUNDARY
    ]


def ranked(doubts: list[Doubt]) -> list[Doubt]:
    """Whole events before boundaries, and each worst first."""
    return sorted(doubts, key=lambda doubt: (doubt.kind == BOUNDARY, -doubt.doubt))
