"""Benchmark data sets by name: from a local `.npz`, which is made first if it is missing."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.npz import read_npz
from bnnood.runtime.checks import require_choice
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, atomic_path
from experiments.lib.kaggle_retinopathy import read_kaggle_folder

DOWNLOADABLE = ["mnist", "fashion_mnist", "cifar10", "cifar100", "svhn", "omniglot"]


class Dataset(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    source: str
    """What these data are. Results computed from them carry this line."""
    columns: dict[str, np.ndarray]
    """Anything else that is known of each image."""


def data_folder(given: PathLike | None = None) -> Path:
    return Path(given or os.environ.get("BNNOOD_DATA_DIR") or "~/.cache/bnnood/data").expanduser()


def load_named(name: str, split: str, folder: PathLike | None = None) -> Dataset:
    """Read `<name>_<split>.npz` from the data folder, making it first if it is missing."""
    path = _path_of(name, split, folder)
    if name == "drd" and not path.exists():
        _save(path, read_kaggle_folder(path.parent / name))
    fetch_missing([(name, split)], folder)
    arrays = read_npz(path)
    if not {"image", "label"} <= arrays.keys() or len(arrays["image"]) != len(arrays["label"]):
        raise BnnoodError(f"{path} must hold the arrays `image` and `label`, of equal length.")
    images = arrays["image"]
    if images.dtype != np.uint8 or images.ndim != 4:
        raise BnnoodError(
            f"`image` in {path} must be uint8, of shape (N, height, width, channels)."
        )
    source = arrays.get("source", f"{name}, {split} split, {len(images):,} images")
    others = {key: arrays[key] for key in arrays.keys() - {"image", "label"}}
    columns = {key: array for key, array in others.items() if array.shape == (len(images),)}
    return Dataset(images, arrays["label"], str(source), columns)


def fetch_missing(wanted: Iterable[tuple[str, str]], folder: PathLike | None = None) -> None:
    """Make the file of each name and split. Offline, one message lists all that is missing."""
    folder = data_folder(folder)
    missing = [pair for pair in wanted if not _path_of(*pair, folder).exists()]
    if not missing:
        return
    from experiments.lib import downloads

    unreachable: dict[str, list[str]] = {}
    for name, split in missing:
        if name in unreachable:
            continue
        print(f"Getting {name}, {split} split.", file=sys.stderr)
        try:
            _save(_path_of(name, split, folder), downloads.download(name, split, folder))
        except downloads.UnreachableError as error:
            unreachable[name] = error.urls
    if unreachable:
        places = (f"{' '.join(urls)} in {name}/" for name, urls in unreachable.items())
        raise BnnoodError(
            f"Could not download {', '.join(unreachable)}. Get these files elsewhere, put them "
            f"under {folder}, and run this again: {'; '.join(places)}"
        )


def _path_of(name: str, split: str, folder: PathLike | None) -> Path:
    require_choice("data set", name, [*DOWNLOADABLE, "drd"])
    return data_folder(folder) / f"{name}_{split}.npz"


def _save(path: Path, arrays: dict[str, Any]) -> None:
    with atomic_path(path) as partial:
        np.savez(partial, **arrays)
