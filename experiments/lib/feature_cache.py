"""Pretrained features kept on disk in small pieces, so that a stopped run loses little."""

from pathlib import Path

import numpy as np

from bnnood.data.pixels import conform
from bnnood.features.dinov2_weights import Origin
from bnnood.features.pretrained import embed
from bnnood.nn.dinov2 import SIDE
from bnnood.nn.sampler import Model
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import atomic_path, checksum

_PIECE = 100


def cached_features(
    origin: Origin, backbone: Model, images: np.ndarray, folder: Path
) -> np.ndarray:
    pieces = []
    with progress_bar("Pretrained features", len(images), "image") as bar:
        for start in range(0, len(images), _PIECE):
            piece = images[start : start + _PIECE]
            path = folder / f"{checksum(origin.sha256, {'images': piece})[:32]}.npy"
            if not path.exists():
                with atomic_path(path) as partial:
                    np.save(partial, embed(backbone, conform(piece, (SIDE, SIDE, 3))))
            pieces.append(np.load(path))
            bar.update(len(piece))
    return np.concatenate(pieces)
