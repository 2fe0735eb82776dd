"""Pretrained features kept on disk image by image, so that a study encodes each only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bnnood import Detector
from bnnood.data.inputs import Inputs
from bnnood.data.opening import open_inputs
from bnnood.features import pretrained
from bnnood.features.pretrained import Backbone, PretrainedSource, Weights
from bnnood.features.source import Encoded, SourceOptions
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import Tree, atomic_path, checksum
from bnnood.runtime.tiles import join_rows

_IMAGES_IN_A_FILE = 250


@contextmanager
def cached_features(out: Path) -> Iterator[None]:
    """A detector that is fitted within this looks each image up before it encodes it.

    The cache is the folder `features` beside `out`. It takes 0.2 MB an image, or 1 MB in detail.
    """
    folder = out.parent / "features"

    class CachedBackbone(Backbone):
        def __init__(self, weights: Weights, patch_blocks: tuple[int, ...], precision: str) -> None:
            super().__init__(weights, patch_blocks, precision)
            self.name = f"{weights.origin.sha256} {precision}"
            self.parts = ("inputs", "patches") if patch_blocks else ("inputs",)

        def encode(self, images: np.ndarray) -> Encoded:
            encode = super().encode
            return Encoded(**self._cached(images, self.parts, lambda x: encode(x)._asdict()))

        def patches(self, images: np.ndarray, blocks: tuple[int, ...] = ()) -> np.ndarray:
            if blocks in ((), self._blocks):
                return np.asarray(self.encode(images).patches)
            patches = partial(super().patches, blocks=blocks)
            return self._cached(images, ("details",), lambda x: {"details": patches(x)})["details"]

        def _cached(
            self, images: np.ndarray, parts: tuple[str, ...], compute: Callable[[np.ndarray], Tree]
        ) -> Tree:
            names = (checksum(self.name, {"image": image}) for image in images)
            paths = [folder / f"{name[:32]}.npz" for name in names]
            # Equal images have one path, and are encoded once.
            missing = {path: row for row, path in enumerate(paths) if not _holds(path, parts)}
            if missing:
                new = compute(images[list(missing.values())])
                for row, path in enumerate(missing):
                    with atomic_path(path) as file:
                        np.savez(file, **{part: new[part][row] for part in parts})
            return {part: np.stack([_read(path, part) for path in paths]) for part in parts}

    with patch.object(pretrained, "Backbone", CachedBackbone):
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


def _holds(path: Path, parts: tuple[str, ...]) -> bool:
    if not path.exists():
        return False
    with np.load(path) as arrays:
        return set(parts) <= set(arrays)


def _read(path: Path, part: str) -> np.ndarray:
    with np.load(path) as arrays:
        return arrays[part]
