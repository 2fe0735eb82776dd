"""bnnood's side of the work on photographs."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

import bnnood
from bnnood.data.images.pixels import conform
from bnnood.data.opening import open_inputs
from bnnood.features.backbone import Backbone
from bnnood.features.pretrained import PretrainedSource, load_dinov2
from bnnood.features.source import SourceOptions
from bnnood.nn.dinov2 import SIDE
from bnnood.nn.transformer import precision_to_fit_in
from bnnood.runtime.tiles import join_rows
from experiments.speed import photographs
from experiments.speed.work import PHOTOGRAPHS, WORK, Case, Task, Timed

_DECODED = 16
_FILES = 32
_DETAILED = 8
_FITTED = 100
"""Enough to fill the bank of patches."""


def decoded(task: Task) -> Timed:
    images = _pixels(photographs.choose(task.data_dir, _DECODED * task.scale, task.seed))
    precision = "bfloat16" if task.work.endswith("bfloat16") else precision_to_fit_in()
    backbone = Backbone(load_dinov2(), precision=precision)

    def run() -> np.ndarray:
        return backbone.encode(images).inputs

    return Timed(run, _case(images) | {"input": images}, len(images), run)


def from_files(task: Task) -> Timed:
    folder = task.folder / PHOTOGRAPHS
    count = task.scale * (_DECODED if task.work == "jpeg_large" else _FILES)
    images = photographs.choose(task.data_dir, count + _FITTED, task.seed)
    if task.work == "jpeg_scores":  # Of the files that `jpeg_embeddings` has written.
        detector = bnnood.fit(images[count:], encoder="dinov2", seed=task.seed)
        return Timed(lambda: detector.score(folder), {}, count)

    rng = np.random.default_rng(task.seed)
    is_large = task.work == "jpeg_large"
    photographs.save(
        (photographs.enlarged(x, rng) if is_large else x for x in images[:count]), folder
    )
    source = PretrainedSource.choose(open_inputs(folder), SourceOptions("dinov2", as_given=True))
    assert source is not None

    def run() -> np.ndarray:
        return join_rows(source.chunks(open_inputs(folder))).inputs

    whole = _pixels(Image.open(path) for path in sorted(folder.iterdir()))
    return Timed(run, _case(whole), count, run)


def in_detail(task: Task) -> Timed:
    """Ours encodes each file twice, and searches both banks. The peers only embed it, once."""
    folder = task.folder / PHOTOGRAPHS
    count = task.scale * _DETAILED
    side = WORK[task.work].side
    images = photographs.choose(task.data_dir, count + _FITTED, task.seed)
    photographs.save(images[:count], folder)
    detector = bnnood.fit(images[count:], image_size=(side, side), seed=task.seed)
    whole = _pixels((Image.open(path) for path in sorted(folder.iterdir())), side)
    return Timed(lambda: detector.score(folder), _case(whole), count)


def _pixels(images: Iterable[Image.Image], side: int = SIDE) -> np.ndarray:
    return np.concatenate([conform(np.asarray(x)[None], (side, side, 3)) for x in images])


def _case(images: np.ndarray) -> Case:
    """What is expected is in float32, and from files that were decoded at full size."""
    weights = load_dinov2()
    positions = weights.module.positions(weights.params, images.shape[1:])
    params = weights.params | {"positions": positions}
    return {"params": params, "expected": Backbone(weights).encode(images).inputs}
