"""The header of an EDF or BDF file. A sloppy one is mended where its meaning is certain."""

import math
import re
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from bnnood.runtime.errors import BnnoodError

_FIXED = 256
_SIZE, _RECORDS, _RECORD_SECONDS = slice(184, 192), slice(236, 244), slice(244, 252)
_LIMITS = (104, 112, 120, 128)
"""Where the physical and digital minima and maxima start, in bytes for each signal."""
_SAMPLES = 216
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Header(NamedTuple):
    mended: bytes
    labels: list[str]
    samples: list[int]
    """Of each signal in a data record."""
    faults: list[str | None]
    """Why each signal cannot be calibrated, if so."""
    record_seconds: float
    declared_records: int
    """-1 if unknown."""

    @property
    def is_bdf(self) -> bool:
        return self.mended.startswith(b"\xff")

    @property
    def sample_bytes(self) -> int:
        return 3 if self.is_bdf else 2

    @property
    def record_bytes(self) -> int:
        return self.sample_bytes * sum(self.samples)

    @property
    def may_have_gaps(self) -> bool:
        return self.mended[195:197] == b"+D"

    @property
    def start(self) -> datetime | None:
        text = re.sub(r"[-/:]", ".", self.mended[168:184].decode("latin-1"))
        try:
            start = datetime.strptime(text, "%d.%m.%y%H.%M.%S")
        except ValueError:
            return None
        return start.replace(year=1985 + (start.year - 85) % 100)  # EDF's years are 1985 to 2084.

    def with_records(self, count: int) -> bytes:
        return b"".join(
            [self.mended[: _RECORDS.start], b"%-8d" % count, self.mended[_RECORDS.stop :]]
        )


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        header = bytearray(file.read(_FIXED).replace(b"\0", b" "))
        count = _whole(header, slice(252, 256)) or 0
        header += file.read(_FIXED * max(count, 0)).replace(b"\0", b" ")
    if count < 1 or len(header) != _FIXED * (count + 1):
        raise unreadable(path)

    def field(start: int, signal: int, width: int = 8) -> slice:
        first = _FIXED + start * count + width * signal
        return slice(first, first + width)

    samples = [_whole(header, field(_SAMPLES, signal)) or 0 for signal in range(count)]
    if min(samples) < 1:
        raise unreadable(path)
    record_seconds = _number(header, _RECORD_SECONDS)
    if not record_seconds or record_seconds < 0:
        raise BnnoodError(
            f"The header of {path} gives its data records the length "
            f"{_text(header, _RECORD_SECONDS)!r}, so its sampling rate is unknown. Export it again."
        )
    labels = [_text(header, field(0, signal, 16)) for signal in range(count)]
    faults = [
        _mend_limits(header, [field(at, signal) for at in _LIMITS]) for signal in range(count)
    ]
    declared = _whole(header, _RECORDS)
    stated_size = _whole(header, _SIZE)
    header[_SIZE] = b"%-8d" % len(header)
    found = Header(bytes(header), labels, samples, faults, record_seconds, declared or -1)
    # Where the data start is in doubt, unless whole records then fill the file.
    if stated_size != len(header) and (path.stat().st_size - len(header)) % found.record_bytes:
        raise unreadable(path)
    return found


def unreadable(path: Path) -> BnnoodError:
    return BnnoodError(f"{path} is damaged, or is not an EDF or BDF file. Export the EEG as EDF.")


def _mend_limits(header: bytearray, fields: list[slice]) -> str | None:
    given = ", ".join(repr(_text(header, field)) for field in fields)
    low, high = (_number(header, field) for field in fields[:2])
    least, most = (_whole(header, field) for field in fields[2:])
    if None not in (low, high, least, most) and low != high and least != most:
        return None
    for field, placeholder in zip(fields, (b"0", b"1", b"0", b"1"), strict=True):
        header[field] = placeholder.ljust(8)
    return f"its physical and digital limits are {given}, which do not say what a sample means"


def _number(header: bytearray, field: slice) -> float | None:
    """A decimal comma is read, and replaced in `header`."""
    text = _text(header, field)
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    if _AMBIGUOUS.fullmatch(text):  # The comma could mark thousands.
        return None
    header[field] = text.replace(",", ".").encode("latin-1").ljust(field.stop - field.start)
    return value if math.isfinite(value) and "_" not in text else None


def _whole(header: bytearray, field: slice) -> int | None:
    value = _number(header, field)
    if value is None or value % 1 or len(b"%d" % value) > field.stop - field.start:
        return None
    header[field] = (b"%d" % value).ljust(field.stop - field.start)
    return int(value)


def _text(header: bytearray, field: slice) -> str:
    return header[field].decode("latin-1").strip()
