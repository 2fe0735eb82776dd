"""A folder of recordings: which files they are, whose they are, and where their labels stand."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from bnnood.eeg.events import Annotations, Event
from bnnood.eeg.io.event_lists import list_blocks, listed_annotations
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.io.recording import SUFFIXES, Recording, open_recording
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.storage import PathLike

_SET_ASIDE = ("derivatives", "sourcedata")
_PATIENT = re.compile(
    r"(?:^|/)(sub-[a-z0-9]+|chb\d\d|pn\d\d(?!\d)|[a-z0-9]{8}(?=_s\d{3}_t\d{3}))", re.IGNORECASE
)
_SAME_PATIENT = {"chb21": "chb01"}  # CHB-MIT recorded her twice.
_LIST_NAME = re.compile(r".*(summary|seizures?-list).*\.txt", re.IGNORECASE)
_MOST_NAMED = 10

Item = TypeVar("Item")
Done = TypeVar("Done")


class Entry(NamedTuple):
    name: str
    """The recording's path within the folder."""
    recording: Recording
    events: list[Event]


def find_files(folder: PathLike, suffixes: Sequence[str] = SUFFIXES) -> dict[str, Path]:
    """By their paths within `folder`, less hidden ones and BIDS derivatives. One file will do."""
    root = Path(folder).expanduser()
    if not root.exists():
        raise BnnoodError(f"There is no file or folder at {root}.")
    if root.is_file():
        return {root.name: root}
    return {
        path.relative_to(root).as_posix(): path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in suffixes
        and not any(p.startswith(".") or p in _SET_ASIDE for p in path.relative_to(root).parts)
    }


def find_recordings(folder: PathLike) -> dict[str, Path]:
    paths = find_files(folder)
    if not paths:
        raise BnnoodError(f"There is no .edf or .bdf file in {folder}.")
    return paths


def read_corpus(folder: PathLike, skip_unreadable: bool = False) -> list[Entry]:
    paths = find_recordings(folder)

    def entry(name: str) -> Entry:
        recording = open_recording(paths[name])
        events = given_events(recording)
        if events is None:
            raise BnnoodError(
                f"{paths[name]} has no annotations. Put {events_name(paths[name].name)} or a "
                ".csv_bi beside it, or name it in the folder's summary or seizure list."
            )
        return Entry(name, recording, events)

    return for_each(entry, paths, skip_unreadable)


def for_each(work: Callable[[Item], Done], items: Iterable[Item], skip: bool) -> list[Done]:
    """Try every item, and then name all the failures: in an error, or with `skip` in warnings."""
    done = []
    problems = []
    for item in items:
        try:
            done.append(work(item))
        except BnnoodError as error:
            problems.append(str(error))
    problems = list(dict.fromkeys(problems))
    if problems and not (skip and done):
        more = [f"And {len(problems) - _MOST_NAMED} more."] if problems[_MOST_NAMED:] else []
        advice = ["To go on without such files, add --skip-unreadable."] if done else []
        raise BnnoodError("\n".join(problems[:_MOST_NAMED] + more + advice))
    for problem in problems:
        warn(f"Skipped: {problem}")
    return done


def given_events(recording: Recording, source: PathLike | None = None) -> list[Event] | None:
    """The seizures in `source`, or else in the annotation file beside the recording, if any."""
    path = Path(recording.name)
    if source is None:
        annotations = _beside(path)
    elif not Path(source).is_file():
        raise BnnoodError(f"There is no annotation file at {source}.")
    else:
        annotations = _read(Path(source), path)
        if annotations is None:
            raise BnnoodError(f"{source} does not name {path.name}. Give that recording's list.")
    if annotations is None:
        return None
    start = recording.start
    clock = annotations.start_clock
    if start and clock is not None:
        if abs(3600 * start.hour + 60 * start.minute + start.second - clock) > 1:
            warn(
                f"The header of {path} starts at {start:%H.%M.%S}, unlike {annotations.source}. "
                "The list's own start was used: check the seizure times."
            )
    elif annotations.duration and abs(annotations.duration - recording.duration) > 1:
        warn(
            f"{annotations.source} is for a recording of {annotations.duration:g} s, but {path} "
            f"lasts {recording.duration:g} s."
        )
    return annotations.within(recording.duration)


def events_name(recording_name: str) -> str:
    """What BIDS calls the annotations of a recording."""
    return re.sub(r"(_eeg)?\.[^./]*$", "", recording_name, flags=re.IGNORECASE) + "_events.tsv"


def patient_of(name: str) -> str | None:
    """From a path within the folder: a BIDS, CHB-MIT, Siena or TUH name, or else the subfolder."""
    if known := _PATIENT.search(name):
        return _SAME_PATIENT.get(known[1].lower(), known[1].lower())
    return name.split("/")[0] if "/" in name else None


def _beside(path: Path) -> Annotations | None:
    siblings = {other.name.lower(): other for other in sorted(path.parent.iterdir())}
    tables = (events_name(path.name), f"{path.stem}.tsv", f"{path.stem}.csv_bi")
    candidates = [siblings[name.lower()] for name in tables if name.lower() in siblings]
    candidates += [other for name, other in siblings.items() if _LIST_NAME.fullmatch(name)]
    readings = (_read(other, path) for other in candidates if not other.name.startswith("."))
    found = [annotations for annotations in readings if annotations]
    if any(other.events != found[0].events for other in found):
        raise BnnoodError(
            f"{found[0].source} and {found[-1].source} both annotate {path.name}, and they "
            "differ. Move one away."
        )
    return found[0] if found else None


def _read(source: Path, recording: Path) -> Annotations | None:
    if source.suffix.lower() != ".txt":
        return read_event_table(source)
    block = list_blocks(source).get(recording.stem.lower())
    where = f"{source} (under {recording.name})"
    return None if block is None else listed_annotations(block, where)
