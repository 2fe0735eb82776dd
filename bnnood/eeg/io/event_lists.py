"""Annotations as one text file for a patient: CHB-MIT summaries and Siena seizure lists."""

import re
from collections import defaultdict
from pathlib import Path

from bnnood.eeg.events import Annotations, Event
from bnnood.runtime.errors import BnnoodError

MAX_LIST_BYTES = 16 * 2**20
_DAY = 86400
_FIELDS = {
    "file": r"file name",
    "count": r"number of seizures in file",
    "clock_start": r"registration start time",
    "clock_end": r"registration end time",
    "onset": r"(seizure )?(\d+ )?start time",
    "offset": r"(seizure )?(\d+ )?end time",
}

Block = dict[str, list[str]]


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


def listed_annotations(block: Block, source: str) -> Annotations:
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
    starts = {_clock(text, source) for text in block["clock_start"]}
    if len(starts) > 1:
        raise BnnoodError(f"{source} has several registration start times. Keep the right one.")
    start = starts.pop() if starts else None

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
    duration = elapsed(block["clock_end"][0]) if block["clock_end"] else None
    return Annotations(sorted(events), source, duration, start)


def _clock(text: str, source: str) -> int:
    times = re.findall(r"(?<![\d.:])(\d{1,2})[.:]([0-5]\d)[.:]([0-5]\d)(?!\d)", text)
    if len(times) != 1 or int(times[0][0]) > 24 or re.search(r"\d \d|[ap]\.?m\b", text):
        raise BnnoodError(f"{source} has the time {text!r}. Give one time, like 19.58.36.")
    hours, minutes, seconds = map(int, times[0])
    return (3600 * hours + 60 * minutes + seconds) % _DAY
