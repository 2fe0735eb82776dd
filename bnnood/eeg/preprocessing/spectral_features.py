"""A recording as the numbers that the pooled networks take, computed a block at a time."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bnnood.eeg.channels.montage import derive
from bnnood.eeg.preprocessing import quality, resampling, spectra
from bnnood.eeg.recording import Recording

BASELINE_REACH = 120
"""Seconds on either side, within which a channel's baseline is taken."""
STRETCH = 10
"""Seconds that the guard judges together."""
_BASELINE_SHARE = 0.2
_BLOCK = 120
_READ_MARGIN = 2 * spectra.MARGIN + 1
_BROAD_BANDS = np.array(
    [
        [low <= edge < high for edge in spectra.EDGES[:-1]]
        for low, high in ((1, 40), (1, 4), (4, 8), (8, 22), (22, 40))
    ],
    np.float32,
).T
_CACHED_BLOCKS = 512


class _Block(NamedTuple):
    """Each has the leading axes `(seconds, channels)`."""

    own: np.ndarray
    """The log power, each band's share of it, and the measures of shape."""
    broad: np.ndarray
    """The log power in a few broad bands. Infinite where the channel is not live."""


class _Summary(NamedTuple):
    faults: np.ndarray
    """For each second, an index into `quality.FAULTS`."""
    stretches: np.ndarray
    """A row for each `STRETCH`. NaN if none of it is readable."""


