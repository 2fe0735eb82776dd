"""Annotations as one text file for a patient: CHB-MIT summaries and Siena seizure lists.

The published lists have slips. Each that can be told for certain is corrected, and logged.
"""

import logging
import re
from collections import defaultdict
from pathlib import Path

from bnnood.eeg.events import Annotations, Event
from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError, warn

logger = logging.getLogger("bnnood")

MAX_LIST_BYTES = 16 * 2**20
_DAY = 86400
_HOUR = 3600
_END_SLACK = 60
"""Seconds by which Siena's listed ends differ from those of the files."""
_FIELDS = {
    "file": r"file name",
    "count": r"number of seizures in file",
    "clock_start": r"registration start time",
    "clock_end": r"registration end time",
    "onset": r"(seizure )?(\d+ )?start time",
    "offset": r"(seizure )?(\d+ )?end time",
}
_TIME = r"(?<![\d.:])(\d{1,2})[.:]([0-5]\d)[.:]([0-5]\d)(?!\d)"

Block = dict[str, list[str]]


def read_event_list(path: Path, recording: Recording) -> Annotations | None:
    """None if the list does not name the recording."""
    blocks = list_blocks(path)
    file = Path(recording.name)
    source = f"{path} (under {file.name})"
    block = blocks.get(file.stem.lower()) or _misnamed_block(blocks, file, path)
    if block is not None:
        return _listed_annotations(block, source, recording)
    if file.stem.lower().startswith("chb24_") and all(name[:6] == "chb24_" for name in blocks):
        _log(source, "chb24's summary omits its files without seizures, so this is one")
        return Annotations([], source)
    return None


def list_blocks(path: Path) -> dict[str, Block]:
    """The fields under each recording, by its name in lower case and without a suffix."""
    if path.stat().st_size > MAX_LIST_BYTES:
        raise BnnoodError(f"{path} is over the limit of {MAX_LIST_BYTES // 2**20} MiB for a list.")
    blocks: dict[str, Block] = defaultdict(lambda: defaultdict(list))
    current = None
    for line in path.read_text(encoding="utf-8-sig", errors="replace").lower().splitlines():
        key, _, value = (" ".join(part.split()) for part in line.partition(":"))
        field = next((name for name, form in _FIELDS.items() if re.fullmatch(form, key)), None)
        if field == "file":
            current = blocks[re.sub(r"\.[eb]df$", "", value)]
        elif field and current is not None:
            current[field].append(value)
    if not blocks:
        raise BnnoodError(
            f"{path} has no line that starts with `File name:`. Give a CHB-MIT summary or a Siena "
            "seizure list, as UTF-8 text."
        )
    return dict(blocks)


def _misnamed_block(blocks: dict[str, Block], file: Path, path: Path) -> Block | None:
    """A letter O for a zero, or a name that lacks the number of a patient's only file."""
    stems = {other.stem.lower() for other in file.parent.iterdir() if other.suffix == file.suffix}
    for name in blocks.keys() - stems:
        meant = re.sub(r"^pno", "pn0", name).rstrip("-")
        candidates = [stem for stem in stems if stem == meant or stem.startswith(f"{meant}-")]
        if candidates == [file.stem.lower()]:
            _log(str(path), f"the file name {name.upper()} is read as {file.name}")
            return blocks[name]
    return None


def _listed_annotations(block: Block, source: str, recording: Recording) -> Annotations:
    """Each recording is parsed alone, so that one slip in a list does not spoil the others."""
    onsets = block["onset"]
    offsets = block["offset"]
    counts = set(block["count"])
    miscounted = counts - {str(len(onsets))}
    says_nothing = not (counts or onsets)
    if len(onsets) != len(offsets) or miscounted or says_nothing:
        raise BnnoodError(
            f"{source} has {len(onsets)} seizure starts, {len(offsets)} ends and a stated number "
            f"of {', '.join(counts) or 'none'}. Make them agree."
        )
    start = _registration_start(block, source, recording)

    def elapsed(text: str) -> float:
        if start is not None:
            return (_clock(text, source) - start) % _DAY
        number = re.fullmatch(r"(\d+(\.\d+)?) ?(seconds?|secs?|s)?", text)
        if not number:
            raise BnnoodError(f"{source} has the time {text!r}. Write it like `417 seconds`.")
        return float(number[1])

    events = [Event(elapsed(a), elapsed(b)) for a, b in zip(onsets, offsets, strict=True)]
    if any(event.offset <= event.onset for event in events):
        raise BnnoodError(f"{source} has a seizure that does not end after its start. Correct it.")
    if start is not None and block["clock_end"]:
        end = elapsed(block["clock_end"][0])
        events = [_with_right_hour(event, end, source) for event in events]
    return Annotations(sorted(events), source)


def _registration_start(block: Block, source: str, recording: Recording) -> int | None:
    """Where the list and the file's header differ, the listed end tells which is right."""
    starts = {_clock(text, source) for text in block["clock_start"]}
    if len(starts) > 1:
        raise BnnoodError(f"{source} has several registration start times. Keep the right one.")
    listed = starts.pop() if starts else None
    began = recording.start
    if listed is None or began is None:
        return listed
    in_header = _HOUR * began.hour + 60 * began.minute + began.second
    if _apart(listed, in_header) <= 1:
        return listed

    def fits_the_end(start: int) -> bool:
        ends = (_clock(text, source) for text in block["clock_end"])
        return any(_apart(start + recording.duration, end) <= _END_SLACK for end in ends)

    if fits_the_end(in_header) and not fits_the_end(listed):
        _log(source, f"the start is the header's, {began:%H.%M.%S}, which alone fits the end")
        return in_header
    warn(
        f"The header of {recording.name} starts at {began:%H.%M.%S}, unlike {source}. "
        "The list's own start was used: check the seizure times."
    )
    return listed


def _with_right_hour(event: Event, end: float, source: str) -> Event:
    """An end after the recording's own, an hour and a few minutes after the onset."""
    earlier = event.offset - _HOUR
    if event.offset > end + _END_SLACK and event.onset < earlier <= min(end, event.onset + 600):
        _log(source, f"the seizure at {event.onset:g} s ends an hour earlier than listed")
        return event._replace(offset=earlier)
    return event


def _clock(text: str, source: str) -> int:
    chosen = re.sub(r"^([012]) (?=\d[.:])", r"\1", text)
    if electric := re.search(rf"{_TIME} ?\(electric", chosen):
        chosen = electric[0]
    chosen = re.split(r"\bopp?ure\b", chosen)[0]  # Italian for "or".
    times = re.findall(_TIME, chosen)
    if len(times) != 1 or int(times[0][0]) > 24 or re.search(r"\d \d|[ap]\.?m\b", chosen):
        raise BnnoodError(f"{source} has the time {text!r}. Give one time, like 19.58.36.")
    if re.findall(_TIME, text) != times:
        _log(source, f"the time {text!r} is read as {'.'.join(times[0])}")
    hours, minutes, seconds = map(int, times[0])
    return (_HOUR * hours + 60 * minutes + seconds) % _DAY


def _apart(first: float, second: float) -> float:
    return min((first - second) % _DAY, (second - first) % _DAY)


def _log(source: str, correction: str) -> None:
    logger.warning("Corrected %s: %s.", source, correction)
