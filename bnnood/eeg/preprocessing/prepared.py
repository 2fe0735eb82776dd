"""A recording, prepared for one kind of network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.preprocessing.baseline import BaselinedFeatures, against_itself
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.preprocessing.waveforms import FlatRecording, Waveforms, WaveformSettings
from bnnood.eeg.recording import Recording

Windows = Waveforms | SpectralFeatures | BaselinedFeatures | np.ndarray
"""Sliced by seconds, to `(seconds, channels, samples or features)`."""
_USUAL_MICROVOLTS = 20.0


class PreparedRecording(NamedTuple):
    recording: Recording
    windows: Windows | None
    """What the network takes. None if there is nothing to take."""
    features: SpectralFeatures | None
    """What the checks of quality take. None for a model from before they existed."""

    @property
    def seconds(self) -> int:
        return int(self.recording.duration)

    def faults(self) -> np.ndarray:
        return np.zeros(self.seconds, np.int8) if self.features is None else self.features.faults()


def as_spectra(
    recording: Recording, settings: WaveformSettings, wanted: Sequence[str]
) -> PreparedRecording:
    features = SpectralFeatures(recording, wanted)
    return PreparedRecording(recording, features, features)


def as_baselined_spectra(
    recording: Recording, settings: WaveformSettings, wanted: Sequence[str]
) -> PreparedRecording:
    """As training sees it: every second may serve as the baseline, so that no label leaks in."""
    features = SpectralFeatures(recording, wanted)
    return PreparedRecording(recording, against_itself(features), features)


def as_waveforms(
    recording: Recording, settings: WaveformSettings, wanted: Sequence[str]
) -> PreparedRecording:
    try:
        signal = Waveforms(recording, settings)
    except FlatRecording:
        return PreparedRecording(recording, None, SpectralFeatures(recording, wanted))
    # These networks divide the unit out, so a file that names none is no worse for them.
    features = SpectralFeatures(recording, wanted, _USUAL_MICROVOLTS / signal.scale)
    return PreparedRecording(recording, signal, features)
