"""NumPy files, read without unpickling and within a stated size."""

import math
import zipfile
import zlib
from pathlib import Path

import numpy as np

from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError

MAX_NPZ_BYTES = 8 * 2**30
"""An `.npz` file is unpacked into memory. An `.npy` file is mapped, and has no limit."""

_UNREADABLE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Every array of the archive, by its lower-case name."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            size = sum(_declared_bytes(archive, name) for name in names)
        if size <= MAX_NPZ_BYTES:
            with np.load(path, allow_pickle=False) as arrays:
                return {name[:-4].lower(): arrays[name] for name in names}
    except _UNREADABLE as error:
        raise _unreadable(path, error) from error
    found, limit = sizes_apart(size, MAX_NPZ_BYTES)
    raise BnnoodError(
        f"{path} unpacks to {found}, over the limit of {limit}. Split it, or save the array as "
        ".npy, which is streamed."
    )


def map_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except _UNREADABLE as error:
        raise _unreadable(path, error) from error


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    formats = np.lib.format
    with archive.open(name) as member:
        first = formats.read_magic(member) == (1, 0)
        read_header = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        shape, _, dtype = read_header(member)
    return math.prod(shape) * dtype.itemsize


def _unreadable(path: Path, error: Exception) -> BnnoodError:
    return BnnoodError(
        f"{path} is damaged, or is not a NumPy file of plain arrays ({error}). Save it again with "
        "NumPy; Python objects are never unpickled, so convert text with `.astype(str)`."
    )
