"""CIFAR-10 against other data sets, with the frozen, pretrained DINOv2 encoder."""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bnnood
from bnnood.features.dinov2_weights import load_dinov2
from bnnood.report.figures import save_figure
from experiments.lib import common
from experiments.lib.detection_figures import score_figure
from experiments.lib.detection_measures import detection_rows
from experiments.lib.detection_tables import all_tables
from experiments.lib.feature_cache import cached_features

TEST_SETS = ("cifar10", "cifar100", "svhn", "mnist")
METHODS = ("default", "arht-paper", "entropy", "max-probability")


class Preset(NamedTuple):
    training_images: int
    test_images: int


PRESETS = {"laptop": Preset(training_images=5000, test_images=1000)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    train = common.load_sample("cifar10", "train", data_dir, preset.training_images)
    tests = {n: common.load_sample(n, "test", data_dir, preset.test_images) for n in TEST_SETS}
    origin, backbone = load_dinov2()
    encode = partial(cached_features, origin, backbone, folder=out / "features")
    # `fit(images, encoder="dinov2")` is `fit` on these features; caching lets methods share them.
    fitted = encode(train.images)
    features = {name: encode(test.images) for name, test in tests.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bnnood.BnnoodWarning)  # About encoders trained on `fitted`.
        detectors = {m: bnnood.fit(fitted, train.labels, method=m, seed=seed) for m in METHODS}
    results = {m: {n: d.score(x) for n, x in features.items()} for m, d in detectors.items()}
    rows = [
        row
        for scored in results.values()
        for row in detection_rows(scored, tests["cifar10"].labels)
    ]
    save_figure(score_figure(results), out / "scores.png")
    text = all_tables(rows) + f"The encoder, {origin.location}, is pretrained.\n"
    sources = {"train": train.source} | {name: test.source for name, test in tests.items()}
    common.write_results(out, text, rows, preset, seed, sources)


if __name__ == "__main__":
    common.main("pretrained_ood", run, PRESETS, __doc__)
