"""The supplement's protocol: learn left from right on 50 healthy eyes, then flag disease."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood import BnnoodError, Detector
from bnnood.data.dependence import Splits
from bnnood.training.augment import Augmentation
from bnnood.training.recipe import Recipe
from bnnood.training.schedule import Schedule
from experiments.lib import common, image_presets
from experiments.lib.bench import Bench
from experiments.lib.detection_measures import detection_rows
from experiments.lib.feature_cache import cached_features
from experiments.lib.image_tasks import Data, Task, split_data
from experiments.lib.named_data import Dataset, load_named
from experiments.lib.tables import Row, grouped, markdown_table

TASK = Task("drd")


class Preset(NamedTuple):
    trained: image_presets.Preset
    splits: int
    healthy: tuple[int, int, int, int] = (50, 20, 60, 50)
    """Eyes to train on, to validate on, to calibrate on and to test."""
    diseased: int = 50


def _with_recipe(preset: image_presets.Preset, schedule: Schedule) -> image_presets.Preset:
    # A mirror would turn a left eye into a right one.
    recipe = Recipe(schedule, Augmentation(flip=False), beta=preset.recipe.beta)
    methods = ("default", "arht-paper", "entropy", "mahalanobis", "knn")
    return preset._replace(recipe=recipe, schedules={}, methods=methods)


_LAPTOP, _PAPER = image_presets.laptop(TASK, {"name": "lenet"}, 0, 0), image_presets.paper(TASK)
PRESETS = {
    "laptop": Preset(_with_recipe(_LAPTOP, Schedule(epochs=30, batch_size=16)), splits=10),
    "paper": Preset(_with_recipe(_PAPER, _PAPER.recipe.schedule), splits=50),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    photographs, rows = load_named("drd", "train", data_dir), []
    if not {"eye", "patient"} <= photographs.columns.keys():
        raise BnnoodError("drd_train.npz must also hold the arrays `eye` and `patient`.")
    for split in range(preset.splits):
        print(f"split {split + 1} of {preset.splits}", file=sys.stderr)
        *healthy, diseased = split_by_patient(photographs, preset, [seed, split])
        eyes = photographs._replace(labels=photographs.columns["eye"])
        tests = {"healthy": healthy[3], "diseased": diseased}
        chosen = {name: common.select(eyes, part, "{:,} tested") for name, part in tests.items()}
        data = split_data(eyes, Splits(*healthy[:3]), chosen)
        bench = Bench(preset.trained, data, out, seed)
        for method in preset.trained.methods:
            rows += _rows("trained here", split, bench.fit(method), data.tests, data)

        fitted = np.concatenate(healthy[:2])
        for method in _without_labels(preset.trained.methods):
            with cached_features(out):
                detector = bnnood.fit(
                    eyes.images[fitted],
                    encoder="dinov2",
                    method=method,
                    calibration=eyes.images[healthy[2]],
                    groups=eyes.columns["patient"][fitted],
                    seed=seed,
                )
            scored = {name: eyes.images[part] for name, part in tests.items()}
            rows += _rows("DINOv2, pretrained", split, detector, scored, None)
    common.write_results(out, table(rows), rows, preset, seed, {"drd": photographs.source})


def split_by_patient(data: Dataset, preset: Preset, seed: list[int]) -> list[np.ndarray]:
    """Four sets of eyes from patients with no disease, no patient in two; then diseased eyes."""
    rng, patient = np.random.default_rng(seed), data.columns["patient"]
    diseased = np.flatnonzero(data.labels > 0)
    healthy = iter(rng.permutation(np.setdiff1d(patient, patient[diseased])))
    parts = [_whole_patients(healthy, patient, size) for size in preset.healthy]
    parts.append(rng.permutation(diseased)[: preset.diseased])
    if [len(part) for part in parts] != [*preset.healthy, preset.diseased]:
        raise BnnoodError(
            f"This needs {sum(preset.healthy)} eyes of healthy patients and {preset.diseased} "
            "diseased ones. Add photographs, and delete drd_train.npz so that they are read."
        )
    return parts


def table(rows: list[Row]) -> str:
    lines = []
    for splits in grouped(rows, ["encoder", "method"]):
        low, high = 100 * np.percentile([row["auroc"] for row in splits], [5, 95])
        fields = splits[0].keys() & {"auroc", "false_alarm_rate", "accuracy"}
        means = {field: float(np.mean([row[field] for row in splits])) for field in fields}
        lines.append(splits[0] | means | {"interval": f"{low:.1f} to {high:.1f}", "n": len(splits)})
    columns = {"encoder": "encoder", "method": "method", "n": "splits", "auroc": "AUROC"}
    columns |= {"interval": "5th to 95th percentile", "false_alarm_rate": "false alarms"}
    return markdown_table(lines, columns | {"accuracy": "left or right"}) + (
        "\nIn %; an AUROC of 50 is chance. The splits share their photographs, so the interval "
        "shows how much the split matters, and not how another sample of patients would do.\n"
    )


def with_methods(preset: Preset, methods: tuple[str, ...]) -> Preset:
    return preset._replace(trained=preset.trained._replace(methods=methods))


def _whole_patients(patients: Iterator[int], patient_of: np.ndarray, size: int) -> np.ndarray:
    rows: list[int] = []
    while len(rows) < size and (patient := next(patients, None)) is not None:
        rows += list(np.flatnonzero(patient_of == patient))
    return np.array(rows[:size], int)


def _without_labels(methods: tuple[str, ...]) -> list[str]:
    return [name for name in methods if name in ("default", "arht-paper", "mahalanobis", "knn")]


def _rows(
    encoder: str, split: int, detector: Detector, tests: dict[str, np.ndarray], data: Data | None
) -> list[Row]:
    results = {name: detector.score(inputs) for name, inputs in tests.items()}
    rows = detection_rows(results, data.labels if data else None)
    return [{"encoder": encoder, "split": split} | row for row in rows]


if __name__ == "__main__":
    common.main("retinopathy", run, PRESETS, __doc__, with_methods)
