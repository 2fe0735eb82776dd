"""A recording as the one-second windows that a network takes, computed on demand."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.signal

from bnnood.eeg.io.recording import Recording
from bnnood.eeg.montage import fit_montage
from bnnood.runtime.errors import BnnoodError, warn

_MICROVOLTS = {"nv": 1e-3, "uv": 1.0, "\u00b5v": 1.0, "microv": 1.0, "mv": 1e3, "v": 1e6}
_MARGIN = 6
"""Seconds read on each side of a stretch, within which the filters settle."""
_SURVEYED_STRETCHES = 20
_SURVEYED_SECONDS = 30
_FLAT_SHARE = 1e-3


class SignalSettings(NamedTuple):
    channels: tuple[str, ...]
    rate: int = 200
    band: tuple[float, float] = (1.6, 30.0)
    limit: float = 8.0
    """Values are clipped to this many times the recording's usual amplitude."""


class Signal:
    """Slice it by seconds to get `(seconds, channels, samples)`.

    One robust scale serves the whole recording, so the channels keep their relative sizes.
    """

    def __init__(self, recording: Recording, settings: SignalSettings) -> None:
        self.recording = recording
        self.settings = settings
        self._montage, missing = fit_montage(recording, settings.channels)
        self._factors = _unit_factors(recording, self._montage.sources)
        slowest = min(recording.rates[index] for index in self._montage.sources)
        if slowest < 2 * settings.band[1]:
            raise BnnoodError(
                f"{recording.name} is sampled at {slowest:g} Hz. Give at least "
                f"{2 * settings.band[1]:g} Hz."
            )
        self.scale, silent = self._survey()
        flat = [name for name in silent if name not in missing]
        for problem, names in (("lacks", missing), ("is flat on", flat)):
            if names:
                warn(f"{recording.name} {problem} {', '.join(names)}, taken as zero.")

    def __len__(self) -> int:
        return int(self.recording.duration)

    def __getitem__(self, seconds: slice) -> np.ndarray:
        start, stop, _ = seconds.indices(len(self))
        limit = self.settings.limit
        return np.clip(self._unscaled(start, stop) / self.scale, -limit, limit).astype(np.float16)

    def _survey(self) -> tuple[float, list[str]]:
        """The median amplitude of a second, and the channels that are always zero."""
        count = min(_SURVEYED_STRETCHES, -(-len(self) // _SURVEYED_SECONDS))
        starts = np.linspace(0, max(0, len(self) - _SURVEYED_SECONDS), count).astype(int)
        spans = [(start, min(len(self), start + _SURVEYED_SECONDS)) for start in starts.tolist()]
        for twins in self._montage.twins:
            self._require_equal(twins, spans)
        power = np.concatenate([np.square(self._unscaled(*span)).mean(axis=-1) for span in spans])
        if not power.any():
            raise BnnoodError(f"{self.recording.name} is flat on every channel. Check the export.")
        power = power[power.any(axis=1)]
        scale = float(np.median(np.sqrt(power.sum(axis=1) / np.count_nonzero(power, axis=1))))
        return scale, np.array(self.settings.channels)[~power.any(axis=0)].tolist()

    def _require_equal(self, twins: tuple[int, int], spans: list[tuple[int, int]]) -> None:
        for span in spans:
            first, second = self.recording.read(twins, *span)
            gap = np.abs(first - second).max() if first.shape == second.shape else np.inf
            if np.ptp(second) and gap > 0.01 * np.ptp(first):
                names = " and ".join(f"{i + 1} ({self.recording.labels[i]})" for i in twins)
                raise BnnoodError(
                    f"Signals {names} of {self.recording.name} name one channel, but differ. "
                    "Remove or rename the wrong one."
                )

    def _unscaled(self, start: int, stop: int) -> np.ndarray:
        first = max(0, start - _MARGIN)
        last = min(len(self), stop + _MARGIN)
        rate = self.settings.rate
        sources = self._montage.sources
        raw = self.recording.read(sources, first, last)
        resampled = np.empty((len(sources), (last - first) * rate))
        ranges = np.empty((last - first, len(sources)))
        for row, (index, values) in enumerate(zip(sources, raw, strict=True)):
            values = (values - values.mean()) * self._factors[row]
            edges = np.linspace(0, len(values), last - first, endpoint=False).round().astype(int)
            ranges[:, row] = np.maximum.reduceat(values, edges) - np.minimum.reduceat(values, edges)
            resampled[row] = _resample(values, self.recording.rates[index], rate, last - first)
        filtered = scipy.signal.sosfiltfilt(_band_pass(self.settings), resampled, padlen=rate - 1)
        windows = filtered.astype(np.float32).reshape(len(sources), -1, rate).swapaxes(0, 1)
        live = ranges > _FLAT_SHARE * np.median(ranges, axis=1, keepdims=True)
        wanted = slice(start - first, stop - first)
        return self._montage.apply(windows[wanted], live[wanted])


def _band_pass(settings: SignalSettings) -> np.ndarray:
    edges = zip(settings.band, ("highpass", "lowpass"), strict=True)
    return np.vstack([scipy.signal.butter(4, *e, fs=settings.rate, output="sos") for e in edges])


def _resample(values: np.ndarray, given_rate: float, rate: int, seconds: int) -> np.ndarray:
    ratio = Fraction(rate / given_rate).limit_denominator(10_000)
    resampled = scipy.signal.resample_poly(values, *ratio.as_integer_ratio(), padtype="edge")
    # A rate that is not a whole number can leave the last sample out.
    return np.pad(resampled, (0, max(0, seconds * rate - len(resampled))), "edge")[: seconds * rate]


def _unit_factors(recording: Recording, sources: Sequence[int]) -> list[float]:
    units = [recording.units[index].strip() for index in sources]
    factors = [_MICROVOLTS.get(unit.lower().removeprefix("\u00e2"), 0.0) for unit in units]
    if all(factors):
        return factors
    if len(set(units)) > 1:
        raise BnnoodError(
            f"The channels of {recording.name} mix the units {sorted(set(units))}, not all of "
            "them volts. Give each channel's unit in the header."
        )
    return [1.0] * len(units)  # The recording's own scale takes out any one unit.
