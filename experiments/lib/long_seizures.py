"""Ten minutes of a patient's seizures, joined or apart, in an hour of their other EEG."""

from collections.abc import Sequence

import numpy as np

from bnnood.eeg.events import Event, runs
from bnnood.eeg.preprocessing.spectra import RATE
from bnnood.eeg.recording import from_array
from bnnood.eeg.training.patients import Case
from experiments.lib.chbmit import as_case, features_of

SEIZURE_SECONDS = 600
BACKGROUND_SECONDS = 3600
_MARGIN = 2
"""Seconds left out beside a seizure, where a clip may jump."""


def arrangements(cases: Sequence[Case], rng: np.random.Generator) -> dict[str, Case]:
    """From one patient's recordings. Both kinds of EEG repeat as often as is needed."""
    ill = next(case for case in cases if case.events)
    channels = features_of(ill).channels
    alike = [case for case in cases if features_of(case).channels == channels]
    seizures = [features_of(c).traces(a, b)[0] for c in alike for a, b in runs(c.labels)]
    others = [
        features_of(case).traces(start + _MARGIN, stop)[0]
        for case in alike
        for start, stop in runs(~case.labels)
        if stop - start > _MARGIN
    ]
    seizures = _filled(seizures, SEIZURE_SECONDS, rng)
    background = np.hstack(_filled(others, BACKGROUND_SECONDS, rng))

    def placed(pieces: list[np.ndarray], around: np.ndarray) -> Case:
        """The pieces stand at even steps in the EEG `around` them."""
        cuts = np.linspace(0, around.shape[1] // RATE, len(pieces) + 2).astype(int)[1:-1]
        parts = np.split(around, cuts * RATE, axis=1)
        lengths = np.array([piece.shape[1] // RATE for piece in pieces])
        offsets = cuts + np.cumsum(lengths)
        events = [Event(int(a), int(b)) for a, b in zip(offsets - lengths, offsets, strict=True)]
        traces = [parts[0]]
        for piece, after in zip(pieces, parts[1:], strict=True):
            traces += [piece, after]
        recording = from_array(ill.patient, np.hstack(traces), channels, RATE)
        return as_case(recording, ill.patient, events)

    joined = [np.hstack(seizures)]
    return {
        "ten minutes of seizures, apart in an hour": placed(seizures, background),
        "the same, joined into one": placed(joined, background),
        "that one, with nothing around it": placed(joined, background[:, :0]),
    }


def _filled(pieces: list[np.ndarray], seconds: int, rng: np.random.Generator) -> list[np.ndarray]:
    chosen = []
    room = seconds * RATE
    while room:
        for number in rng.permutation(len(pieces)):
            if room:
                chosen.append(pieces[number][:, :room])
                room -= chosen[-1].shape[1]
    return chosen
