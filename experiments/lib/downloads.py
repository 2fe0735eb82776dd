"""Benchmark data through tensorflow-datasets' own builders. Importing this is slow."""

import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import numpy as np
import tensorflow_datasets as tfds
from requests import RequestException
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError
from tensorflow_datasets.core.download.extractor import ExtractError
from tensorflow_datasets.datasets.svhn_cropped import svhn_cropped_dataset_builder as svhn

from bnnood.data.images.pixels import conform
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar

_OMNIGLOT_SHAPE = (28, 28, 1)
_STANDARD_ERROR = 2


class SvhnWithoutExtra(svhn.Builder):
    """The extra split is 1.3 GB, and no study uses it."""

    pkg_dir_path = svhn.Builder._get_pkg_dir_path()
    url_infos: ClassVar = {
        url: checksum for url, checksum in svhn.Builder.url_infos.items() if "extra" not in url
    }

    def _split_generators(self, manager: Any) -> dict[str, Any]:
        files = manager.download({x: f"{svhn.URL}{x}_32x32.mat" for x in ("train", "test")})
        return {split: self._generate_examples(f"{split}_", files[split]) for split in files}


BUILDERS = {"svhn": SvhnWithoutExtra.name}
"""Where the name is not ours."""


class UnreachableError(Exception):
    def __init__(self, urls: list[str]) -> None:
        self.urls = urls


def download(name: str, split: str, folder: Path) -> dict[str, np.ndarray]:
    """The arrays `image` and `label`. Official files in `folder / name` stand in for downloads."""
    with _quietly():
        kind = BUILDERS.get(name, name)
        builder = tfds.builder(kind, data_dir=folder / "tfds", file_format="array_record")
        if not builder.is_prepared():
            _prepare(builder, folder / name)
        return _decode(name, builder.as_data_source(split=split))


def has_tensorflow() -> bool:
    """Reading prepared data does without it, but preparing these sets does not."""
    return importlib.util.find_spec("tensorflow") is not None


def _prepare(builder: Any, by_hand: Path) -> None:
    if not has_tensorflow():
        raise BnnoodError(
            f"There is no data for {by_hand.name} in {by_hand.parent}. Name its folder with "
            '--data-dir or BNNOOD_DATA_DIR, or pip install ".[download]" to have it downloaded.'
        )
    _import_tensorflow()
    config = tfds.download.DownloadConfig(manual_dir=by_hand, try_download_gcs=False)
    try:
        # Its own ten retries back off for minutes on a machine that is offline.
        with patch("tensorflow_datasets.core.download.downloader.MAX_RETRIES", 1):
            builder.download_and_prepare(download_config=config)
    except (NonMatchingChecksumError, ExtractError) as error:
        cause = " ".join(str(error).split())
        raise BnnoodError(f"A file of {by_hand.name} is not the official one: {cause}") from error
    except (RequestException, tfds.download.DownloadError) as error:
        raise UnreachableError(list(builder.url_infos or ())) from error


def _import_tensorflow() -> None:
    """Its C++ parts write to the process's standard error before any setting is read."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    kept = os.dup(_STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STANDARD_ERROR)
            import tensorflow

            tensorflow.config.set_visible_devices([], "GPU")  # JAX needs its memory.
    finally:
        os.dup2(kept, _STANDARD_ERROR)
        os.close(kept)


@contextmanager
def _quietly() -> Iterator[None]:
    """Only the progress bars remain, and only on a terminal: in a file they fill pages."""
    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _decode(name: str, source: Any) -> dict[str, np.ndarray]:
    examples = []
    with progress_bar(f"Decoding {name}", len(source), "image") as bar:
        for example in source:
            examples.append(omniglot_example(example) if name == "omniglot" else example)
            bar.update()
    # Preparing shuffles them, and labels from elsewhere, such as CIFAR-10N's, go by the order.
    examples.sort(key=lambda example: example.get("id", b""))
    return {part: np.array([example[part] for example in examples]) for part in ("image", "label")}


def omniglot_example(example: dict[str, Any]) -> dict[str, Any]:
    """At MNIST's size, and labelled by alphabet. Its one-bit files may decode to 0 and 1."""
    paper = 255 * (example["image"][None] > 0).astype(np.uint8)
    return {"image": conform(paper, _OMNIGLOT_SHAPE)[0], "label": example["alphabet"]}
