"""What both sides of the benchmark agree on. It imports neither JAX nor PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Case = dict[str, Any]
"""Nested NumPy arrays: weights, inputs, and under "expected" bnnood's output without noise."""

OURS = "bnnood"
EAGER = "eager"
SIDE = 224
INT8 = "ONNX Runtime, int8"
"""It is shown, but is no floating-point peer."""
PHOTOGRAPHS = "photographs"
"""In the shared folder, the JPEG files that both sides read."""

_PYTORCH = (EAGER, "compiled", "bfloat16", "compiled, bfloat16")
_ENCODERS = (*_PYTORCH, "ONNX Runtime", INT8)


class Work(NamedTuple):
    unit: str
    """What is counted."""
    peers: tuple[str, ...] = ()
    """The forms in which other libraries do it."""
    beside: str | None = None
    """It has no peers of its own, and takes turns with those of this work."""
    tuned_as: str | None = None
    """The work whose best settings its peers take over."""
    side: int = SIDE
    """Of the square at which photographs are encoded."""


WORK = {
    "matmul": Work("products of two 2,048 x 2,048 float32 matrices", (EAGER,)),
    "dinov2": Work("decoded images to DINOv2-small embeddings", _ENCODERS),
    "dinov2_bfloat16": Work("the same, with bfloat16 products forced", beside="dinov2"),
    "jpeg_embeddings": Work("JPEG files to embeddings", _ENCODERS, tuned_as="dinov2"),
    "jpeg_scores": Work("JPEG files to the default's scores", beside="jpeg_embeddings"),
    "jpeg_large": Work("JPEG files of 12 megapixels to embeddings", _ENCODERS, tuned_as="dinov2"),
    "jpeg_detail": Work(
        "JPEG files to scores in detail, at 448 px", _ENCODERS, tuned_as="dinov2", side=2 * SIDE
    ),
    "row": Work("warm calls on one row of 384 numbers, with a bank of 5,000", ("scikit-learn",)),
    "score_paper": Work("images scored by arht-paper: LeNet, n2 = 300, p = 84", _PYTORCH),
    "score_tailored": Work("the same, on the grey LeNet with ELUs that `fit` trains", _PYTORCH),
    "score_default": Work("images scored by default, on the first LeNet"),
    "statistic": Work("ARHT statistics from given draws, in float64", (EAGER, "compiled")),
    "train_lenet": Work("ELBO steps of lenet, on 128 images", _PYTORCH),
    "train_cnn": Work("ELBO steps of cnn, on 128 images", _PYTORCH),
    "bundl_cnn-blstm": Work("BUNDL steps of cnn-blstm, 20 draws on 8 clips of 30 s", _PYTORCH),
    "bundl_deepsoz": Work("BUNDL steps of deepsoz, likewise", _PYTORCH),
}


class Preset(NamedTuple):
    rounds: int
    scale: int
    """Multiplies the work in a timed run."""


class Task(NamedTuple):
    work: str
    scale: int
    seed: int
    folder: Path
    """Shared by all sides."""
    data_dir: Path | None


class Timed(NamedTuple):
    run: Callable[[], Any]
    """Returns only once the device has finished."""
    case: Case
    units: int
    """The images, statistics or steps in a run."""
    check: Callable[[], Any] | None = None
    """Gives what should equal the case's "expected", if that was computed another way."""


class Peer(NamedTuple):
    run: Callable[[], Any]
    check: Callable[[], Any] | None = None
    """Gives what should equal the case's "expected"."""
