"""Files that are still being written. A lock, which dies with its process, tells them from those
that a kill left behind.
"""

import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PREFIX = ".partial-"
_DIGITS = 8


def new_path(folder: Path, suffix: str) -> Path:
    return folder / f"{_PREFIX}{secrets.token_hex(_DIGITS // 2)}{suffix}"


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    if sys.platform == "win32":  # An open file could not be renamed there.
        yield
        return
    with path.open("xb") as file:
        with suppress(OSError):  # Where nobody can lock it, nobody removes it.
            _lock(file)
        yield


def remove_abandoned(folder: Path) -> None:
    if sys.platform == "win32":
        return
    for path in folder.glob(_PREFIX + "[0-9a-f]" * _DIGITS + "*"):
        with suppress(OSError), path.open("r+b") as file:
            _lock(file)
            path.unlink()


def _lock(file: IO[bytes]) -> None:
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
