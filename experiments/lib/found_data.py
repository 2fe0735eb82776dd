"""Data sets that the user has downloaded, found by their layout."""

from collections.abc import Callable
from pathlib import Path

from bnnood import BnnoodError
from bnnood.data.images.image_files import SUFFIXES
from experiments.lib.named_data import data_folder

_DEEPEST = 3


def find_sets(data_dir: Path | None, is_set: Callable[[Path], bool], advice: str) -> list[Path]:
    """The data folder itself if it is a set, or else the sets within it."""
    folder = data_folder(data_dir)
    found = _search(folder, is_set, _DEEPEST)
    if not found:
        raise BnnoodError(f"Found no data in {folder}. {advice} Name the folder with --data-dir.")
    return found


def find_photographs(data_dir: Path | None) -> list[Path]:
    """Folders that have a subfolder of photographs for each class."""
    advice = (
        "Unpack TensorFlow's flower_photos or fast.ai's imagewoof, or give any folder with a "
        "subfolder of photographs for each of three or more classes."
    )
    return find_sets(data_dir, _has_classes, advice)


def _has_classes(folder: Path) -> bool:
    """The `test` and `ground_truth` folders of a set of defects hold no classes."""
    if not folder.is_dir() or (folder.parent / "train" / "good").is_dir():
        return False
    with_images = [
        inner
        for inner in folder.iterdir()
        if inner.is_dir() and any(file.suffix.lower() in SUFFIXES for file in inner.iterdir())
    ]
    return len(with_images) >= 3


def _search(path: Path, is_set: Callable[[Path], bool], depth: int) -> list[Path]:
    if is_set(path):
        return [path]
    if not (depth and path.is_dir()):
        return []
    return [found for item in sorted(path.iterdir()) for found in _search(item, is_set, depth - 1)]
