"""Benchmark data sets by name: from a local `.npz`, which is made first if it is missing."""

import importlib.util
import os
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from bnnood.data.images.pixels import conform
from bnnood.data.npz import read_npz
from bnnood.runtime.checks import require_choice
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike, atomic_path
from experiments.lib.kaggle_retinopathy import read_kaggle_folder

TFDS_NAMES = {
    "mnist": "mnist",
    "fashion_mnist": "fashion_mnist",
    "cifar10": "cifar10",
    "cifar100": "cifar100",
    "svhn": "svhn_cropped",
    "omniglot": "omniglot",
}
_OMNIGLOT_SHAPE = (28, 28, 1)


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
    require_choice("data set", name, [*TFDS_NAMES, "drd"])
    path = data_folder(folder) / f"{name}_{split}.npz"
    if not path.exists():
        made: dict[str, Any] = (
            read_kaggle_folder(path.parent / name)
            if name == "drd"
            else _from_tfds(name, split, path)
        )
        with atomic_path(path) as partial:
            np.savez(partial, **made)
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


def _has_tensorflow() -> bool:
    """Reading prepared data does without it, but preparing these sets does not."""
    return importlib.util.find_spec("tensorflow") is not None


def _from_tfds(name: str, split: str, path: Path) -> dict[str, np.ndarray]:
    how = (
        f"{path} does not exist. Either put it there (arrays `image`, uint8 N x H x W x C, and "
        "`label`), name another folder with --data-dir or BNNOOD_DATA_DIR, or let "
        "tensorflow-datasets download it"
    )
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError
    from tensorflow_datasets.core.download.extractor import ExtractError

    builder = tfds.builder(
        TFDS_NAMES[name], data_dir=path.parent / "tfds", file_format="array_record"
    )
    if not builder.is_prepared():
        if not _has_tensorflow():
            raise BnnoodError(f'{how}, which needs the download extra: pip install ".[download]".')
        try:
            # Its own ten retries back off for minutes on a machine that is offline.
            with patch("tensorflow_datasets.core.download.downloader.MAX_RETRIES", 2, create=True):
                builder.download_and_prepare(
                    download_config=tfds.download.DownloadConfig(try_download_gcs=False)
                )
        except (
            OSError,
            tfds.download.DownloadError,
            NonMatchingChecksumError,
            ExtractError,
        ) as error:
            raise BnnoodError(f"{how}, which failed just now: {error}") from error
    source = builder.as_data_source(split=split)
    images, labels = [], []
    with progress_bar(f"Decoding {name}", len(source), "image") as bar:
        for example in source:
            image, label = _omniglot(example) if name == "omniglot" else _plain(example)
            images.append(image)
            labels.append(label)
            bar.update()
    return {"image": np.stack(images), "label": np.array(labels)}


def _plain(example: dict[str, Any]) -> tuple[np.ndarray, int]:
    return example["image"], example["label"]


def _omniglot(example: dict[str, Any]) -> tuple[np.ndarray, int]:
    """At MNIST's size, and labelled by alphabet. Its one-bit files may decode to 0 and 1."""
    paper = 255 * (example["image"][None] > 0).astype(np.uint8)
    return conform(paper, _OMNIGLOT_SHAPE)[0], example["alphabet"]