class SpectralFeatures:
    """Slice it by seconds to get `(seconds, channels, features)`.

    The features are in this order: the log power in squared microvolts; each band's share of it;
    the measures of shape; the log power of broad bands over their baseline; and 1. All are 0 where
    a channel is not live. The baseline is the level of the quietest fifth of the time nearby,
    which a long seizure fills. The default network takes `BaselinedFeatures` instead.
    """

    def __init__(
        self, recording: Recording, wanted: Sequence[str] = (), unknown_unit: float = 1.0
    ) -> None:
        """`unknown_unit` is how many microvolts a unit is taken for if the file does not say."""
        self.recording = recording
        self.channels, self._montage = derive(recording, wanted)
        sources = self._montage.sources
        self._factors = resampling.unit_factors(recording, sources) or [unknown_unit] * len(sources)
        resampling.require_rate(recording, sources, 60)
        spans = resampling.survey_spans(len(self))
        resampling.require_equal_twins(recording, self._montage.twins, spans)
        self._summaries: dict[int, _Summary] = {}

    def __len__(self) -> int:
        return int(self.recording.duration)

    def __getitem__(self, seconds: slice) -> np.ndarray:
        start, stop, _ = seconds.indices(len(self))
        first = max(0, start - BASELINE_REACH) // _BLOCK
        last = (min(len(self), stop + BASELINE_REACH) - 1) // _BLOCK
        blocks = [_block(self, number) for number in range(first, last + 1)]
        own, broad = (np.concatenate(part) for part in zip(*blocks, strict=True))
        wanted = slice(start - first * _BLOCK, stop - first * _BLOCK)
        is_live = np.isfinite(broad[wanted, :, :1])
        relative = np.where(is_live, broad[wanted], 0) - _baselines(broad, wanted)
        features = np.concatenate([own[wanted], relative, is_live], axis=-1)
        return np.where(is_live, features, 0).astype(np.float16)

    def measures(self, start: int, stop: int) -> np.ndarray:
        """The features that need no baseline, as float32. NaN where a channel is not live."""
        first, last = start // _BLOCK, (stop - 1) // _BLOCK
        blocks = [_block(self, number) for number in range(first, last + 1)]
        own, broad = (np.concatenate(part) for part in zip(*blocks, strict=True))
        wanted = slice(start - first * _BLOCK, stop - first * _BLOCK)
        return np.where(np.isfinite(broad[wanted, :, :1]), np.float32(own[wanted]), np.nan)

    def faults(self) -> np.ndarray:
        """For each second, an index into `quality.FAULTS`."""
        faults = [self._summary(number).faults for number in self._numbers()]
        return quality.with_wrong_scale(np.concatenate(faults))

    def stretches(self, starts: Sequence[int] | None = None) -> np.ndarray:
        """What the guard sees of every `STRETCH`, or of those that hold these seconds."""
        if starts is None:
            return np.concatenate([self._summary(number).stretches for number in self._numbers()])
        return np.array(
            [self._summary(s // _BLOCK).stretches[s % _BLOCK // STRETCH] for s in starts]
        )

    def traces(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """`(channels, samples)` in microvolts, and `(seconds, channels)` of the signals' faults."""
        sources, matrix = self._montage.sources, self._montage.matrix
        seconds = stop - start
        resampled = np.empty((len(sources), seconds * spectra.RATE), np.float32)
        faults = np.empty((seconds, len(sources)), np.int8)
        for row, raw in enumerate(self.recording.read(sources, start, stop)):
            values = raw.astype(np.float64) * self._factors[row]
            faults[:, row] = quality.signal_faults(values, seconds)
            values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e9, 1e9)
            rate = self.recording.rates[sources[row]]
            resampled[row] = resampling.resample(
                values - values.mean(), rate, spectra.RATE, seconds
            )
        # A flat electrode may be the reference. Against a live one, it shows that one's EEG.
        faults[faults == quality.FLAT] = 0
        is_main = np.abs(matrix) == 1
        return matrix @ resampled, np.stack([faults[:, row].max(axis=1) for row in is_main], axis=1)

    def _numbers(self) -> range:
        return range(-(-len(self) // _BLOCK))

    def _summary(self, number: int) -> _Summary:
        if number not in self._summaries:
            _block(self, number)
        return self._summaries[number]

    def _measure(self, number: int) -> _Block:
        start, stop = number * _BLOCK, min(len(self), (number + 1) * _BLOCK)
        first, last = max(0, start - _READ_MARGIN), min(len(self), stop + _READ_MARGIN)
        traces, from_signals = self.traces(first, last)
        beyond = spectra.MARGIN * spectra.RATE
        found = spectra.spectra_of(np.pad(traces, ((0, 0), (beyond, beyond)), "reflect"))
        by_channel = quality.channel_faults(found, from_signals)
        inner = slice(start - first, stop - first)
        faults = quality.widened(quality.second_faults(by_channel))[inner]
        is_live = (by_channel[inner] == 0) & (faults == 0)[:, None]

        power = found.power[inner]
        broad = np.log(power @ _BROAD_BANDS + spectra.LEAST_POWER)
        shares = np.log(power + spectra.LEAST_POWER) - broad[..., :1]
        own = np.concatenate([broad[..., :1], shares, found.shape[inner]], axis=-1)
        self._summaries[number] = _Summary(faults, _stretch_rows(own, is_live))
        live_broad = np.where(is_live[..., None], broad, np.inf)
        return _Block(own.astype(np.float16), live_broad.astype(np.float32))


@lru_cache(maxsize=_CACHED_BLOCKS)  # One bound for all recordings, however many are open.
def _block(features: SpectralFeatures, number: int) -> _Block:
    return features._measure(number)


def _baselines(broad: np.ndarray, wanted: slice) -> np.ndarray:
    padding = ((BASELINE_REACH, BASELINE_REACH), (0, 0), (0, 0))
    padded = np.moveaxis(np.pad(broad, padding, constant_values=np.inf), 0, -1).copy()
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * BASELINE_REACH + 1, axis=-1)
    live_before = np.cumsum(np.isfinite(np.pad(padded, ((0, 0), (0, 0), (1, 0)))), axis=-1)
    counts = live_before[..., 2 * BASELINE_REACH + 1 :] - live_before[..., : len(broad)]
    ranks = (_BASELINE_SHARE * counts[..., wanted, None]).astype(int)
    by_channel = [
        np.take_along_axis(np.sort(windows[:, wanted]), rank, axis=-1)[..., 0]
        for windows, rank in zip(nearby, ranks, strict=True)
    ]
    return np.moveaxis(np.stack(by_channel), -1, 0)


def _stretch_rows(own: np.ndarray, is_live: np.ndarray) -> np.ndarray:
    """The mean over the live channels and seconds, so that the montage matters little."""
    starts = np.arange(0, len(own), STRETCH)
    sums = np.add.reduceat(np.sum(own, axis=1, where=is_live[..., None]), starts)
    counts = np.add.reduceat(is_live.sum(axis=1), starts)[:, None]
    return np.divide(sums, counts, np.full_like(sums, np.nan), where=counts > 0)
