"""`bnnood.fit(images, labels, method="arht-paper")` with no other argument."""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bnnood
from experiments.lib import common
from experiments.lib import image_tasks as tasks
from experiments.lib.detection_measures import detection_rows
from experiments.lib.detection_tables import overview
from experiments.lib.named_data import Dataset
from experiments.lib.tables import Row


class Preset(NamedTuple):
    tasks: tuple[tasks.Task, ...]
    test_images: int = 1000


PRESETS = {
    "laptop": Preset((tasks.MNIST, tasks.CIFAR10)),
    "confirmation": Preset((tasks.FASHION, tasks.SVHN, tasks.OMNIGLOT)),
    "classes": Preset((tasks.MNIST_CLASSES, tasks.FASHION_CLASSES, tasks.CIFAR10_CLASSES)),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows: list[Row] = []
    sources: dict[str, str] = {}
    for task in preset.tasks:
        train, tests = tasks.load_sets(task, data_dir, preset.test_images)
        used = {f"{task.name}: {name}": x.source for name, x in ({"train": train} | tests).items()}
        sources |= used
        print(task.name, file=sys.stderr)
        compute = partial(_measure, train, tests, seed)
        rows += common.resumable(out / f"{task.name}.json", (used, seed), compute)
    common.write_results(out, overview(rows), rows, preset, seed, sources)


def _measure(train: Dataset, tests: dict[str, Dataset], seed: int) -> list[Row]:
    detector = bnnood.fit(train.images, train.labels, method="arht-paper", seed=seed)
    results = {name: detector.score(test.images) for name, test in tests.items()}
    return detection_rows(results, next(iter(tests.values())).labels)


if __name__ == "__main__":
    common.main("arht_fit", run, PRESETS, __doc__)
