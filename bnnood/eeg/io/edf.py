"""EDF, EDF+ and BDF files, read a stretch at a time.

A sloppy header is mended where its meaning is certain.
"""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.eeg.channels.electrodes import parse_channel
from bnnood.eeg.recording import UNUSABLE, Mark, Recording, checked_duration
from bnnood.runtime.errors import BnnoodError, import_extra, warn

_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_TIMED_TEXTS = re.compile(rb"([-+]\d+(?:\.\d*)?)(?:\x15(\d+(?:\.\d*)?))?\x14([^\0]*)")
_LONGEST_SLIP = 0.05
"""Seconds by which a record's own time may differ from its place in the file."""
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


def open_edf(path: Path) -> Recording:
    header = read_header(path)
    records = _record_count(path, header)
    duration = checked_duration(records * header.record_seconds, path)
    is_notes = [label in _ANNOTATION_LABELS for label in header.labels]
    if header.may_have_gaps:
        _require_no_gaps(path, header, records)

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        # edfio would load a BDF file whole, so it is given a short file cut from the long one.
        first = int(start / header.record_seconds)
        count = min(records, math.ceil(stop / header.record_seconds)) - first
        with path.open("rb") as file:
            file.seek(len(header.mended) + first * header.record_bytes)
            piece = _parse(path, header, file.read(count * header.record_bytes), count)
        cut = []
        for signal in (piece.signals[index] for index in indices):
            rate = signal.sampling_frequency
            offset = first * header.record_seconds
            cut.append(signal.data[round((start - offset) * rate) : round((stop - offset) * rate)])
        return cut

    signals = _parse(path, header, b"", 0).signals
    faults = [fault for fault, notes in zip(header.faults, is_notes, strict=True) if not notes]
    labels = _usable_labels(path, [signal.label for signal in signals], faults)
    rates = [signal.sampling_frequency for signal in signals]
    units = [signal.physical_dimension for signal in signals]
    read_marks = (lambda: _read_marks(path, header, records)) if any(is_notes) else None
    return Recording(
        str(path), labels, rates, units, duration, read, header.start, read_marks, is_file=True
    )


def _record_count(path: Path, header: Header) -> int:
    records = (path.stat().st_size - len(header.mended)) // header.record_bytes
    declared = header.declared_records
    if declared in (records, -1):
        return records
    warn(f"{path} holds {records:,} data records, but its header says {declared:,}.")
    return min(records, max(declared, 0) or records)


def _usable_labels(path: Path, labels: list[str], faults: list[str | None]) -> list[str]:
    """A placeholder's limits do not matter. Those of an electrode are never guessed."""
    if len(labels) != len(faults):
        raise unreadable(path)
    eeg = [
        (label, fault) for label, fault in zip(labels, faults, strict=True) if parse_channel(label)
    ]
    faulty = [(label, fault) for label, fault in eeg if fault]
    if faulty:
        label, fault = faulty[0]
        others = f", nor {len(faulty) - 1} more signals" if faulty[1:] else ""
        problem = f"{label} of {path} cannot be read{others}: {fault}."
        if 2 * len(faulty) > len(eeg):
            raise BnnoodError(f"{problem} Export it again.")
        warn(f"{problem} It is left out.")
    return [UNUSABLE if fault else label for label, fault in zip(labels, faults, strict=True)]


def _parse(path: Path, header: Header, data: bytes, records: int) -> Any:
    edfio = import_extra("edfio", "eeg")
    reader = edfio.read_bdf if header.is_bdf else edfio.read_edf
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # Its warnings are of lost data.
            return reader(header.with_records(records) + data, header_encoding="latin-1")
    except (ValueError, ArithmeticError, IndexError, UserWarning) as error:
        raise unreadable(path) from error


def _notes_by_record(path: Path, header: Header, records: int) -> Iterator[bytes]:
    """The annotation signals alone, so that a long file is not read whole."""
    edges = header.sample_bytes * np.cumsum([0, *header.samples])
    places = [i for i, label in enumerate(header.labels) if label in _ANNOTATION_LABELS]
    with path.open("rb", buffering=0) as file:
        for record in range(records if places else 0):
            parts = []
            for place in places:
                file.seek(len(header.mended) + record * header.record_bytes + edges[place])
                parts.append(file.read(edges[place + 1] - edges[place]))
            yield b"\0".join(parts)


def _require_no_gaps(path: Path, header: Header, records: int) -> None:
    matches = map(_TIMED_TEXTS.match, _notes_by_record(path, header, records))
    times = np.array([float(match[1]) if match else np.nan for match in matches])
    slips = times - times[:1] - header.record_seconds * np.arange(len(times))
    gaps = np.flatnonzero(~(np.abs(slips) <= _LONGEST_SLIP))
    if len(gaps):
        raise BnnoodError(
            f"{path} is discontinuous (EDF+D), with a gap after "
            f"{gaps[0] * header.record_seconds:,g} s, so times in it would be wrong. Export each "
            "continuous part as a file of its own."
        )


def _read_marks(path: Path, header: Header, records: int) -> list[Mark]:
    marks = []
    origin = None  # The first record's own time, since the header's has no fractions of a second.
    for notes in _notes_by_record(path, header, records):
        for onset, duration, texts in _TIMED_TEXTS.findall(notes):
            origin = float(onset) if origin is None else origin
            for text in filter(None, texts.decode(errors="replace").split("\x14")):
                marks.append(Mark(round(float(onset) - origin, 6), float(duration or 0), text))
    return marks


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
