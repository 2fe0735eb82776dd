"""The size and speed of a detector of photographs, beside its encoder alone. Nothing is cached."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import bnnood
from bnnood.data.images.image_files import find_images
from bnnood.data.inputs import Inputs
from bnnood.features.backbone import Backbone
from bnnood.features.pretrained import load_dinov2
from bnnood.nn.transformer import precision_to_fit_in
from experiments.lib import common
from experiments.lib.found_data import find_photographs
from experiments.lib.tables import Row


class Preset(NamedTuple):
    fitted: int = 300
    scored: int = 48
    rounds: int = 3


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    folder = find_photographs(data_dir)[0]
    files = np.random.default_rng(seed).permutation(find_images(folder)).tolist()
    fitted = Inputs(folder.name, files[: preset.fitted], folder=folder)
    scored = Inputs(folder.name, files[-preset.scored :], folder=folder)
    path = out / "guard.safetensors"
    fit_seconds = _seconds(lambda: bnnood.fit(fitted, encoder="dinov2", seed=seed).save(path))

    detector = bnnood.load(path)
    encoder = Backbone(load_dinov2(), precision=precision_to_fit_in())
    pixels = np.concatenate(list(detector.source.conversion.chunks(scored)))
    works = (lambda: detector.score(scored), lambda: encoder.encode(pixels))
    # The two take turns, since a machine's speed drifts. The first round compiles.
    seconds = [[_seconds(work) for work in works] for _ in range(preset.rounds + 1)]
    score_rate, encoder_rate = preset.scored / np.median(seconds[1:], axis=0)
    row = {
        "fitted": len(fitted),
        "fit_seconds": fit_seconds,
        "megabytes": path.stat().st_size / 1e6,
        "score_rate": score_rate,
        "encoder_rate": encoder_rate,
    }
    common.write_results(out, table([row]), [row], preset, seed, {"photographs": folder.name})


def table(rows: list[Row]) -> str:
    row = rows[0]
    return (
        f"Fitting on {row['fitted']} photographs takes {row['fit_seconds']:.0f} s, and the "
        f"detector has {row['megabytes']:.1f} MB. It scores {row['score_rate']:.1f} files a "
        f"second, which is {row['score_rate'] / row['encoder_rate']:.2f} times the "
        f"{row['encoder_rate']:.1f} that the encoder alone makes of decoded images.\n"
    )


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    common.main("photo_cost", run, PRESETS, __doc__)
