"""Naming a user's file or folder in what they may send to others, with no path of this machine.

A saved file holds the last name and a digest of the path. The path stays in the user's cache.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bnnood.runtime.cache import cache_folder, private_folder
from bnnood.runtime.storage import PathLike, atomic_path, real_path

_NOTES = "places"
_DIGITS = 16
_ALIAS = re.compile(rf"(?P<name>.*)@(?P<digest>[0-9a-f]{{{_DIGITS}}})")


def alias_of(path: PathLike) -> str:
    """`path` must be absolute."""
    digest = hashlib.sha256(os.fsencode(path)).hexdigest()[:_DIGITS]
    # Without a cache, it must lie beside the saved file or be named again.
    with suppress(OSError, RuntimeError), atomic_path(private_folder(_NOTES) / digest) as note:
        note.write_bytes(os.fsencode(path))
    name = "" if Path(path) == _home() else Path(path).name
    return f"{name}@{digest}"


def find(alias: str, saved_file: PathLike) -> Path:
    """Where this user had it, if it is still there, or else beside the file that names it."""
    parts = _ALIAS.fullmatch(alias)
    if parts is None:  # Format 2 and before held the path itself.
        return Path(alias)
    with suppress(OSError, RuntimeError):
        noted = Path(os.fsdecode((cache_folder(_NOTES) / parts["digest"]).read_bytes()))
        if noted.exists():
            return noted
    return real_path(saved_file).parent / Path(parts["name"]).name


def is_absolute(name: Any) -> bool:
    """Whether an id is the absolute path of a file. Text such as `/cart/pay` is not."""
    if not isinstance(name, str | os.PathLike) or not os.path.isabs(name):  # noqa: PTH117
        return False
    return bool(Path(name).suffix) or os.path.lexists(name)


def common_folder(ids: Sequence[Any]) -> Path | None:
    """Of ids that are all absolute paths, unless the names below it would be as telling."""
    if not len(ids) or not all(map(is_absolute, ids)):
        return None
    with suppress(ValueError):  # They may be on several drives.
        folder = Path(os.path.commonpath([Path(name).parent for name in ids]))
        return None if folder == folder.parent or folder in _home().parents else folder
    return None


def shortened(name: Any, folder: Path | None = None) -> Any:
    """An absolute path becomes one within `folder`, or else its last name. Other ids stay."""
    if not is_absolute(name):
        return name
    path = Path(name)
    is_within = folder is not None and path.is_relative_to(folder)
    return path.relative_to(str(folder)).as_posix() if is_within else path.name


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111 - `Path.home` raises if there is none.
