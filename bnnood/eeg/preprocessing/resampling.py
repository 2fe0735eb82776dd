"""A recording's signals at one rate and in one unit."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import scipy.signal

from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError

_MICROVOLTS = {"nv": 1e-3, "uv": 1.0, "\u00b5v": 1.0, "microv": 1.0, "mv": 1e3, "v": 1e6}
_MOST_SPANS = 20
_SPAN_SECONDS = 30


def resample(values: np.ndarray, given_rate: float, rate: int, seconds: int) -> np.ndarray:
    ratio = Fraction(rate / given_rate).limit_denominator(10_000)
    resampled = scipy.signal.resample_poly(values, *ratio.as_integer_ratio(), padtype="edge")
    # A rate that is not a whole number can leave the last sample out.
    return np.pad(resampled, (0, max(0, seconds * rate - len(resampled))), "edge")[: seconds * rate]


def second_starts(values: np.ndarray, seconds: int) -> np.ndarray:
    return np.linspace(0, len(values), seconds, endpoint=False).round().astype(int)


def unit_factors(recording: Recording, sources: Sequence[int]) -> list[float] | None:
    """To microvolts. None if the signals share a unit that is unknown."""
    units = [recording.units[index].strip() for index in sources]
    factors = [_MICROVOLTS.get(unit.lower().removeprefix("\u00e2"), 0.0) for unit in units]
    if all(factors):
        return factors
    if len(set(units)) > 1:
        raise BnnoodError(
            f"The channels of {recording.name} mix the units {sorted(set(units))}, not all of "
            "them volts. Give each channel's unit in the header."
        )
    return None


def require_rate(recording: Recording, sources: Sequence[int], least: float) -> None:
    slowest = min(recording.rates[index] for index in sources)
    if slowest < least:
        raise BnnoodError(
            f"{recording.name} is sampled at {slowest:g} Hz. Give at least {least:g} Hz."
        )


def require_equal_twins(
    recording: Recording, twins: Sequence[tuple[int, int]], spans: Sequence[tuple[int, int]]
) -> None:
    for pair in twins:
        for span in spans:
            first, second = recording.read(pair, *span)
            gap = np.abs(first - second).max() if first.shape == second.shape else np.inf
            if np.ptp(second) and gap > 0.01 * np.ptp(first):
                names = " and ".join(f"{i + 1} ({recording.labels[i]})" for i in pair)
                raise BnnoodError(
                    f"Signals {names} of {recording.name} name one channel, but differ. "
                    "Remove or rename the wrong one."
                )


def survey_spans(seconds: int) -> list[tuple[int, int]]:
    """Short stretches, spread over a recording."""
    count = min(_MOST_SPANS, -(-seconds // _SPAN_SECONDS))
    starts = np.linspace(0, max(0, seconds - _SPAN_SECONDS), count).astype(int)
    return [(start, min(seconds, start + _SPAN_SECONDS)) for start in starts.tolist()]
