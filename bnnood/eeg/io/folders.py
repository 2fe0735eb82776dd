"""Which files of a folder are recordings, whose they are, and where their labels stand.

No result is ever written over a recording or over somebody's labels.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from bnnood.eeg.io.event_tables import holds_labels
from bnnood.eeg.io.opening import EDF_SUFFIXES, FORMATS, SUFFIXES, later_parts, suffix_of
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.folders import files_below
from bnnood.runtime.storage import PathLike, real_path

_SET_ASIDE = ("derivatives", "sourcedata")
_PATIENT = re.compile(
    r"(?:^|/)(sub-[a-z0-9]+|chb\d\d|pn\d\d(?!\d)|[a-z0-9]{8}(?=_s\d{3}_t\d{3}))", re.IGNORECASE
)
_SAME_PATIENT = {"chb21": "chb01"}  # CHB-MIT recorded her twice.
_LIST_NAME = re.compile(r".*(summary|seizures?-list).*\.txt", re.IGNORECASE)
_OTHER_FIF = re.compile(r".*[-_](epo|ave|cov|trans|ica|fwd|inv|src|bem|eve|annot|proj)\.fif(\.gz)?")
"""MNE's files that hold no recording."""
_PARTS_OF_RECORDINGS = (*SUFFIXES, ".eeg", ".vmrk", ".fdt")


def find_files(folder: PathLike, suffixes: Sequence[str] = SUFFIXES) -> dict[str, Path]:
    """By their paths within `folder`, less hidden ones and BIDS derivatives. One file will do."""
    root = Path(folder).expanduser()
    if not root.exists():
        raise BnnoodError(f"There is no file or folder at {root}.")
    if root.is_file():
        return {root.name: root}
    found = []
    for path in files_below(root, lambda name: name.startswith(".") or name in _SET_ASIDE):
        if path.name.startswith("."):
            continue
        if path.is_symlink() and not path.suffix and not path.exists():
            raise BnnoodError(f"{path} is a link that leads nowhere. Mend or remove it.")
        if suffix_of(path) in suffixes:
            found.append(path)
    return {path.relative_to(root).as_posix(): path for path in sorted(found)}


def find_recordings(folder: PathLike) -> dict[str, Path]:
    """A recording that is there in several formats counts once, as its EDF if it has one.

    So does one that is split over several files, as its first.
    """
    found = find_files(folder)
    continuing = set().union(*map(later_parts, found.values()))
    paths = {name: path for name, path in found.items() if path.resolve() not in continuing}
    chosen: dict[str, str] = {}
    for name in sorted(paths, key=lambda name: suffix_of(paths[name]) not in EDF_SUFFIXES):
        is_edf = suffix_of(paths[name]) in EDF_SUFFIXES
        if is_edf and events_name(name) in chosen:
            chosen[name] = name
        elif len(paths) == 1 or not _OTHER_FIF.fullmatch(name.lower()):
            chosen.setdefault(events_name(name), name)
    if not chosen:
        raise BnnoodError(f"There is no recording in {folder}. bnnood reads {FORMATS}.")
    kept = set(chosen.values())
    return {name: path for name, path in paths.items() if name in kept}


def events_name(recording_name: str) -> str:
    """What BIDS calls the annotations of a recording."""
    whole = re.sub(r"_split-0*1(?=_[a-z]+\.fif)", "", recording_name)
    stem = re.sub(r"(_eeg)?\.(fif\.gz|[^./]*)$", "", whole, flags=re.IGNORECASE)
    return f"{stem}_events.tsv"


def annotation_files(recording: Path) -> list[Path]:
    """Those beside a recording that may hold its seizures."""
    siblings = {other.name.lower(): other for other in sorted(recording.parent.iterdir())}
    tables = (events_name(recording.name), f"{recording.stem}.tsv", f"{recording.stem}.csv_bi")
    found = [siblings[name.lower()] for name in tables if name.lower() in siblings]
    found += [other for name, other in siblings.items() if is_list(name)]
    return [path for path in found if not path.name.startswith(".")]


def is_list(name: str) -> bool:
    return bool(_LIST_NAME.fullmatch(name))


def patient_of(name: str) -> str | None:
    """From a path within the folder: a BIDS, CHB-MIT, Siena or TUH name, or else the subfolder."""
    if known := _PATIENT.search(name):
        return _SAME_PATIENT.get(known[1].lower(), known[1].lower())
    return name.split("/")[0] if "/" in name else None


def protect_labels(
    outputs: Iterable[PathLike | None], read: Iterable[PathLike | None] = ()
) -> None:
    """Call it before any work. `read` names other files that this command depends on."""
    taken = {real_path(path) for path in read if path is not None}
    for output in filter(None, outputs):
        target = real_path(output)
        named = Path(output).expanduser()
        if target.is_file() and (target in taken or _is_data(named) or _is_data(target)):
            raise BnnoodError(
                f"Writing {output} would overwrite a recording or its annotations. Choose another "
                "path."
            )


def _is_data(path: Path) -> bool:
    if suffix_of(path) in _PARTS_OF_RECORDINGS or is_list(path.name):
        return True
    if path.suffix.lower() not in (".tsv", ".csv", ".csv_bi", ".txt"):
        return False
    stem = path.stem.lower().removesuffix("_events")
    namesakes = (other for other in path.parent.iterdir() if other.name.lower().startswith(stem))
    recordings = (other for other in namesakes if suffix_of(other) in SUFFIXES)
    return any(path in annotation_files(other) for other in recordings) or holds_labels(path)
