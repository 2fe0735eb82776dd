"""EDF, EDF+ and BDF files, read a stretch at a time."""

import math
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.eeg.cap import parse_signal
from bnnood.eeg.io.edf_header import Header, read_header, unreadable
from bnnood.eeg.io.recording import UNUSABLE, Mark, Recording, checked_duration
from bnnood.runtime.errors import BnnoodError, import_extra, warn

_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_TIMED_TEXTS = re.compile(rb"([-+]\d+(?:\.\d*)?)(?:\x15(\d+(?:\.\d*)?))?\x14([^\0]*)")
_LONGEST_SLIP = 0.05
"""Seconds by which a record's own time may differ from its place in the file."""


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
        (label, fault) for label, fault in zip(labels, faults, strict=True) if parse_signal(label)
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
