"""Walking a user's folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def files_below(root: Path, skips_folder: Callable[[str], bool]) -> Iterator[Path]:
    """Links are followed, and each folder is read once. One that cannot be read is an error."""

    def fail(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, files in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not skips_folder(name))
        yield from (Path(parent, name) for name in files)
