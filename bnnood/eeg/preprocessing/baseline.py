"""Spectral features, set against the patient's baseline: their EEG when nothing is happening."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from bnnood.eeg.preprocessing.spectra import BANDS, SHAPES
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.runtime.errors import BnnoodError, listed

SECTION = 600
"""Seconds that share a baseline."""
_REACH = 3
"""Sections on either side that it is taken from. It thus follows sleep and drying electrodes."""
_QUANTILES = np.array([0.2] * (1 + BANDS) + [0.5] * SHAPES)
"""Artefacts only ever add power, so a low quantile is the steadier there."""
_MOST_SECONDS = 600
_FEWEST_QUIET = 20
_LEAST_QUIET_SHARE = 1 / 3
_ENOUGH_QUIET = 300
"""Seconds. Fewer, in a long seizure, are more likely its lulls than background."""
_GIVEN_PIECES = 30
_GIVEN_PIECE = 120
RELATIVE = slice(-2 - len(_QUANTILES), -1)
"""The features that are all 0 without a baseline."""

Levels = np.ndarray | None
"""`(channels, measures)`, or None for no baseline."""
QuietTest = Callable[[int, int], np.ndarray]
"""`(start, stop)` to whether each of these seconds may serve as a baseline."""


class BaselinedFeatures:
    """Slice it by seconds to get `(seconds, channels, features)`.

    The features are in this order: the log power in squared microvolts; each band's share of it;
    the measures of shape; the log power, each band's and the measures of shape, less their
    baseline; 1 if there is a baseline; and 1. All are 0 where a channel is not live.
    """

    def __init__(self, features: SpectralFeatures, levels_in: Callable[[int], Levels]) -> None:
        """`levels_in` gives each section's baseline, by its number."""
        self.features = features
        self._levels_in = cache(levels_in)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, seconds: slice) -> np.ndarray:
        start, stop, _ = seconds.indices(len(self))
        own = self.features.measures(start, stop)
        measures = _in_microvolts(own)
        is_live = np.isfinite(measures[..., :1])
        relative = np.zeros_like(measures)
        has_baseline = np.zeros_like(is_live)
        for section in range(start // SECTION, (stop - 1) // SECTION + 1):
            part = slice(max(0, section * SECTION - start), (section + 1) * SECTION - start)
            levels = self._levels_in(section)
            if levels is not None:
                relative[part] = measures[part] - levels
                has_baseline[part] = True
        features = np.concatenate([own, relative, has_baseline, is_live], axis=-1)
        return np.where(is_live, features, 0).astype(np.float16)

    def lacks_baseline(self) -> np.ndarray:
        """For each second."""
        sections = range(_section_count(self.features))
        return np.repeat([self._levels_in(section) is None for section in sections], SECTION)[
            : len(self)
        ]


def without_baseline(features: SpectralFeatures) -> BaselinedFeatures:
    return BaselinedFeatures(features, lambda section: None)


def against_itself(
    features: SpectralFeatures, is_quiet: QuietTest | None = None
) -> BaselinedFeatures:
    """Without a test, every readable second may serve."""
    remembered = is_quiet and cache(is_quiet)
    return BaselinedFeatures(features, partial(_levels_near, features, remembered))


def against_another(features: SpectralFeatures, other: SpectralFeatures) -> BaselinedFeatures:
    """All of `other` is taken to be background. Of a long one, an hour is sampled."""
    name = other.recording.name
    shared = [channel for channel in features.channels if channel in other.channels]
    if 2 * len(shared) < len(features.channels):
        raise BnnoodError(
            f"The baseline {name} has {len(shared)} of the {len(features.channels)} channels of "
            f"{features.recording.name}. Its own are {listed(other.channels)}. Give one of the "
            "same patient, with the same electrodes."
        )
    starts = _evenly(np.arange(0, len(other), _GIVEN_PIECE), _GIVEN_PIECES).tolist()
    pieces = [other.measures(start, min(len(other), start + _GIVEN_PIECE)) for start in starts]
    measures = _reordered(np.concatenate(pieces), other.channels, features.channels)
    readable = measures[np.isfinite(measures[..., 0]).any(axis=1)]
    if len(readable) < _FEWEST_QUIET:
        raise BnnoodError(
            f"The baseline {name} has {len(readable)} s of readable EEG, and {_FEWEST_QUIET} are "
            "needed. Check its unit, and give a minute or more without a seizure."
        )
    levels = _levels(readable)
    return BaselinedFeatures(features, lambda section: levels)


def _levels_near(features: SpectralFeatures, is_quiet: QuietTest | None, section: int) -> Levels:
    parts = []
    readable = 0
    for near in range(
        max(0, section - _REACH), min(_section_count(features), section + _REACH + 1)
    ):
        start, stop = near * SECTION, min(len(features), (near + 1) * SECTION)
        measures = features.measures(start, stop)
        is_readable = np.isfinite(measures[..., 0]).any(axis=1)
        readable += is_readable.sum()
        parts.append(measures[is_readable & is_quiet(start, stop) if is_quiet else is_readable])
    quiet = np.concatenate(parts)
    needed = np.clip(_LEAST_QUIET_SHARE * readable, _FEWEST_QUIET, _ENOUGH_QUIET)
    return _levels(quiet) if len(quiet) >= needed else None


def _levels(measures: np.ndarray) -> np.ndarray:
    """A channel that was never live gets the median of the others."""
    ordered = np.sort(_in_microvolts(_evenly(measures, _MOST_SECONDS)), axis=0)
    counts = np.isfinite(ordered).sum(axis=0, keepdims=True)
    levels = np.take_along_axis(ordered, (_QUANTILES * counts).astype(int), axis=0)[0]
    return np.where(np.isnan(levels), np.nanmedian(levels, axis=0), levels)


def _in_microvolts(own: np.ndarray) -> np.ndarray:
    """Each band's share becomes its log power."""
    power, shares, shape = np.split(own, [1, 1 + BANDS], axis=-1)
    return np.concatenate([power, power + shares, shape], axis=-1)


def _reordered(measures: np.ndarray, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
    padded = np.pad(measures, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    return padded[:, [names.index(name) if name in names else -1 for name in wanted]]


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).round().astype(int)]


def _section_count(features: SpectralFeatures) -> int:
    return -(-len(features) // SECTION)
