"""FIF, BrainVision and EEGLAB files, and recordings that MNE already holds."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.eeg.io.recording import UNUSABLE, Mark, Recording, checked_duration
from bnnood.runtime.errors import BnnoodError, import_extra

READERS = {
    ".fif": "read_raw_fif",
    ".fif.gz": "read_raw_fif",
    ".vhdr": "read_raw_brainvision",
    ".set": "read_raw_eeglab",
}


def is_raw(source: Any) -> bool:
    mne = sys.modules.get("mne")  # Whoever has a Raw has imported it.
    return mne is not None and isinstance(source, mne.io.BaseRaw)


def open_file(path: Path, suffix: str) -> Recording:
    mne = import_extra("mne", "mne")
    try:
        raw = getattr(mne.io, READERS[suffix])(path, verbose="error")
    except Exception as error:  # Each format's parser fails in its own way.
        raise _unreadable(path, error) from error
    return from_raw(raw, str(path))._replace(is_file=True)


def from_raw(raw: Any, name: str) -> Recording:
    """Only channels of the type EEG are used, less those that are marked as bad."""
    rate = float(raw.info["sfreq"])
    kinds = raw.get_channel_types()
    if "eeg" not in kinds:
        raise BnnoodError(f"{name} has no channel of the type EEG. Use MNE's set_channel_types.")
    labels = [
        label if kind == "eeg" and label not in raw.info["bads"] else UNUSABLE
        for label, kind in zip(raw.ch_names, kinds, strict=True)
    ]

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        span = {"start": round(start * rate), "stop": round(stop * rate)}
        try:
            return list(raw.get_data(list(indices), **span, verbose="error"))
        except (ValueError, RuntimeError, AssertionError) as error:
            raise _unreadable(name, error) from error

    def read_marks() -> list[Mark]:
        # A cropped Raw keeps its annotations on the clock of the whole recording.
        return [
            Mark(
                float(note["onset"] - raw.first_time), float(note["duration"]), note["description"]
            )
            for note in raw.annotations
        ]

    start = raw.info["meas_date"] and raw.info["meas_date"].replace(tzinfo=None)
    count = len(labels)
    duration = checked_duration(raw.n_times / rate, name)
    return Recording(name, labels, [rate] * count, ["V"] * count, duration, read, start, read_marks)


def _unreadable(name: object, error: Exception) -> BnnoodError:
    return BnnoodError(
        f"MNE cannot read {name} as a continuous recording ({error}). Keep all its files "
        "together under their own names, or export it again."
    )
