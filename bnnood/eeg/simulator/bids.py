"""Simulated patients, written as a BIDS folder in SzCORE's layout."""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.io.folders import events_name
from bnnood.eeg.simulator.label_noise import LABEL_NOISES, SEVERITY, mislabel
from bnnood.eeg.simulator.patient import NOISE_LEVELS, RATE, make_patient, record
from bnnood.runtime.checks import require_choice, require_seed, require_whole
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike, write_json

TRUTH = Path("derivatives", "truth")
_SZCORE_ORDER = "Fp1 F3 C3 P3 O1 F7 T3 T5 Fz Cz Pz Fp2 F4 C4 P4 O2 F8 T4 T6"
_TASK = "szMonitoring"
_START = datetime(2000, 1, 1)


def simulate(
    out: PathLike,
    *,
    patients: int = 24,
    recordings: int = 2,
    seconds: int = 300,
    noise_level: int = 2,
    label_noise: str = "over",
    severity: float = SEVERITY,
    seed: int = 0,
) -> Path:
    """Write EDF files and their noisy events. Return the folder that holds the true events.

    Args:
        out: A new or empty folder.
        patients: Each has an onset zone of their own.
        recordings: For each patient. Each holds one seizure.
        seconds: The length of a recording.
        noise_level: From 1 to 4: how large the background and the artefacts are.
        label_noise: "none", "over", "under", "mixed", "missed" or "spurious".
        severity: From 0 to 1: how wrong the labels are.
        seed: Fixes everything. The signals do not depend on the label noise.
    """
    require_whole("patients", patients, 1, 10_000)
    require_whole("recordings", recordings, 1, 100)
    require_whole("seconds", seconds, 60, 7200)
    require_whole("noise_level", noise_level, 1, max(NOISE_LEVELS))
    require_choice("label noise", label_noise, LABEL_NOISES)
    require_seed(seed)
    if not 0 <= severity <= 1:
        raise BnnoodError(f"severity is {severity}. Give a number from 0 to 1.")
    folder, edfio = Path(out).expanduser(), import_extra("edfio", "eeg")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BnnoodError(f"{folder} already holds something. Give a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix=".partial-", dir=folder) as partial,
        progress_bar("Simulating", patients * recordings, "recording") as bar,
    ):
        root = Path(partial)
        for number in range(1, patients + 1):
            rng, label_rng = np.random.default_rng([seed, number]).spawn(2)
            patient, subject = make_patient(rng), f"sub-{number:0{max(2, len(str(patients)))}}"
            for run in range(recordings):
                name = f"{subject}/ses-01/eeg/{subject}_ses-01_task-{_TASK}_run-{run:02}_eeg.edf"
                signals, seizure = record(rng, patient, seconds, noise_level)
                given = mislabel(label_rng, seizure, seconds, label_noise, severity)
                write_event_table(root / events_name(name), given, seconds, _START)
                write_event_table(root / TRUTH / events_name(name), [seizure], seconds, _START)
                _write_recording(edfio, root / name, signals)
                bar.update()
        summary = (
            f"Simulated EEG with {label_noise} label noise of severity {severity}, seed {seed}"
        )
        write_json(root / "dataset_description.json", {"Name": summary, "BIDSVersion": "1.9.0"})
        for part in list(root.iterdir()):
            part.rename(folder / part.name)
    return folder / TRUTH


def _write_recording(edfio: Any, path: Path, signals: np.ndarray) -> None:
    traces = [
        edfio.EdfSignal(
            signals[ELECTRODES.index(name)], RATE, label=f"{name}-Avg", physical_dimension="uV"
        )
        for name in _SZCORE_ORDER.split()
    ]
    edfio.Edf(traces, recording=edfio.Recording(startdate=_START.date())).write(path)
    sidecar = {"TaskName": _TASK, "EEGReference": "common average", "SamplingFrequency": RATE}
    unknown = dict.fromkeys(("PowerLineFrequency", "SoftwareFilters"), "n/a")
    write_json(path.with_suffix(".json"), sidecar | unknown)
