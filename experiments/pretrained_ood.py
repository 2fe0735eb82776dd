"""CIFAR-10 against other data sets, with the frozen, pretrained DINOv2 encoder."""

import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.features.pretrained import HUB_NAME
from bnnood.report.figures import save_figure
from experiments.lib import common
from experiments.lib.detection_figures import score_figure, scores_of
from experiments.lib.detection_measures import detection_rows
from experiments.lib.detection_tables import all_tables
from experiments.lib.feature_cache import cached_features, features_of
from experiments.lib.named_data import Dataset

TEST_SETS = ("cifar10", "cifar100", "svhn", "mnist")
METHODS = ("default", "arht-paper", "entropy", "max-probability")
AS_VECTORS = "default, on bare embeddings"


class Preset(NamedTuple):
    training_images: int
    test_images: int


PRESETS = {"laptop": Preset(training_images=5000, test_images=1000)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    train = common.load_sample("cifar10", "train", data_dir, preset.training_images)
    tests = {n: common.load_sample(n, "test", data_dir, preset.test_images) for n in TEST_SETS}
    images = {name: test.images for name, test in tests.items()}
    results = {}
    with cached_features(out):
        for method in METHODS:
            print(method, file=sys.stderr)
            detector = bnnood.fit(
                train.images, train.labels, encoder="dinov2", method=method, seed=seed
            )
            results[method] = {name: detector.score(x) for name, x in images.items()}
        results[AS_VECTORS] = _on_bare_embeddings(detector, train, images, seed)
    rows = [
        row | {"method": method}
        for method, scored in results.items()
        for row in detection_rows(scored, tests["cifar10"].labels)
    ]
    scores = {method: scores_of(sets) for method, sets in results.items()}
    save_figure(score_figure(scores), out / "scores.png")
    text = all_tables(rows) + f"The encoder, {HUB_NAME}, is pretrained.\n"
    sources = {"train": train.source} | {name: test.source for name, test in tests.items()}
    common.write_results(out, text, rows, preset, seed, sources)


def _on_bare_embeddings(
    detector: bnnood.Detector, train: Dataset, tests: dict[str, np.ndarray], seed: int
) -> dict[str, bnnood.Result]:
    """What a user gets who computes the embeddings elsewhere, and gives them as an array."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bnnood.BnnoodWarning)  # The encoder never saw `train`.
        bare = bnnood.fit(features_of(detector, train.images).inputs, train.labels, seed=seed)
    return {name: bare.score(features_of(detector, x).inputs) for name, x in tests.items()}


if __name__ == "__main__":
    common.main("pretrained_ood", run, PRESETS, __doc__)
