"""Compare our DINOv2 features with those of `transformers`. It needs the `bench` extra."""

from pathlib import Path

import numpy as np

from bnnood import BnnoodError
from bnnood.data.images.pixels import conform
from bnnood.features.backbone import Backbone
from bnnood.features.pretrained import HUB_NAME, HUB_REVISION, load_dinov2
from bnnood.nn.dinov2 import SIDE
from experiments.lib import common
from experiments.lib.tables import Row

PRESETS = {"laptop": 8}


def run(count: int, data_dir: Path | None, out: Path, seed: int) -> None:
    try:
        import torch
        import transformers
    except ImportError as error:
        raise BnnoodError('This check needs the bench extra: pip install ".[bench]".') from error
    test = common.load_sample("cifar10", "test", data_dir, count)
    images = conform(test.images, (SIDE, SIDE, 3))
    reference = transformers.Dinov2Model.from_pretrained(HUB_NAME, revision=HUB_REVISION).eval()
    pixels = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        expected = reference(torch.tensor(pixels).float().permute(0, 3, 1, 2)).pooler_output.numpy()
    ours = Backbone(load_dinov2()).encode(images).inputs
    row = {
        "version": transformers.__version__,
        "difference": float(np.abs(ours - expected).max()),
        "size": float(np.abs(expected).max()),
    }
    common.write_results(out, table([row]), [row], count, seed, {"test": test.source})


def table(rows: list[Row]) -> str:
    return (
        "The largest difference from transformers {version} is {difference:.1e}, in features as "
        "large as {size:.1f}.\n"
    ).format(**rows[0])


if __name__ == "__main__":
    common.main("dinov2_check", run, PRESETS, __doc__)
