"""EDF, EDF+ and BDF files, read a stretch at a time."""

import math
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.runtime.errors import BnnoodError, import_extra, warn
from bnnood.runtime.storage import PathLike

SUFFIXES = (".edf", ".bdf")
MAX_SECONDS = 100 * 86400
_FIXED_HEADER = 256


class Recording(NamedTuple):
    name: str
    labels: Sequence[str]
    rates: Sequence[float]
    units: Sequence[str]
    duration: float
    read: Callable[[Sequence[int], int, int], list[np.ndarray]]
    """`(signal indices, first second, last second)` to each signal, in its own unit and rate."""
    start: datetime | None = None


def open_recording(path: PathLike) -> Recording:
    """Only the header is read now."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise BnnoodError(f"There is no file at {path}. Give an EDF or BDF recording.")
    header, record_bytes, declared = _read_layout(path)
    described = _parse(path, header, b"", 0)
    records = (path.stat().st_size - len(header)) // record_bytes
    if declared not in (records, -1):
        warn(f"{path} holds {records:,} data records, but its header says {declared:,}.")
        records = min(records, max(declared, 0) or records)
    record_seconds = described.data_record_duration
    if not 1 <= records * record_seconds <= MAX_SECONDS:
        raise BnnoodError(
            f"{path} holds {records * record_seconds:,g} s of signal. A recording must last from "
            f"1 s to {MAX_SECONDS // 86400} days."
        )

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        # edfio would load a BDF file whole, so it is given a short file cut from the long one.
        first = int(start / record_seconds)
        count = min(records, math.ceil(stop / record_seconds)) - first
        with path.open("rb") as file:
            file.seek(len(header) + first * record_bytes)
            piece = _parse(path, header, file.read(count * record_bytes), count)
        cut = []
        for signal in (piece.signals[index] for index in indices):
            rate = signal.sampling_frequency
            offset = first * record_seconds
            cut.append(signal.data[round((start - offset) * rate) : round((stop - offset) * rate)])
        return cut

    signals = described.signals
    # A signal without a range cannot be calibrated, and is a placeholder.
    labels = [signal.label if _has_range(signal) else "-" for signal in signals]
    rates = [signal.sampling_frequency for signal in signals]
    units = [signal.physical_dimension for signal in signals]
    duration = round(records * record_seconds, 6)
    return Recording(str(path), labels, rates, units, duration, read, _start(header))


def from_array(name: str, signals: np.ndarray, labels: Sequence[str], rate: int) -> Recording:
    """`signals` has the shape `(channels, samples)`, in microvolts."""

    def read(indices: Sequence[int], start: int, stop: int) -> list[np.ndarray]:
        return [signals[index, start * rate : stop * rate] for index in indices]

    count = len(labels)
    return Recording(name, labels, [rate] * count, ["uV"] * count, signals.shape[1] / rate, read)


def _read_layout(path: Path) -> tuple[bytes, int, int]:
    """The header, the size of a data record, and the number of records that the header declares."""
    with path.open("rb") as file:
        header = file.read(_FIXED_HEADER)
        try:
            count = int(header[252:256])
            header += file.read(_FIXED_HEADER * max(count, 0))
            sizes = header[_FIXED_HEADER + 216 * count :]
            samples = [int(sizes[8 * index : 8 * index + 8]) for index in range(count)]
            if min(samples) < 1 or len(header) != int(header[184:192]):
                raise ValueError
            return header, sum(samples) * (3 if _is_bdf(header) else 2), int(header[236:244])
        except ValueError as error:
            raise _unreadable(path) from error


def _parse(path: Path, header: bytes, data: bytes, records: int) -> Any:
    edfio = import_extra("edfio", "eeg")
    reader = edfio.read_bdf if _is_bdf(header) else edfio.read_edf
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # Its warnings are of lost data.
            whole = b"".join([header[:236], b"%-8d" % records, header[244:], data])
            piece = reader(whole, header_encoding="latin-1")
            has_gaps = records and piece.reserved.endswith("+D") and not piece.is_continuous
    except (ValueError, ArithmeticError, IndexError, UserWarning) as error:
        raise _unreadable(path) from error
    if has_gaps:
        raise BnnoodError(
            f"{path} is discontinuous (EDF+D), so times in it would be wrong. Export each "
            "continuous part as a file of its own."
        )
    return piece


def _has_range(signal: Any) -> bool:
    try:
        span = (signal.physical_max - signal.physical_min) / (
            signal.digital_max - signal.digital_min
        )
    except (ValueError, ZeroDivisionError):
        return False
    return bool(span) and math.isfinite(span)


def _start(header: bytes) -> datetime | None:
    try:
        start = datetime.strptime(header[168:184].decode("latin-1"), "%d.%m.%y%H.%M.%S")
    except ValueError:
        return None
    return start.replace(year=1985 + (start.year - 85) % 100)  # EDF's years are 1985 to 2084.


def _is_bdf(header: bytes) -> bool:
    return header.startswith(b"\xff")


def _unreadable(path: Path) -> BnnoodError:
    return BnnoodError(f"{path} is damaged, or is not an EDF or BDF file. Export the EEG as EDF.")
