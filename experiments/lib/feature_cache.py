"""Pretrained features kept on disk image by image, so that a study encodes each only once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bnnood import Detector
from bnnood.data.inputs import Inputs
from bnnood.data.opening import open_inputs
from bnnood.features import cache
from bnnood.features.pretrained import PretrainedSource
from bnnood.features.source import Encoded, SourceOptions
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import atomic_path, checksum
from bnnood.runtime.tiles import join_rows

_IMAGES_IN_A_FILE = 250


@contextmanager
def cached_features(out: Path) -> Iterator[None]:
    """A detector that is fitted within this looks each image up before it encodes it.

    The cache is the folder `features` beside `out`. It takes 0.2 MB an image, or 1 MB in detail.
    """
    folder = out.parent / "features"
    folder.mkdir(parents=True, exist_ok=True)
    unbounded = cache.FeatureCache(folder, sys.maxsize)
    with patch.object(cache, "cache_for", lambda inputs: unbounded):
        yield


def features_of(detector: Detector, images: Any) -> Encoded:
    """What a detector's pretrained encoder gives, for its rivals to use."""
    return join_rows(detector.source.chunks(open_inputs(images)))


def patches_of(detector: Detector, images: Inputs) -> np.ndarray:
    """Likewise, the finest patches."""
    assert isinstance(detector.source, PretrainedSource)
    return np.concatenate(list(detector.source.patch_chunks(images, range(len(images)))))


def embeddings_of(images: np.ndarray, out: Path) -> np.ndarray:
    """The class tokens of many small images, kept in the same folder a few hundred to a file."""
    source = PretrainedSource.choose(open_inputs(images), SourceOptions("dinov2", as_given=True))
    assert source is not None
    parts = []
    with progress_bar("Encoding", len(images), "image") as bar:
        for start in range(0, len(images), _IMAGES_IN_A_FILE):
            piece = images[start : start + _IMAGES_IN_A_FILE]
            name = checksum(_encoder_of(source), {"images": piece})
            path = out.parent / "features" / f"{name[:32]}.npy"
            if not path.exists():
                with atomic_path(path) as file:
                    np.save(file, join_rows(source.chunks(open_inputs(piece))).inputs)
            parts.append(np.load(path))
            bar.update(len(piece))
    return np.concatenate(parts)


def _encoder_of(source: PretrainedSource) -> str:
    return f"{source.origin.sha256} {source.backbone.precision}"
