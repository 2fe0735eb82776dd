"""Seconds that hold no usable EEG. They count neither as seizures nor as quiet."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from bnnood.eeg.channels.montage import FEWEST_CHANNELS
from bnnood.eeg.preprocessing.resampling import second_starts
from bnnood.eeg.preprocessing.spectra import MARGIN, Spectra

FAULTS = ("", "flat", "saturated", "too large", "mains only", "missing values")
"""By their codes. The first is no fault."""
FLAT, SATURATED, TOO_LARGE, MAINS, MISSING = range(1, len(FAULTS))
LEAST_MICROVOLTS = 1.0
MOST_MICROVOLTS = 1000.0
"""Root mean squares between 1 and 40 Hz. Large seizures reach about 600."""
_SCALE_SECONDS = 61
_TOO_LARGE_SHARE = 0.3
_CLIPPED_SHARE = 0.2
_DROWNED = 100.0
"""Mains power over EEG power, at which a channel is an aerial."""
_FAINT_MICROVOLTS = 5.0
_FAINT_DROWNED = 10.0


def signal_faults(values: np.ndarray, seconds: int) -> np.ndarray:
    """Of one signal as it was recorded, for each second."""
    starts = second_starts(values, seconds)
    sizes = np.diff(starts, append=len(values))
    highest, lowest = np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)
    at_limit = (values == np.repeat(highest, sizes)) | (values == np.repeat(lowest, sizes))
    # A coarse signal also returns to its extremes, but does not stay there.
    is_held = at_limit & (np.diff(values, prepend=np.nan) == 0)
    is_clipped = np.add.reduceat(is_held, starts) > _CLIPPED_SHARE * sizes
    is_missing = ~(np.isfinite(highest) & np.isfinite(lowest))
    return np.select([is_missing, highest == lowest, is_clipped], [MISSING, FLAT, SATURATED])


def channel_faults(spectra: Spectra, from_signals: np.ndarray) -> np.ndarray:
    """`(seconds, channels)`, as is `from_signals`: the faults of the signals behind each."""
    power = spectra.power.sum(axis=-1)
    is_drowned = spectra.mains > power * np.where(
        power < _FAINT_MICROVOLTS**2, _FAINT_DROWNED, _DROWNED
    )
    conditions = [
        is_drowned & (spectra.mains > LEAST_MICROVOLTS**2),
        power < LEAST_MICROVOLTS**2,
        from_signals > 0,
        ~(power <= MOST_MICROVOLTS**2),
    ]
    faults = np.select(conditions, [MAINS, FLAT, from_signals, TOO_LARGE])
    return np.where(from_signals == MISSING, MISSING, faults).astype(np.int8)


def second_faults(by_channel: np.ndarray) -> np.ndarray:
    """The commonest fault, where too few channels are left. A few good ones are enough.

    Not so if most are too large, since the scale of the rest is then wrong too.
    """
    channels = by_channel.shape[1]
    counts = np.stack([np.sum(by_channel == code, axis=1) for code in range(len(FAULTS))], axis=1)
    are_too_few = counts[:, 0] < min(FEWEST_CHANNELS, channels / 2)
    are_too_large = counts[:, SATURATED] + counts[:, TOO_LARGE] > channels / 2
    commonest = 1 + counts[:, 1:].argmax(axis=1)
    return np.where(are_too_few | are_too_large, commonest, 0).astype(np.int8)


def with_wrong_scale(faults: np.ndarray) -> np.ndarray:
    """Where much of a minute is too large, its quieter seconds are wrongly scaled too."""
    share = uniform_filter1d(np.float32(faults == TOO_LARGE), _SCALE_SECONDS, mode="constant")
    return np.where((faults == 0) & (share > _TOO_LARGE_SHARE), TOO_LARGE, faults).astype(np.int8)


def widened(faults: np.ndarray) -> np.ndarray:
    """To the seconds whose windows reach a fault. Its edge would pass for a burst of activity."""
    return np.where(faults > 0, faults, maximum_filter1d(faults, 2 * MARGIN + 1, axis=0))
