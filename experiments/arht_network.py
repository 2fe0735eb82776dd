"""From the supplement's network as it is written to the one that `arht-paper` trains."""

import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bnnood import BnnoodWarning
from experiments.lib import common, image_presets, image_tasks
from experiments.lib.bench import Bench
from experiments.lib.detection_measures import detection_rows
from experiments.lib.detection_tables import overview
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


class Preset(NamedTuple):
    setting: image_presets.Preset


PRESETS = {
    task.name: Preset(image_presets.paper(task)._replace(test_images=2000))
    for task in (image_tasks.MNIST, image_tasks.CIFAR10)
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    setting = preset.setting
    data = load_task(setting.task, data_dir, setting.test_images, seed)
    bench = Bench(setting, data, out, seed)
    rows: list[Row] = []
    changes: dict[str, Any] = {}
    for number, (name, change) in enumerate(CHANGES.items()):
        if "grey" in change and data.calibration.shape[-1] == 1:
            continue
        changes = changes | change
        print(f"{setting.task.name}: {name}", file=sys.stderr)
        compute = partial(_measure, bench, name, changes)
        rows += common.resumable(out / f"change{number}.json", (preset, changes, seed), compute)
    common.write_results(out, overview(rows), rows, (preset, CHANGES), seed, data.sources)


def _measure(bench: Bench, name: str, changes: dict[str, Any]) -> list[Row]:
    job = bench.job()
    trained = bench.train(job._replace(network=job.network.clone(**changes)), "bayesian")
    with warnings.catch_warnings(action="ignore", category=BnnoodWarning):  # Of the ReLU.
        detector = bench.fit_on(trained, "arht-paper")
    results = {name: detector.score(images) for name, images in bench.data.tests.items()}
    return [row | {"method": name} for row in detection_rows(results, bench.data.labels)]


if __name__ == "__main__":
    common.main("arht_network", run, PRESETS, __doc__)
