"""The CHB-MIT Scalp EEG Database (Shoeb, 2009), whole or as clips, and any healthy EEG."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnood import BnnoodError
from bnnood.data.tables.delimited import read_rows
from bnnood.eeg.events import Event, runs
from bnnood.eeg.io.corpus import AnnotatedRecording, read_corpus
from bnnood.eeg.networks import DEFAULT_NETWORK
from bnnood.eeg.preprocessing.prepared import as_baselined_spectra
from bnnood.eeg.preprocessing.spectra import RATE
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.eeg.recording import Recording, from_array
from bnnood.eeg.training.patients import Case, Cohort, open_cohort
from experiments.lib.named_data import data_folder

AFTER = 60
"""Seconds after a seizure that count as the EEG after it."""
_AROUND = 300
_SEAM_MARGIN = 2


class Corpus(NamedTuple):
    cohort: Cohort
    seams: dict[str, int]
    """By a clip's name, the second at which it jumps."""

    @property
    def source(self) -> str:
        cases = self.cohort.cases
        ill = {case.patient for case in cases if case.events}
        return (
            f"CHB-MIT, a subset: {sum(len(case.events) for case in cases)} seizures of {len(ill)} "
            f"patients, with {len({case.patient for case in cases} - ill)} healthy people from "
            f"another laboratory; {sum(case.prepared.seconds for case in cases) / 3600:.1f} hours "
            "in all"
        )

    def is_scored(self, case: Case) -> np.ndarray:
        scored = np.ones(case.prepared.seconds, bool)
        if (seam := self.seams.get(Path(case.name).stem)) is not None:
            scored[max(0, seam - _SEAM_MARGIN) : seam + _SEAM_MARGIN] = False
        return scored


def load_corpus(data_dir: Path | None) -> Corpus:
    """A long recording gives the five minutes around each seizure, or else its first five."""
    folder = data_folder(data_dir) / "eeg"
    if not folder.is_dir():
        raise BnnoodError(
            f"There is no folder {folder}. Put in it the folders chb01 to chb24 from "
            "https://physionet.org/content/chbmit/1.0.0/, and any annotated healthy EEG."
        )
    entries = [part for entry in read_corpus(folder, True) for part in _excerpts(entry)]
    return Corpus(open_cohort(entries, DEFAULT_NETWORK, (), True), _seams(folder / "clips.tsv"))


def is_after(labels: np.ndarray) -> np.ndarray:
    after = np.zeros(len(labels), bool)
    for _, stop in runs(labels):
        after[stop : stop + AFTER] = True
    return after & ~labels


def as_pairs(case: Case, before: np.ndarray | None = None) -> Case:
    """The recording as a bipolar array, with other traces of the same pairs put `before` it."""
    features = features_of(case)
    traces = features.traces(0, len(features))[0]
    traces = traces if before is None else np.hstack([before, traces])
    shift = traces.shape[1] // RATE - len(features)
    recording = from_array(case.name, traces, features.channels, RATE)
    events = [Event(event.onset + shift, event.offset + shift) for event in case.events]
    return as_case(recording, case.patient, events)


def as_case(recording: Recording, patient: str, events: list[Event]) -> Case:
    prepared = as_baselined_spectra(recording, WaveformSettings(()), ())
    return Case(recording.name, patient, prepared, events)


def seizures_alone(case: Case) -> list[Case]:
    recording = case.prepared.recording
    return [
        as_case(excerpt(recording, start, stop), case.patient, [Event(0, stop - start)])
        for start, stop in runs(case.labels)
    ]


def with_background_first(case: Case, cases: list[Case], rng: np.random.Generator) -> Case:
    """So that a model cannot win by calling the start of every clip a seizure."""
    donors = [
        other
        for other in cases
        if other.patient == case.patient
        and other.name != case.name
        and is_after(other.labels).any()
        and features_of(other).channels == features_of(case).channels
    ]
    if not donors:
        return as_pairs(case)
    donor = donors[rng.integers(len(donors))]
    return as_pairs(case, features_of(donor).traces(*runs(is_after(donor.labels))[0])[0])


def features_of(case: Case) -> SpectralFeatures:
    assert case.prepared.features is not None
    return case.prepared.features


def windows_of(case: Case) -> np.ndarray:
    assert case.prepared.windows is not None
    return case.prepared.windows[:]


def excerpt(recording: Recording, start: int, stop: int) -> Recording:
    return recording._replace(
        duration=stop - start,
        read=lambda signals, first, last: recording.read(signals, start + first, start + last),
    )


def _excerpts(entry: AnnotatedRecording) -> list[AnnotatedRecording]:
    seconds = int(entry.recording.duration)
    if seconds <= 2 * _AROUND:
        return [entry]
    is_kept = np.arange(seconds) < (0 if entry.events else _AROUND)
    for event in entry.events:
        is_kept[max(0, int(event.onset) - _AROUND) : int(event.offset) + _AROUND] = True
    return [
        AnnotatedRecording(
            f"{entry.name} from {start} s",
            excerpt(entry.recording, start, stop),
            [
                Event(e.onset - start, e.offset - start)
                for e in entry.events
                if start <= e.onset < stop
            ],
        )
        for start, stop in runs(is_kept)
    ]


def _seams(path: Path) -> dict[str, int]:
    if not path.exists():
        return {}
    header, *rows = (row.cells for row in read_rows(path))
    clips = (dict(zip(header, cells, strict=False)) for cells in rows)
    return {clip["name"]: int(clip["seam"]) for clip in clips if clip["seam"].isdigit()}
