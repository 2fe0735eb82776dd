"""From each form in which users bring EEG to a `Recording`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnood.eeg.io import mne_files
from bnnood.eeg.io.edf import open_edf
from bnnood.eeg.io.recording import Recording, from_array
from bnnood.runtime.errors import BnnoodError

EDF_SUFFIXES = (".edf", ".bdf")
SUFFIXES = (*EDF_SUFFIXES, *mne_files.READERS)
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
    if rate is not None:
        raise BnnoodError("rate= is for an array. A file or an MNE Raw states its own.")
    if mne_files.is_raw(source):
        return mne_files.from_raw(source, "the MNE Raw")
    path = Path(source).expanduser()
    if not path.is_file():
        raise BnnoodError(f"There is no file at {path}. Give a recording: {FORMATS}.")
    if header := _HEADER_OF.get(path.suffix.lower()):
        raise BnnoodError(f"{path} is only a part of a recording. Give its {header} file.")
    suffix = suffix_of(path)
    return mne_files.open_file(path, suffix) if suffix in mne_files.READERS else open_edf(path)


def is_array(source: Any) -> bool:
    return not (isinstance(source, str | os.PathLike | Recording) or mne_files.is_raw(source))


def suffix_of(path: Path) -> str:
    return ".fif.gz" if path.name.lower().endswith(".fif.gz") else path.suffix.lower()
