"""The threshold that keeps to a rate of false alarms, on patients that the network has not seen.

Counting events alone would reward one endless alarm. So each minute of an alarm counts, and the
time flagged just around the seizures, which SzCORE forgives, is limited too.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import EventRule, find_events, runs, to_mask
from bnnood.runtime.errors import warn

logger = logging.getLogger("bnnood")

MOST_FLAGGED_NEARBY = 0.15
_BEFORE, _AFTER = 30, 60
"""SzCORE's tolerance, in seconds."""
_ALARM_SECONDS = 60
_DAY = 86400
_THRESHOLDS = (0.999, 0.995, 0.99, *(step / 50 for step in range(49, 2, -1)))
_LOWEST_FOR_REVIEW = (0.04, 0.03, 0.02, 0.01)
_FEWEST_EXPECTED_ALARMS = 3
"""Seeing none where three are allowed shows the rate to hold, with 95% confidence."""
_SLIGHT_LOSS = 0.02
_MOST_UNMARKED_SHARE = 0.25
_UNMARKED_MARGIN = 10


class Validated(NamedTuple):
    """One recording. Each has an entry for each second."""

    labels: np.ndarray
    probability: np.ndarray
    is_readable: np.ndarray


class AlarmRates(NamedTuple):
    seizures: float
    """The share that is found."""
    seizure_seconds: float
    nearby: float
    """The share that is flagged, of the background within the tolerance of a seizure."""
    elsewhere: float
    false_alarms: float
    """A day."""


def choose_rule(validated: Sequence[Validated], false_alarms: float) -> EventRule:
    rates_at = cache(partial(_rates_at, validated))
    chosen = _search(rates_at, false_alarms, _THRESHOLDS)
    lenient = min(_search(rates_at, np.inf, _THRESHOLDS + _LOWEST_FOR_REVIEW) or 0.5, 0.5)
    is_short = _hours_of_background(validated) < _hours_needed(false_alarms)
    # In little background, one seizure that nobody marked would push the threshold above them all.
    if is_short and rates_at(chosen or 1).seizure_seconds < 0.5:
        cleared = _without_unmarked_seizures(validated, lenient)
        chosen = _search(partial(_rates_at, cleared), false_alarms, _THRESHOLDS)
    _report(validated, chosen or _THRESHOLDS[0], false_alarms, is_kept=chosen is not None)
    return EventRule(chosen or _THRESHOLDS[0], review_threshold=lenient)


def _rates_at(validated: Sequence[Validated], threshold: float) -> AlarmRates:
    return alarm_rates(validated, flags_at(validated, threshold))


def _search(
    rates_at: Callable[[float], AlarmRates], false_alarms: float, falling: Sequence[float]
) -> float | None:
    """The most sensitive within the limits. If a threshold nearer 0.5 does as well, that one."""
    allowed: dict[float, AlarmRates] = {}
    for threshold in falling:
        found = rates_at(threshold)
        if found.false_alarms > false_alarms or found.nearby > MOST_FLAGGED_NEARBY:
            break
        allowed[threshold] = found
    if not allowed:
        return None
    best = allowed[min(allowed)]
    as_good = [
        threshold
        for threshold, found in allowed.items()
        if found.seizures >= best.seizures
        and found.seizure_seconds >= best.seizure_seconds - _SLIGHT_LOSS
    ]
    return min(as_good, key=lambda threshold: abs(threshold - 0.5))


def _without_unmarked_seizures(
    validated: Sequence[Validated], lenient: float
) -> Sequence[Validated]:
    """A few alarms that are as sure as the marked seizures are left out of the count."""
    peaks = [one.probability[a:b].max() for one in validated for a, b in runs(one.labels)]
    if not peaks:
        return validated
    sure = np.quantile(peaks, 0.1)
    kept = []
    count = 0
    for one, flagged in zip(validated, flags_at(validated, lenient), strict=True):
        is_open = one.is_readable.copy()
        for start, stop in runs(flagged):
            if one.probability[start:stop].max() >= sure and not one.labels[start:stop].any():
                is_open[max(0, start - _UNMARKED_MARGIN) : stop + _UNMARKED_MARGIN] = False
                count += 1
        kept.append(one._replace(is_readable=is_open))
    if not 0 < count <= max(1, _MOST_UNMARKED_SHARE * len(peaks)):
        return validated
    warn(
        f"Validation has alarms that are as sure as its marked seizures: {count}. They may be "
        "seizures without a mark, so the threshold ignores them. Check them with `review`."
    )
    return kept


