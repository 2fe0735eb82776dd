"""Data sets that the user has downloaded, found by their layout."""

from collections.abc import Callable
from pathlib import Path

from bnnood import BnnoodError
from experiments.lib.named_data import data_folder

_DEEPEST = 3


def find_sets(data_dir: Path | None, is_set: Callable[[Path], bool], advice: str) -> list[Path]:
    """The data folder itself if it is a set, or else the sets within it."""
    folder = data_folder(data_dir)
    found = _search(folder, is_set, _DEEPEST)
    if not found:
        raise BnnoodError(f"Found no data in {folder}. {advice} Name the folder with --data-dir.")
    return found


def _search(path: Path, is_set: Callable[[Path], bool], depth: int) -> list[Path]:
    if is_set(path):
        return [path]
    if not (depth and path.is_dir()):
        return []
    return [found for item in sorted(path.iterdir()) for found in _search(item, is_set, depth - 1)]
