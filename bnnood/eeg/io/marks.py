"""Seizures from marks in free text, whether those stand inside a recording or in a table."""

import re
from collections.abc import Sequence

from bnnood.eeg.events import Annotations, Event
from bnnood.eeg.recording import Mark
from bnnood.runtime.errors import BnnoodError, warn

_KIND = r"(?:(?:focal|generali[sz]ed|absence|clinical|subclinical|electrographic|eeg) )*"
_SEIZURE = re.compile(
    rf"(?:(?P<before>start|onset|begin|end|offset|stop) (?:of )?)?{_KIND}"
    r"(?:seizure|seiz|sz|ictal|[a-z]{2}sz|sz (?:foc|gen|uo)(?: [a-z]+)*?)(?: n?o? ?\d+)?"
    r"(?: ?(?P<after>start|onset|begin|end|offset|stop)s?)?(?: \d+)?"
)
_RELATED = re.compile(r"seiz|\bsz|\bictal")
_ENDS = ("end", "offset", "stop")
_SHORTEST = 1.0
"""Seconds. Formats give a point in time a duration of zero, or of one sample."""


def role_of(text: str) -> str | None:
    """Whether a mark names a "seizure", its "start" or its "end". None for any other."""
    # BrainVision puts the marker's type first, as in "Comment/Seizure".
    words = " ".join(re.findall(r"[a-z]+|\d+|\?", text.rpartition("/")[2].lower()))
    match = _SEIZURE.fullmatch(words)
    if match is None:
        return None
    edge = match["before"] or match["after"]
    if edge is None:
        return "seizure"
    return "end" if edge in _ENDS else "start"


def marked_seizures(marks: Sequence[Mark], source: str) -> Annotations:
    """A seizure is one mark with a duration, or a mark of its start and a mark of its end."""
    events = []
    unclear = set()
    started: Mark | None = None
    for mark in sorted(marks):
        role = role_of(mark.text)
        if role is None:
            unclear |= {mark.text} if _RELATED.search(mark.text.lower()) else set()
        elif role == "end":
            if started is not None:
                events.append(Event(max(started.onset, 0), mark.onset, started.channels))
            elif not (events and abs(events[-1].offset - mark.onset) <= _SHORTEST):
                raise _unpaired(mark, source, "start")
            started = None
        elif started is not None:
            raise _unpaired(started, source, "end")
        elif mark.duration >= _SHORTEST:
            events.append(Event(max(mark.onset, 0), mark.onset + mark.duration, mark.channels))
        else:
            started = mark
    if started is not None:
        raise _unpaired(started, source, "end")
    if unclear:
        warn(f"{source} has marks that are not read as seizures: {', '.join(sorted(unclear))}.")
    return Annotations(events, source)


def _unpaired(mark: Mark, source: str, lacking: str) -> BnnoodError:
    return BnnoodError(
        f"{source} has the mark {mark.text!r} at {mark.onset:g} s, of a seizure with no {lacking}. "
        f"Give it a duration or a mark `seizure {lacking}`, there or in an events.tsv beside the "
        "recording."
    )
