"""The ways in which an annotation of one seizure goes wrong."""

from bnnood.eeg.events import Event
from bnnood.eeg.simulator.patient import Rng

LABEL_NOISES = ("none", "over", "under", "mixed", "missed", "spurious")
SEVERITY = 0.4
_SHORTEST = 5


def mislabel(rng: Rng, event: Event, seconds: int, noise: str, severity: float) -> list[Event]:
    """`severity` is a share of a minute, a share of the seizure, or a probability."""
    if noise == "over":
        return [_lengthened(event, seconds, severity)]
    if noise == "under":
        return [_shortened(event, severity)]
    if noise == "mixed":
        shortened = _shortened(event, rng.uniform(0, severity / 2))
        return [_lengthened(shortened, seconds, rng.uniform(0, severity))]
    if noise == "missed" and rng.random() < severity:
        return []
    if noise == "spurious" and rng.random() < severity:
        free = max((0, event.onset - 10), (event.offset + 10, seconds), key=lambda s: s[1] - s[0])
        length = min(int(rng.integers(20, 61)), free[1] - free[0])
        onset = int(rng.integers(int(free[0]), int(free[1] - length) + 1))
        return sorted([event, Event(onset, onset + length)])
    return [event]


def _lengthened(event: Event, seconds: int, severity: float) -> Event:
    """What does not fit before the onset goes after the offset."""
    extra = round(60 * severity)
    early = min(extra, event.onset)
    return event._replace(
        onset=event.onset - early, offset=min(seconds, event.offset + extra - early)
    )


def _shortened(event: Event, severity: float) -> Event:
    late = round(severity * (event.offset - event.onset + 1))
    return event._replace(onset=min(event.onset + late, event.offset - _SHORTEST))
