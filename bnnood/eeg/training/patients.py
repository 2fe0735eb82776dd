"""Annotated recordings, prepared for training, and their division by patient."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import Event, to_mask
from bnnood.eeg.io.corpus import AnnotatedRecording, for_each
from bnnood.eeg.io.folders import patient_of
from bnnood.eeg.networks import NETWORKS
from bnnood.eeg.preprocessing import quality
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar

_VALIDATION_SHARE = 0.2


class Case(NamedTuple):
    name: str
    patient: str
    prepared: PreparedRecording
    events: list[Event]

    @property
    def labels(self) -> np.ndarray:
        return to_mask(self.events, self.prepared.seconds)


class Cohort(NamedTuple):
    cases: list[Case]
    settings: WaveformSettings
    """For a network of any montage, its channels are only the commonest among the recordings."""


def open_cohort(
    entries: Sequence[AnnotatedRecording],
    network: str,
    wanted: Sequence[str],
    skip_unreadable: bool,
    settings: WaveformSettings | None = None,
) -> Cohort:
    takes = NETWORKS[network].input
    if settings is None:
        recordings = [entry.recording for entry in entries]
        settings = WaveformSettings(takes.choose_channels(recordings, wanted))
    with progress_bar("Checking recordings", len(entries), "recording") as bar:

        def case(entry: AnnotatedRecording) -> Case:
            bar.update()
            if (patient := patient_of(entry.name)) is None:
                raise BnnoodError(
                    f"Cannot tell whose recording {entry.name} is. Put each patient's files in a "
                    "subfolder, or start their names with sub-01, sub-02 and so on."
                )
            prepared = takes.prepare(entry.recording, settings, wanted)
            if prepared.windows is None:
                raise BnnoodError(f"{entry.name} is {quality.FAULTS[quality.FLAT]} throughout.")
            return Case(entry.name, patient, prepared, entry.events)

        return Cohort(for_each(case, entries, skip_unreadable), settings)


def patient_in(entry: AnnotatedRecording) -> str | None:
    """Also when the folder that was given is that of one patient."""
    path = Path(entry.recording.name).absolute()
    with_its_folder = f"{path.parent.name}/{entry.name}"
    return patient_of(entry.name) or (
        patient_of(with_its_folder) if entry.recording.is_file else None
    )


def patients_with_seizures(cases: Sequence[Case], least: int, reason: str) -> set[str]:
    ill = {case.patient for case in cases if case.labels.any()}
    if len(ill) < least:
        raise BnnoodError(
            f"This needs labelled seizures from {least} or more patients, and found {len(ill)}: "
            f"{reason}."
        )
    return ill


def hold_out_a_fifth(cases: Sequence[Case], ill: set[str], rng: np.random.Generator) -> set[str]:
    """Of the patients with seizures, and of the others."""
    held_out: set[str] = set()
    for group, least in ((ill, 1), ({case.patient for case in cases} - ill, 0)):
        count = max(least, round(_VALIDATION_SHARE * len(group)))
        held_out.update(rng.permutation(sorted(group))[:count].tolist())
    return held_out


def patient_folds(cases: Sequence[Case], ill: set[str], count: int, seed: int) -> list[list[str]]:
    """Folds that each get their share of the patients with seizures, and of the others."""
    rng = np.random.default_rng(seed)
    others = {case.patient for case in cases} - ill
    order = [name for group in (ill, others) for name in rng.permutation(sorted(group)).tolist()]
    return [sorted(order[fold::count]) for fold in range(count)]


def split_by_patient(
    cases: Sequence[Case], held_out: Collection[str]
) -> tuple[list[Case], list[Case]]:
    """The other patients' recordings, and those of `held_out`."""
    training = [case for case in cases if case.patient not in held_out]
    return training, [case for case in cases if case.patient in held_out]
