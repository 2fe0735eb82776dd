"""Recordings together with their given seizures, from a file beside them or from marks inside."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bnnood.data.tables.cells import plain_text
from bnnood.eeg.events import Annotations, Event
from bnnood.eeg.io.event_lists import read_event_list
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.io.folders import annotation_files, events_name, find_recordings
from bnnood.eeg.io.marks import marked_seizures
from bnnood.eeg.io.opening import open_recording
from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.storage import PathLike

logger = logging.getLogger("bnnood")

_MOST_NAMED = 10

Corpus = PathLike | Mapping[str, Any]
"""A folder, or for each patient an MNE `Raw` or a path, or a list of them."""
Item = TypeVar("Item")
Done = TypeVar("Done")


class AnnotatedRecording(NamedTuple):
    name: str
    """The recording's path within the folder."""
    recording: Recording
    events: list[Event]


def read_corpus(
    data: Corpus, skip_unreadable: bool = False, annotator: str | None = None
) -> list[AnnotatedRecording]:
    sources = _sources(data)

    def read(name: str) -> tuple[str, Recording, Annotations | None]:
        recording = open_recording(sources[name])
        recording = recording if recording.is_file else recording._replace(name=name)
        return name, recording, _annotations(recording, None, annotator)

    readings = for_each(read, sources, skip_unreadable)
    require_rater(annotator, [found for _, _, found in readings if found])
    # Every EDF+ file has room for marks. Having none means something only if others have some.
    are_marked = any(found and found.source == own.name for _, own, found in readings)

    def entry(reading: tuple[str, Recording, Annotations | None]) -> AnnotatedRecording:
        name, recording, found = reading
        if found is not None:
            return AnnotatedRecording(name, recording, _within(found, recording))
        if are_marked and recording.read_marks is not None:
            logger.info("%s has no seizure marks, so it counts as free of seizures.", name)
            return AnnotatedRecording(name, recording, [])
        raise BnnoodError(
            f"{recording.name} has no annotations. Put {events_name(Path(name).name)} or a "
            ".csv_bi beside it, name it in the folder's summary or seizure list, or mark its "
            "seizures inside it."
        )

    return for_each(entry, readings, skip_unreadable)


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


def given_events(
    recording: Recording, source: PathLike | None = None, annotator: str | None = None
) -> list[Event] | None:
    """The seizures in `source`, or else beside the recording, or else inside it, if any."""
    found = _annotations(recording, source, annotator)
    require_rater(annotator, [found] if found else [])
    return None if found is None else _within(found, recording)


def _sources(data: Corpus) -> dict[str, Any]:
    if isinstance(data, str | os.PathLike):
        return find_recordings(data)
    if not isinstance(data, Mapping) or not data:
        raise BnnoodError(
            "Give a folder of recordings, or a dictionary from each patient to an MNE Raw with "
            "annotations, or to a list of them."
        )
    return {
        f"{patient}/{number}": source
        for patient, own in data.items()
        for number, source in enumerate(own if isinstance(own, list) else [own], 1)
    }


def _annotations(
    recording: Recording, source: PathLike | None, annotator: str | None
) -> Annotations | None:
    if source is not None:
        if not Path(source).is_file():
            raise BnnoodError(f"There is no annotation file at {source}.")
        found = _read(Path(source), recording, annotator)
        if found is None:
            raise BnnoodError(f"{source} does not name {Path(recording.name).name}. Give its list.")
        return found
    beside = _beside(recording, annotator) if recording.is_file else None
    if recording.read_marks is None:
        return beside
    try:
        inside = marked_seizures(recording.read_marks(), recording.name)
    except BnnoodError:
        if beside is None:
            raise
        return beside
    if beside is None:
        return inside if inside.events else None
    if inside.events and _whole_seconds(inside) != _whole_seconds(beside):
        warn(f"The marks inside {recording.name} differ from {beside.source}, which was used.")
    return beside


def _beside(recording: Recording, annotator: str | None) -> Annotations | None:
    path = Path(recording.name)
    readings = (_read(other, recording, annotator) for other in annotation_files(path))
    found = [annotations for annotations in readings if annotations]
    if any(other.events != found[0].events for other in found):
        raise BnnoodError(
            f"{found[0].source} and {found[-1].source} both annotate {path.name}, and they "
            "differ. Move one away."
        )
    return found[0] if found else None


def _read(source: Path, recording: Recording, annotator: str | None) -> Annotations | None:
    if source.suffix.lower() == ".txt":
        return read_event_list(source, recording)
    return read_event_table(source, annotator)


def _within(annotations: Annotations, recording: Recording) -> list[Event]:
    if annotations.duration and abs(annotations.duration - recording.duration) > 1:
        warn(
            f"{annotations.source} is for a recording of {annotations.duration:g} s, but "
            f"{recording.name} lasts {recording.duration:g} s."
        )
    return annotations.within(recording.duration)


def _whole_seconds(annotations: Annotations) -> list[tuple[int, int]]:
    return [(round(event.onset), round(event.offset)) for event in annotations.events]


def require_rater(annotator: str | None, tables: Iterable[Annotations]) -> None:
    """A misspelt name would otherwise read as a rater who saw no seizure at all."""
    raters = set().union(*(table.raters for table in tables))
    if annotator is not None and plain_text(annotator) not in raters:
        known = ", ".join(sorted(raters)) or "none"
        raise BnnoodError(f"No annotation is by {annotator}. The raters named are: {known}.")