def _hours_of_background(validated: Sequence[Validated]) -> float:
    return sum(np.sum(~_tolerated(one.labels) & one.is_readable) for one in validated) / 3600


def _hours_needed(false_alarms: float) -> float:
    return 24 * _FEWEST_EXPECTED_ALARMS / false_alarms


def flags_at(validated: Sequence[Validated], threshold: float) -> list[np.ndarray]:
    rule = EventRule(threshold)
    events = (find_events(one.probability, rule, ~one.is_readable) for one in validated)
    return [to_mask(own, len(one.labels)) for own, one in zip(events, validated, strict=True)]


def alarm_rates(validated: Sequence[Validated], flags: Sequence[np.ndarray]) -> AlarmRates:
    hits = []
    alarms = 0
    counts = np.zeros((3, 2))
    for one, flagged in zip(validated, flags, strict=True):
        is_tolerated = _tolerated(one.labels)
        hits += [flagged[max(0, a - _BEFORE) : b + _AFTER].any() for a, b in runs(one.labels)]
        for start, stop in runs(flagged):
            stray = np.sum(~is_tolerated[start:stop])
            # An alarm that also covers a seizure is false only by its whole minutes beyond it.
            covers = is_tolerated[start:stop].any()
            alarms += stray // _ALARM_SECONDS if covers else -(-stray // _ALARM_SECONDS)
        parts = (one.labels, is_tolerated & ~one.labels, ~is_tolerated)
        counts += [(np.sum(part & flagged), np.sum(part & one.is_readable)) for part in parts]
    seconds, nearby, elsewhere = (counts[:, 0] / counts[:, 1].clip(1)).tolist()
    found = float(np.mean(hits)) if hits else 0.0
    return AlarmRates(
        found, seconds, nearby, elsewhere, float(_DAY * alarms / max(counts[2, 1], 1))
    )


def _tolerated(labels: np.ndarray) -> np.ndarray:
    is_tolerated = np.zeros(len(labels), bool)
    for start, stop in runs(labels):
        is_tolerated[max(0, start - _BEFORE) : stop + _AFTER] = True
    return is_tolerated


def _report(
    validated: Sequence[Validated], threshold: float, false_alarms: float, is_kept: bool
) -> None:
    rows = {
        f"threshold {threshold:g}": _rates_at(validated, threshold),
        '"always"': alarm_rates(validated, [one.is_readable for one in validated]),
        '"never"': alarm_rates(validated, [np.zeros_like(one.labels) for one in validated]),
    }
    logger.info("On patients that the network had not seen:")
    logger.info("%16s  seizures   their   time flagged    false alarms", "")
    logger.info("%16s     found  seconds  nearby elsewhere       a day", "")
    for name, row in rows.items():
        logger.info(f"{name:16}" + "{:10.0%}{:9.0%}{:8.0%}{:10.1%}{:12.0f}".format(*row))
    hours, needed = _hours_of_background(validated), _hours_needed(false_alarms)
    if hours < needed:
        warn(
            f"Validation has {hours:.1f} hours of background away from seizures, too little to "
            f"support {false_alarms:g} false alarms a day: that takes {needed:.1f}. Expect more "
            "on long recordings, or add recordings without seizures."
        )
    if not is_kept:
        warn(f"No threshold keeps to {false_alarms:g} false alarms a day. The highest was taken.")
    if any(one.labels.any() for one in validated) and next(iter(rows.values())).seizures < 0.5:
        warn(
            "Within that rate of false alarms, the model finds under half of new patients' "
            "seizures. Train on more patients, check the labels, or allow more (--false-alarms)."
        )
