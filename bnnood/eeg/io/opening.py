"""From each form in which users bring EEG to a `Recording`."""

import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.eeg.io.bad_channels import without_bad_channels
from bnnood.eeg.io.edf import open_edf
from bnnood.eeg.recording import UNUSABLE, Mark, Recording, checked_duration, from_array
from bnnood.runtime.errors import BnnoodError, import_extra

EDF_SUFFIXES = (".edf", ".bdf")
_MNE_READERS = {
    ".fif": "read_raw_fif",
    ".fif.gz": "read_raw_fif",
    ".vhdr": "read_raw_brainvision",
    ".set": "read_raw_eeglab",
}
SUFFIXES = (*EDF_SUFFIXES, *_MNE_READERS)
FORMATS = "EDF, BDF, FIF, BrainVision (.vhdr) or EEGLAB (.set)"
_HEADER_OF = {".eeg": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set"}


def open_recording(
    source: Any, rate: float | None = None, labels: Sequence[str] | None = None
) -> Recording:
    """A path, an MNE `Raw`, or an array with `rate` and `labels`. No signal is read yet."""
    if isinstance(source, Recording):
        return source
    if is_array(source):
        if rate is None or not labels:
            raise BnnoodError(
                "An array needs rate=, in samples a second, and channels=, a name for each row."
            )
        return from_array("the array", source, labels, rate)
    if _is_raw(source):
        return _from_raw(source, "the MNE Raw")
    path = Path(source).expanduser()
    if not path.is_file():
        raise BnnoodError(f"There is no file at {path}. Give a recording: {FORMATS}.")
    if header := _HEADER_OF.get(path.suffix.lower()):
        raise BnnoodError(f"{path} is only a part of a recording. Give its {header} file.")
    suffix = suffix_of(path)
    if suffix not in _MNE_READERS:
        return without_bad_channels(open_edf(path), path)
    recording = _from_raw(_read_with_mne(path), str(path))._replace(is_file=True)
    return without_bad_channels(recording, path)


def later_parts(path: Path) -> set[Path]:
    """The files in which a split FIF goes on. MNE reads them with the first."""
    if not suffix_of(path).startswith(".fif"):
        return set()
    try:
        return {Path(name).resolve() for name in _read_with_mne(path).filenames[1:]}
    except BnnoodError:  # It is reported when the recording is opened.
        return set()


def is_array(source: Any) -> bool:
    return not (isinstance(source, str | os.PathLike | Recording) or _is_raw(source))


def suffix_of(path: Path) -> str:
    return ".fif.gz" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()


def _is_raw(source: Any) -> bool:
    mne = sys.modules.get("mne")  # Whoever has a Raw has imported it.
    return mne is not None and isinstance(source, mne.io.BaseRaw)


def _read_with_mne(path: Path) -> Any:
    mne = import_extra("mne", "mne")
    try:
        return getattr(mne.io, _MNE_READERS[suffix_of(path)])(path, verbose="error")
    except Exception as error:  # Each format's parser fails in its own way.
        raise _unreadable(path, error) from error


def _from_raw(raw: Any, name: str) -> Recording:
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

    began = raw.info["meas_date"]
    start = began and began.replace(tzinfo=None) + timedelta(seconds=raw.first_time)
    count = len(labels)
    duration = checked_duration(raw.n_times / rate, name)
    return Recording(name, labels, [rate] * count, ["V"] * count, duration, read, start, read_marks)


def _unreadable(name: object, error: Exception) -> BnnoodError:
    return BnnoodError(
        f"MNE cannot read {name} as a continuous recording ({error}). Keep all its files "
        "together under their own names, or export it again."
    )
