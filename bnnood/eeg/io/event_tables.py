"""Annotations as tables: SzCORE and BIDS `events.tsv`, and TUH `.csv_bi`."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from bnnood.data.tables.cells import plain_text
from bnnood.data.tables.delimited import read_rows
from bnnood.eeg.channels.electrodes import parse_channel
from bnnood.eeg.events import Annotations, Event
from bnnood.eeg.io.marks import marked_seizures, role_of
from bnnood.eeg.recording import MAX_SECONDS, Mark
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.storage import PathLike, write_text

_COLUMNS = "onset duration eventType confidence channels dateTime recordingDuration"
_SYNONYMS = {"starttime": "onset"} | dict.fromkeys(("event", "trialtype", "label"), "eventtype")
_SYNONYMS |= dict.fromkeys(("rater", "expert", "reviewer", "scorer", "annotatorid"), "annotator")
_SEIZURE = re.compile(r"sz([_-].*)?|seiz|seizure|[a-z]{2}sz")
_BACKGROUND = ("bckg", "background")
_UNKNOWN = ("", "n/a", "na", "nan")


class _NoHeader(BnnoodError):
    """It is some other table."""


def read_event_table(path: Path, annotator: str | None = None) -> Annotations:
    """A table that names several raters gives the seizures of `annotator` alone."""
    rows, durations = _read_cells(path)
    if not rows:
        warn(f"{path} has only a header, so it is read as no seizures. A bckg row would say so.")
    raters = frozenset(plain_text(cells.get("annotator", "")) for _, cells in rows) - {""}
    if len(raters) > 1 and annotator is None:
        raise BnnoodError(
            f"{path} holds the marks of several raters: {', '.join(sorted(raters))}. Choose one "
            "with --annotator (annotator=)."
        )
    chosen = []
    ignored = set()
    for place, cells in rows:
        stated_duration = cells.get("recordingduration", "")
        if stated_duration.lower() not in _UNKNOWN:
            durations.add(_seconds(stated_duration, "recordingDuration", place))
        kind = plain_text(cells["eventtype"]).rstrip(".")
        rater = plain_text(cells.get("annotator", ""))
        if not kind:
            raise BnnoodError(f"{place} has no event type. Write sz or bckg.")
        if not (_SEIZURE.fullmatch(kind) or role_of(kind)):
            ignored |= {kind} - set(_BACKGROUND)
        elif len(raters) > 1 and not rater:
            raise BnnoodError(f"{place} has a seizure but no annotator. Name one.")
        elif annotator is None or rater in ("", plain_text(annotator)):
            chosen.append((place, cells | {"eventtype": kind}))
    if len(durations) > 1:
        raise BnnoodError(f"{path} gives several recording durations. Keep one recording a file.")
    if ignored:
        warn(f"{path} has event types that are not read as seizures: {', '.join(sorted(ignored))}.")
    events = _seizures(chosen, str(path))
    return Annotations(sorted(events), str(path), durations.pop() if durations else None, raters)


def holds_labels(path: Path) -> bool:
    """Whether a file is a table of events that `detect` did not write."""
    try:
        rows, _ = _read_cells(path)
    except _NoHeader:
        return False
    except BnnoodError:  # It may be labels with a slip in them.
        return path.stat().st_size > 0
    own_columns = _COLUMNS.lower().split()
    return not rows or not all(
        list(cells) == own_columns
        and (cells["eventtype"] == "bckg" or re.fullmatch(r"\d\.\d\d", cells["confidence"]))
        for _, cells in rows
    )


def write_event_table(
    path: PathLike, events: Sequence[Event], duration: float, start: datetime | None
) -> None:
    """SzCORE's TSV, in which a recording without seizures has one row of background."""
    lines = [_COLUMNS.split()]
    for onset, offset, channels, confidence in events or [Event(0, duration)]:
        lines.append(
            [
                f"{onset:.2f}",
                f"{offset - onset:.2f}",
                "sz" if events else "bckg",
                "n/a" if confidence is None else f"{confidence:.2f}",
                ",".join(channels) or "n/a",
                "n/a" if start is None else f"{start:%Y-%m-%d %H:%M:%S}",
                f"{math.floor(duration * 100 + 1e-6) / 100:.2f}",
            ]
        )
    write_text(path, "".join("\t".join(line) + "\n" for line in lines))


def _read_cells(path: Path) -> tuple[list[tuple[str, dict[str, str]]], set[float]]:
    """Each row's place and its cells by column, and any durations that comments state."""
    header: list[str] = []
    rows = []
    durations = set()
    for row in read_rows(path):
        place = f"Line {row.line} of {path}"
        if row.cells[0].startswith("# " if header else "#"):  # `#REF!` is no comment.
            if stated := re.match(r"# *duration *= *([\d.]+)", " ".join(row.cells).lower()):
                durations.add(_seconds(stated[1], "duration", place))
        elif not header:
            header = _as_header(row.cells, place)
        elif any(row.cells[len(header) :]):
            raise BnnoodError(f"{place} has more cells than the header. Check its separators.")
        else:
            rows.append((place, dict(zip(header, row.cells, strict=False))))
    if not header:
        raise _NoHeader(
            f"{path} needs a header with onset, duration and eventType (SzCORE), or with "
            "start_time, stop_time and label (TUH)."
        )
    return rows, durations


def _as_header(cells: list[str], place: str) -> list[str]:
    """Empty for a title row."""
    names = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
    names = [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]
    if not ({"onset", "eventtype"} <= set(names) and {"duration", "stoptime"} & set(names)):
        return []
    for name in ("onset", "duration", "stoptime", "eventtype"):
        if names.count(name) > 1:
            raise BnnoodError(f"{place} has two columns for {name}. Keep one.")
    return names[: max(column for column, cell in enumerate(cells) if cell) + 1]


def _seizures(rows: list[tuple[str, dict[str, str]]], source: str) -> list[Event]:
    """A row is a whole seizure, or one of its ends, as a mark inside a recording may be."""
    roles = [role_of(cells["eventtype"]) for _, cells in rows]
    events = []
    marks = []
    for (place, cells), role in zip(rows, roles, strict=True):
        mark = _mark(cells, place, may_be_instant=role == "start" or "end" in roles)
        if role in ("start", "end") or (role and "end" in roles):
            marks.append(mark)
        elif mark.duration > 0:
            events.append(Event(mark.onset, mark.onset + mark.duration, mark.channels))
        else:
            raise _backwards(place)
    return events + marked_seizures(marks, source).events


def _mark(cells: dict[str, str], place: str, may_be_instant: bool) -> Mark:
    onset = _seconds(cells["onset"], "onset", place)
    length = cells["duration"] if "duration" in cells else cells["stoptime"]
    if may_be_instant and length.lower() in _UNKNOWN:
        duration = 0.0
    elif "duration" in cells:
        duration = _seconds(length, "duration", place)
    else:
        duration = _seconds(length, "stop_time", place) - onset
    if duration < 0:
        raise _backwards(place)
    named = map(parse_channel, re.split("[,;]", cells.get("channels", "")))
    zone = tuple(dict.fromkeys(name[0] for name in named if name))
    return Mark(onset, duration, cells["eventtype"], zone)


def _backwards(place: str) -> BnnoodError:
    return BnnoodError(f"{place} has a seizure that does not end after its start. Correct it.")


def _seconds(text: str, column: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise BnnoodError(f"{place} has the {column} {text}, which is ambiguous. Drop the comma.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= MAX_SECONDS:
        raise BnnoodError(f"{place} has the {column} {text!r}. Give seconds, such as 12.5.")
    return value
