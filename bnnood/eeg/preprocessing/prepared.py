"""A recording, prepared for one kind of network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import POOLED
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.preprocessing.waveforms import FlatRecording, Waveforms, WaveformSettings
from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError

Windows = Waveforms | SpectralFeatures | np.ndarray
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


def prepare_for(
    model: SeizureModel, recording: Recording, wanted: Sequence[str] = ()
) -> PreparedRecording:
    if wanted and model.network != POOLED:
        raise BnnoodError(
            f"{model.network} takes the channels that it was trained on, and no others."
        )
    if not model.checks_quality:
        return PreparedRecording(recording, Waveforms(recording, model.preprocessing), None)
    return prepare(recording, model.network, model.preprocessing, wanted or model.chosen_channels)


def prepare(
    recording: Recording, network: str, settings: WaveformSettings, wanted: Sequence[str]
) -> PreparedRecording:
    if network == POOLED:
        features = SpectralFeatures(recording, wanted)
        return PreparedRecording(recording, features, features)
    try:
        signal = Waveforms(recording, settings)
    except FlatRecording:
        return PreparedRecording(recording, None, SpectralFeatures(recording, wanted))
    # These networks divide the unit out, so a file that names none is no worse for them.
    return PreparedRecording(
        recording, signal, SpectralFeatures(recording, wanted, _USUAL_MICROVOLTS / signal.scale)
    )
