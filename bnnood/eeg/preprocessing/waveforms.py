"""A recording as the one-second windows that the published networks take, computed on demand."""

from typing import NamedTuple

import numpy as np
import scipy.signal

from bnnood.eeg.channels.montage import fit_montage
from bnnood.eeg.preprocessing import resampling
from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError, warn

_MARGIN = 6
"""Seconds read on each side of a stretch, within which the filters settle."""
_FLAT_SHARE = 1e-3


class FlatRecording(BnnoodError):
    """It has no amplitude to divide by."""


class WaveformSettings(NamedTuple):
    channels: tuple[str, ...]
    rate: int = 200
    band: tuple[float, float] = (1.6, 30.0)
    limit: float = 8.0
    """Values are clipped to this many times the recording's usual amplitude."""


class Waveforms:
    """Slice it by seconds to get `(seconds, channels, samples)`.

    One robust scale serves the whole recording, so the channels keep their relative sizes.
    """

    def __init__(self, recording: Recording, settings: WaveformSettings) -> None:
        self.recording = recording
        self.settings = settings
        self._montage, missing = fit_montage(recording, settings.channels)
        sources = self._montage.sources
        # The recording's own scale takes out any one unit.
        self._factors = resampling.unit_factors(recording, sources) or [1.0] * len(sources)
        resampling.require_rate(recording, sources, 2 * settings.band[1])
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
        spans = resampling.survey_spans(len(self))
        resampling.require_equal_twins(self.recording, self._montage.twins, spans)
        power = np.concatenate([np.square(self._unscaled(*span)).mean(axis=-1) for span in spans])
        if not power.any():
            raise FlatRecording(
                f"{self.recording.name} is flat on every channel. Check the export."
            )
        power = power[power.any(axis=1)]
        scale = float(np.median(np.sqrt(power.sum(axis=1) / np.count_nonzero(power, axis=1))))
        return scale, np.array(self.settings.channels)[~power.any(axis=0)].tolist()

    def _unscaled(self, start: int, stop: int) -> np.ndarray:
        first = max(0, start - _MARGIN)
        last = min(len(self), stop + _MARGIN)
        rate = self.settings.rate
        sources = self._montage.sources
        raw = self.recording.read(sources, first, last)
        resampled = np.empty((len(sources), (last - first) * rate))
        ranges = np.empty((last - first, len(sources)))
        for row, (index, values) in enumerate(zip(sources, raw, strict=True)):
            values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
            values = (values - values.mean()) * self._factors[row]
            edges = resampling.second_starts(values, last - first)
            ranges[:, row] = np.maximum.reduceat(values, edges) - np.minimum.reduceat(values, edges)
            given_rate = self.recording.rates[index]
            resampled[row] = resampling.resample(values, given_rate, rate, last - first)
        filtered = scipy.signal.sosfiltfilt(_band_pass(self.settings), resampled, padlen=rate - 1)
        windows = filtered.astype(np.float32).reshape(len(sources), -1, rate).swapaxes(0, 1)
        live = ranges > _FLAT_SHARE * np.median(ranges, axis=1, keepdims=True)
        wanted = slice(start - first, stop - first)
        return self._montage.apply(windows[wanted], live[wanted])


def _band_pass(settings: WaveformSettings) -> np.ndarray:
    edges = zip(settings.band, ("highpass", "lowpass"), strict=True)
    return np.vstack([scipy.signal.butter(4, *e, fs=settings.rate, output="sos") for e in edges])
