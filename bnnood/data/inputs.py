"""Whatever the user calls their data, as numbered rows that can be read a piece at a time."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data import image_files
from bnnood.data.cells import Levels
from bnnood.data.frames import is_frame, read_frame
from bnnood.data.npz import map_npy, read_npz
from bnnood.data.table_file import read_table_file
from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class Inputs:
    """An array in memory or in a file, or else image files: `ids`, relative to `folder`."""

    name: str
    """For messages."""
    ids: Sequence[Any]
    array: np.ndarray | None = None
    folder: Path | None = None
    from_file: bool = False
    labels: Any = None
    groups: Any = None
    columns: Sequence[str] | None = None
    """The names of a table's columns."""
    levels: Levels | None = None
    """Not None for a CSV or a data frame, in which NaN is a gap."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def are_images(self) -> bool:
        return self.array is None or self.array.ndim > 2

    def rows(self, start: int, stop: int) -> np.ndarray:
        if isinstance(self.array, np.memmap) and self.from_file:
            # Pages read through a long-lived mapping would pile up in this process's memory.
            return np.array(map_npy(Path(self.name)).reshape(self.array.shape)[start:stop])
        assert self.array is not None
        return np.asarray(self.array[start:stop])

    def path(self, row: int) -> Path:
        assert self.folder is not None
        return self.folder / self.ids[row]


def open_inputs(data: Any, name: str = "the data", skip_unreadable: bool = False) -> Inputs:
    """Accept an array or a frame, or the path of a folder, an image, a NumPy file or a CSV."""
    if isinstance(data, Inputs):
        return data
    if is_frame(data):
        return _from_array(name=name, **read_frame(data, name))
    if not isinstance(data, str | os.PathLike):
        return _from_array(as_numbers(data, name), name)
    path = Path(data).expanduser()
    if not path.exists():
        raise BnnoodError(f"There is no file or folder at {path}.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in image_files.SUFFIXES:
        return _from_images(path, skip_unreadable)
    if suffix == ".npy":
        mapped = map_npy(path)
        as_numbers(mapped, str(path))
        return _from_array(mapped, str(path), from_file=True)
    if suffix == ".npz":
        return _from_npz(path)
    if suffix in TABLE_SUFFIXES:
        return _from_array(name=str(path), from_file=True, **read_table_file(path))
    raise BnnoodError(
        f"Cannot read {path}. Give a folder of images, one image, an .npz, an .npy or a .csv "
        "(a spreadsheet can save one)."
    )


def as_single(inputs: Inputs) -> Inputs:
    """Read the whole array as one input that came without a batch axis."""
    assert inputs.array is not None
    return replace(inputs, array=np.asarray(inputs.array)[None], ids=range(1), labels=None)


def _from_array(array: np.ndarray, name: str, **fields: Any) -> Inputs:
    if array.ndim == 0 or array.size == 0:
        raise BnnoodError(f"There are no inputs in {name}: its shape is {array.shape}.")
    return Inputs(name, fields.pop("ids", range(len(array))), array, **fields)


def _from_npz(path: Path) -> Inputs:
    arrays = read_npz(path)
    named = {name.removesuffix("s"): array for name, array in arrays.items()}
    found = [named[name] for name in ("image", "embedding") if name in named]
    candidates = found or list(arrays.values())
    if len(candidates) != 1:
        raise BnnoodError(
            f"{path} holds the arrays {', '.join(arrays) or '(none)'}. Keep exactly one named "
            "`image` or `embedding`, and optionally `label`, `group` and `id`."
        )
    array = as_numbers(candidates[0], str(path))
    extras = {f"{name}s": named[name] for name in ("label", "group", "id") if name in named}
    if "ids" in extras:
        if extras["ids"].shape != array.shape[:1]:
            raise BnnoodError(f"`id` in {path} must have one entry for each input.")
        extras["ids"] = extras["ids"].astype(str)
    return _from_array(array, str(path), from_file=True, **extras)


def _from_images(path: Path, skip_unreadable: bool) -> Inputs:
    folder, ids = (
        (path, image_files.find_images(path)) if path.is_dir() else (path.parent, [path.name])
    )
    kept = []
    with progress_bar("Checking images", len(ids), "image") as bar:
        for name in ids:
            try:
                # Headers alone expose most bad files, before any slow work begins.
                if skip_unreadable:
                    image_files.read_image(folder / name, 8)
                else:
                    image_files.read_header(folder / name)
                kept.append(name)
            except BnnoodError as error:
                if not skip_unreadable:
                    raise
                reason = str(error).split(". Remove or replace")[0]
                warn(f"Skipped: {reason}")
            bar.update()
    if not kept:
        raise BnnoodError(f"No image in {path} is readable.")
    return Inputs(str(path), kept, folder=folder, from_file=True)
