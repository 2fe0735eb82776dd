"""A recording, prepared for one kind of network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.clips import Windows
from bnnood.eeg.io.recording import Recording
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import POOLED
from bnnood.eeg.profile import Profile
from bnnood.eeg.signal import FlatRecording, Signal, SignalSettings
from bnnood.runtime.errors import BnnoodError

_USUAL_MICROVOLTS = 20.0


class Prepared(NamedTuple):
    recording: Recording
    windows: Windows | None
    """What the network takes. None if there is nothing to take."""
    profile: Profile | None
    """What the checks of quality take. None for a model from before they existed."""

    @property
    def seconds(self) -> int:
        return int(self.recording.duration)

    def faults(self) -> np.ndarray:
        return np.zeros(self.seconds, np.int8) if self.profile is None else self.profile.faults()


def prepare_for(model: SeizureModel, recording: Recording, wanted: Sequence[str] = ()) -> Prepared:
    if wanted and model.network != POOLED:
        raise BnnoodError(
            f"{model.network} takes the channels that it was trained on, and no others."
        )
    if not model.checks_quality:
        return Prepared(recording, Signal(recording, model.preprocessing), None)
    return prepare(recording, model.network, model.preprocessing, wanted or model.chosen_channels)


def prepare(
    recording: Recording, network: str, settings: SignalSettings, wanted: Sequence[str]
) -> Prepared:
    if network == POOLED:
        profile = Profile(recording, wanted)
        return Prepared(recording, profile, profile)
    try:
        signal = Signal(recording, settings)
    except FlatRecording:
        return Prepared(recording, None, Profile(recording, wanted))
    # These networks divide the unit out, so a file that names none is no worse for them.
    return Prepared(recording, signal, Profile(recording, wanted, _USUAL_MICROVOLTS / signal.scale))
