"""From the supplement's network as it is written to the one that `arht-paper` trains."""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bnnood import BnnoodWarning
from bnnood.nn.networks import describe_network
from bnnood.training.job import Job
from experiments.lib import common, image_presets, image_tasks
from experiments.lib.bench import Bench
from experiments.lib.detection_measures import detection_rows
from experiments.lib.detection_tables import overview
from experiments.lib.image_presets import Preset
from experiments.lib.image_tasks import load_task
from experiments.lib.tables import Row

CHANGES: dict[str, dict[str, Any]] = {
    "as written": {},
    "+ ELU for ReLU": {"activation": "elu"},
    "+ each image standardised": {"standardised": True},
    "+ grey": {"grey": True},
    "+ initial rho -6 for -3": {"rho0": -6.0},
}
"""Each keeps those before it."""


def _full(task: image_tasks.Task) -> Preset:
    return image_presets.paper(task)._replace(test_images=2000)


def _brief(task: image_tasks.Task) -> Preset:
    """The supplement's network, with the short schedule and the few draws of `--preset laptop`."""
    laptop = image_presets.laptop(task, {}, epochs=5, micro_batch_size=32)
    paper = image_presets.paper(task)
    recipe = paper.recipe._replace(schedule=laptop.recipe.schedule)
    return paper._replace(recipe=recipe, options=laptop.options, test_images=laptop.test_images)


TASKS = (image_tasks.MNIST, image_tasks.CIFAR10)
PRESETS = {"laptop": tuple(map(_brief, TASKS)), "paper": tuple(map(_full, TASKS))}


def run(presets: tuple[Preset, ...], data_dir: Path | None, out: Path, seed: int) -> None:
    rows: list[Row] = []
    sources: dict[str, str] = {}
    for preset in presets:
        task = preset.task
        data = load_task(task, data_dir, preset.test_images, seed)
        sources |= {f"{task.name}: {name}": line for name, line in data.sources.items()}
        bench = Bench(preset, data, out, seed)
        for number, (name, job) in enumerate(jobs_of(bench)):
            print(f"{task.name}: {name}", file=sys.stderr)
            compute = partial(_measure, bench, name, job)
            settings = (preset, describe_network(job.network), seed, data.sources)
            rows += common.resumable(out / f"{task.name} {number}.json", settings, compute)
    common.write_results(out, overview(rows), rows, (presets, CHANGES), seed, sources)


def jobs_of(bench: Bench) -> Iterator[tuple[str, Job]]:
    job = bench.job("arht-paper")
    is_grey = bench.data.calibration.shape[-1] == 1
    for name, change in CHANGES.items():
        job = job._replace(network=job.network.clone(**change))
        if not (is_grey and "grey" in change):
            yield name, job


def _measure(bench: Bench, name: str, job: Job) -> list[Row]:
    with warnings.catch_warnings(action="ignore", category=BnnoodWarning):  # Of the ReLU.
        detector = bench.fit_on(bench.train(job, "arht-paper"), "arht-paper")
    results = {name: detector.score(images) for name, images in bench.data.tests.items()}
    return [row | {"method": name} for row in detection_rows(results, bench.data.labels)]


if __name__ == "__main__":
    common.main("arht_network", run, PRESETS, __doc__)
