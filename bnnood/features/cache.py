"""What a frozen encoder made of image files, kept on disk for the next command.

An entry is named by a digest of the encoder and of the pixels that it was given, so nothing can go
stale. It has a checksum, so one that is damaged or half written is only encoded again.
"""

import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.runtime.cache import drop_oldest, private_folder
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import checksum

Arrays = dict[str, np.ndarray]
Encode = Callable[[np.ndarray], Arrays]
"""From images to arrays with a row for each."""

SIZE_VARIABLE = "BNNOOD_FEATURE_CACHE_MB"
_DEFAULT_MEGABYTES = 2000
_LEAST_ENTRY_BYTES = 2**14
"""A smaller entry counts as this much, which bounds the number of files."""
_SPARE_SHARE = 16
"""One part in this many is cleared at a time."""
_UNREADABLE = (OSError, ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile)


class FeatureCache:
    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._free_bytes = 0

    def around(self, encode: Encode, encoder_name: str, parts: Sequence[str]) -> Encode:
        """For one pass over some images. It may fill half the cache, and then adds no more.

        Otherwise each entry of a long pass would be dropped just before it is wanted again. An
        entry serves if it has these `parts`, whatever else it has.
        """
        room = self._most_bytes // 2

        def looked_up(images: np.ndarray) -> Arrays:
            nonlocal room
            names = [checksum(encoder_name, {"image": image}) for image in images]
            found = {name: entry for name in names if (entry := self._read(name, parts))}
            missing = {name: row for row, name in enumerate(names) if name not in found}
            if missing:
                rows = list(missing.values())
                # A lone image would take the path that rounds differently.
                new = encode(images[rows * 2 if len(rows) == 1 else rows])
                for row, name in enumerate(missing):
                    found[name] = {part: array[row] for part, array in new.items()}
            for name, entry in found.items():
                room -= _size_of(entry)
                if name in missing and room >= 0:
                    self._write(name, entry)
            return {part: np.stack([found[name][part] for name in names]) for part in parts}

        return looked_up

    def _read(self, name: str, parts: Sequence[str]) -> Arrays | None:
        path = self._folder / f"{name}.npz"
        with suppress(*_UNREADABLE), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            entry = {part: arrays[part] for part in parts}
            os.utime(path)
            return entry
        return None

    def _write(self, name: str, entry: Arrays) -> None:
        with suppress(OSError):  # A full disk only costs time.
            if self._free_bytes < _size_of(entry):
                self._free_bytes = max(self._most_bytes // _SPARE_SHARE, _size_of(entry))
                drop_oldest(self._folder, self._most_bytes - self._free_bytes, _LEAST_ENTRY_BYTES)
            self._free_bytes -= _size_of(entry)
            np.savez(self._folder / f"{name}.npz", **entry)  # type: ignore[arg-type]


def cache_for(inputs: Inputs) -> FeatureCache | None:
    """None unless they are several files. What the user holds in memory stays there."""
    are_files = inputs.array is None and all(isinstance(x, Path) for x in inputs.pictures or ())
    # Hosts with different entries would not make the same calls.
    if not are_files or len(inputs) < 2 or jax.process_count() > 1:
        return None
    megabytes = os.environ.get(SIZE_VARIABLE, "").strip() or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise BnnoodError(
            f"{SIZE_VARIABLE} is {megabytes!r}. Give whole megabytes, or 0 to keep no features."
        )
    with suppress(OSError, RuntimeError):  # There may be no home, or a read-only one.
        if int(megabytes):
            return _cache_in(private_folder("features"), int(megabytes) * 10**6)
    return None


_cache_in = cache(FeatureCache)


def _size_of(entry: Arrays) -> int:
    """With room for the archive's own headers."""
    return max(_LEAST_ENTRY_BYTES, sum(array.nbytes + 512 for array in entry.values()))
