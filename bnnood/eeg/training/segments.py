"""The EEG that the default network learns from, held in memory, and random clips of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import scipy.signal

from bnnood.eeg.channels.electrodes import BIPOLAR
from bnnood.eeg.events import runs
from bnnood.eeg.networks import NETWORKS
from bnnood.eeg.preprocessing.baseline import BaselinedFeatures, against_another
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.preprocessing.spectra import RATE
from bnnood.eeg.preprocessing.spectral_features import STRETCH, SpectralFeatures
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.eeg.recording import from_array
from bnnood.eeg.training import clips
from bnnood.eeg.training.clips import CLIP_SECONDS
from bnnood.eeg.training.patients import Case
from bnnood.runtime.errors import BnnoodError, listed, warn
from bnnood.runtime.progress import progress_bar

_SEIZURE_FREE_SHARE = 1 / 3
"""Of the clips, at most, that come from patients without seizures."""
_NOISE = ""
"""In place of a patient."""
_NOISE_SHARE = 0.03
_EXAMPLES = 24
_SECONDS = 20
_MICROVOLTS = (5, 400)


class Segment(NamedTuple):
    """Consecutive seconds of one recording."""

    patient: str
    features: np.ndarray
    labels: np.ndarray
    stretches: np.ndarray
    """For the guard."""

    @property
    def is_readable(self) -> np.ndarray:
        return self.features[..., -1].max(axis=1) > 0


class Clips(NamedTuple):
    seconds: np.ndarray
    """`(clips, seconds)`: places in the segments, laid end to end."""

    @classmethod
    def draw(cls, segments: Sequence[Segment], count: int, rng: np.random.Generator) -> Self:
        """Each patient counts the same. Half the clips run backwards, so that none is a clock."""
        lengths = np.array([len(segment.labels) for segment in segments])
        chosen = rng.choice(len(segments), count, p=_shares(segments, lengths))
        length = lengths[chosen, None]
        middles = (rng.random((count, 1)) * length).astype(int)
        steps = np.arange(CLIP_SECONDS) - CLIP_SECONDS // 2
        seconds = (middles + steps * rng.choice([-1, 1], (count, 1))) % (2 * length)
        seconds = np.minimum(seconds, 2 * length - 1 - seconds)
        return cls((np.cumsum(lengths) - lengths)[chosen, None] + seconds)

    def of(self, by_segment: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(by_segment)[self.seconds]


def read_segments(cases: Sequence[Case], rng: np.random.Generator) -> list[Segment]:
    """All EEG near a seizure and a sample of the rest, padded to one number of channels."""
    chosen = [_chosen_spans(case, rng) for case in cases]
    channels = max(len(_features_of(case).channels) for case in cases)
    seconds = sum(stop - start for spans in chosen for start, stop in spans)
    seconds *= 2 if isinstance(cases[0].prepared.windows, BaselinedFeatures) else 1
    clips.require_room(seconds, channels * _read(cases[0].prepared, 0, 1)[0, 0].nbytes)
    by_patient = defaultdict(list)
    for case in cases:
        by_patient[case.patient].append(case)
    segments = []
    unreadable = []
    with progress_bar("Reading", len(cases), "recording") as bar:
        for case, spans in zip(cases, chosen, strict=True):
            own = _segments_of(case, spans, channels)
            if np.concatenate([segment.is_readable for segment in own]).mean() < 0.5:
                unreadable.append(case.name)
            again = _with_another_baseline(case, by_patient[case.patient], rng)
            if again is not None:
                # The guard takes no baseline, and has these stretches already.
                repeats = _segments_of(again, spans, channels)
                own += [segment._replace(stretches=segment.stretches[:0]) for segment in repeats]
            segments += [segment for segment in own if segment.is_readable.any()]
            bar.update()
    _report_unreadable(unreadable, len(cases))
    return segments


def with_noise(segments: Sequence[Segment], network: str) -> list[Segment]:
    channels = segments[0].features.shape[1]
    noise = []
    for features in loose_lead_features(network):
        padding = ((0, 0), (0, max(0, channels - features.shape[1])), (0, 0))
        fitted = np.pad(features, padding)[:, :channels]
        noise.append(Segment(_NOISE, fitted, np.zeros(len(fitted), bool), np.empty(0)))
    return [*segments, *noise]


def without(segments: Sequence[Segment], patients: Collection[str]) -> list[Segment]:
    return [segment for segment in segments if segment.patient not in patients]


def _segments_of(case: Case, spans: Sequence[tuple[int, int]], channels: int) -> list[Segment]:
    features = _features_of(case)
    padding = ((0, 0), (0, channels - len(features.channels)), (0, 0))
    return [
        Segment(
            case.patient,
            np.pad(_read(case.prepared, start, stop), padding),
            case.labels[start:stop],
            features.stretches(range(start, stop, STRETCH)),
        )
        for start, stop in spans
    ]


def _with_another_baseline(
    case: Case, of_patient: Sequence[Case], rng: np.random.Generator
) -> Case | None:
    """A baseline that a user gives never fits exactly, so the network learns from such too."""
    others = [other for other in of_patient if other is not case]
    if not (others and isinstance(case.prepared.windows, BaselinedFeatures)):
        return None
    other = others[rng.integers(len(others))]
    try:
        windows = against_another(_features_of(case), _features_of(other))
    except BnnoodError:  # It has other electrodes, or too little readable EEG.
        return None
    return case._replace(prepared=case.prepared._replace(windows=windows))


def _features_of(case: Case) -> SpectralFeatures:
    assert case.prepared.features is not None
    return case.prepared.features


def _read(prepared: PreparedRecording, start: int, stop: int) -> np.ndarray:
    assert prepared.windows is not None
    return prepared.windows[start:stop]


def _chosen_spans(case: Case, rng: np.random.Generator) -> list[tuple[int, int]]:
    is_chosen = np.zeros(case.prepared.seconds, bool)
    for start in clips.choose_starts(case.labels, CLIP_SECONDS, rng):
        is_chosen[start : start + CLIP_SECONDS] = True
    return runs(is_chosen)


def _shares(segments: Sequence[Segment], lengths: np.ndarray) -> np.ndarray:
    totals: Counter[str] = Counter()
    for segment, length in zip(segments, lengths.tolist(), strict=True):
        totals[segment.patient] += length
    ill = {segment.patient for segment in segments if segment.labels.any()}
    most = len(ill) * _SEIZURE_FREE_SHARE / (1 - _SEIZURE_FREE_SHARE)
    others = totals.keys() - ill - {_NOISE}
    weights = dict.fromkeys(ill, 1.0) | dict.fromkeys(others, min(1, most / max(len(others), 1)))
    weights[_NOISE] = _NOISE_SHARE * sum(weights.values())
    shares = lengths * [weights[segment.patient] / totals[segment.patient] for segment in segments]
    return shares / shares.sum()


def _report_unreadable(names: list[str], count: int) -> None:
    if not names:
        return
    problem = (
        f"{len(names)} of {count} recordings ({listed(names, 3)}) are mostly "
        "flat, saturated or outside 1 to 1,000 microvolts. Check the unit in their headers."
    )
    if 2 * len(names) > count:
        raise BnnoodError(problem)
    warn(f"{problem} Those seconds are left out.")


@cache
def loose_lead_features(network: str) -> tuple[np.ndarray, ...]:
    """What disconnected electrodes record: noise of several sizes, from white to brown."""
    rng = np.random.default_rng(0)
    examples = []
    for memory in 1 - np.geomspace(1, 0.01, _EXAMPLES):
        white = rng.standard_normal((len(BIPOLAR), _SECONDS * RATE))
        noise = scipy.signal.lfilter([1], [1, -memory], white)
        size = np.exp(rng.uniform(*np.log(_MICROVOLTS)))
        recording = from_array("noise", size * noise / noise.std(), BIPOLAR, RATE)
        prepared = NETWORKS[network].input.prepare(recording, WaveformSettings(()), ())
        examples.append(_read(prepared, 0, _SECONDS))
    return tuple(examples)
