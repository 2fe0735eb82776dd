"""The user's cache. JAX runs the code that it finds there, so nobody else may write to it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_OWNER_ONLY = 0o700


def cache_folder(name: str) -> Path:
    """It raises a `RuntimeError` if there is no home."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return caches / "bnnood" / name


def private_folder(name: str) -> Path:
    """`cache_folder`, made and closed to others. It raises an `OSError` if that cannot be done."""
    folder = cache_folder(name)
    folder.parent.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
    folder.mkdir(_OWNER_ONLY, exist_ok=True)
    if not hasattr(os, "geteuid"):  # On Windows, a profile is private as a whole.
        return folder
    was_open = folder.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    for level in (folder.parent, folder):
        if level.stat().st_uid != os.geteuid():
            raise PermissionError(f"{level} is somebody else's.")
        level.chmod(_OWNER_ONLY)
    if was_open:
        for entry in folder.iterdir():
            entry.unlink(missing_ok=True)
    return folder


def drop_oldest(folder: Path, most_bytes: int, least_entry_bytes: int = 0) -> None:
    entries = {}
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):  # Another process has dropped it.
            entries[entry] = entry.stat()
    size = 0
    for entry in sorted(entries, key=lambda entry: -entries[entry].st_mtime):
        size += max(entries[entry].st_size, least_entry_bytes)
        if size > most_bytes:
            entry.unlink(missing_ok=True)
