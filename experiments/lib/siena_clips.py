"""The Siena Scalp EEG Database (Detti, 2020) as pairs: a minute of background, and a seizure."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnood import BnnoodError, BnnoodWarning
from bnnood.data.npz import read_npz
from bnnood.data.tables.delimited import read_rows
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.events import Event
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.folders import find_files, patient_of
from bnnood.eeg.preprocessing.waveforms import Waveforms, WaveformSettings
from bnnood.eeg.recording import Recording, from_array
from bnnood.eeg.training.patients import Case
from experiments.lib.chbmit import as_case, excerpt
from experiments.lib.named_data import data_folder

SETTINGS = WaveformSettings(tuple(name for name in ELECTRODES if name not in ("O1", "O2")))
_BACKGROUND_SECONDS = 60


class Pair(NamedTuple):
    patient: str
    background: np.ndarray
    seizure: np.ndarray


def load_pairs(data_dir: Path | None) -> list[Pair]:
    """Each part is filtered alone, and all of a patient's share one scale that no label informs."""
    folder = data_folder(data_dir) / "siena"
    parts = _parts(folder)
    if not parts:
        raise BnnoodError(
            f"There are no Siena data in {folder}. Put there the folders PN00 to PN17 from "
            "https://physionet.org/content/siena-scalp-eeg/1.0.0/, or name another place with "
            "--data-dir or BNNOOD_DATA_DIR."
        )
    pairs = []
    for patient, recordings in parts.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BnnoodWarning)  # A few clips have a flat channel.
            signals = [Waveforms(recording, SETTINGS) for recording in recordings]
        scale = float(np.median([signal.scale for signal in signals]))
        for signal in signals:
            signal.scale = scale
        pairs += [
            Pair(patient, a[:], b[:]) for a, b in zip(signals[::2], signals[1::2], strict=True)
        ]
    return pairs


def load_cases(data_dir: Path | None) -> list[Case]:
    """Each part as a recording of its own, for the default network. None if there are no data."""
    cases = []
    for patient, recordings in _parts(data_folder(data_dir) / "siena").items():
        for number, recording in enumerate(recordings):
            events = [Event(0, int(recording.duration))] if number % 2 else []
            cases.append(as_case(recording, patient, events))
    return cases


def load_sides(data_dir: Path | None) -> dict[str, str]:
    """Where each patient's seizures start, by the database's own table, if it is there."""
    path = data_folder(data_dir) / "siena" / "subject_info.csv"
    if not path.exists():
        return {}
    header, *rows = ([cell.strip() for cell in row.cells] for row in read_rows(path))
    column = header.index("lateralization")
    return {row[0]: {"L": "left", "R": "right"}.get(row[column], "both") for row in rows}


def _parts(folder: Path) -> dict[str, list[Recording]]:
    """For each patient, a background and a seizure in turn."""
    if any(folder.glob("PN*.npz")):
        return _from_clips(folder)
    return _from_recordings(folder) if folder.is_dir() and find_files(folder) else {}


def _from_clips(folder: Path) -> dict[str, list[Recording]]:
    """`PNxx.npz` holds `channels`, `fs`, `<clip>_background` and `<clip>_ictal`."""
    parts = {}
    for path in sorted(folder.glob("PN*.npz")):
        arrays = read_npz(path)
        names = sorted(name for name in arrays if name.endswith(("_background", "_ictal")))
        layout = (arrays["channels"].tolist(), int(arrays["fs"]))
        unit = float(arrays.get("uv_per_count", 1))
        parts[path.stem] = [from_array(name, unit * arrays[name], *layout) for name in names]
    return parts


def _from_recordings(folder: Path) -> dict[str, list[Recording]]:
    parts: dict[str, list[Recording]] = {}
    for name, recording, events in read_corpus(folder, skip_unreadable=True):
        for event in (event for event in events if event.onset >= 2 * _BACKGROUND_SECONDS):
            parts.setdefault((patient_of(name) or name).upper(), []).extend(
                excerpt(recording, *span)
                for span in ((0, _BACKGROUND_SECONDS), (int(event.onset), int(event.offset)))
            )
    return parts
