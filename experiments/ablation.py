"""What matters: s, n2 and the ridge of arht-paper, the embedding's width, and default's views."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.nn.networks import LeNet
from bnnood.stats.metrics import auroc
from experiments.lib import common, image_presets, image_tasks
from experiments.lib.bench import Bench
from experiments.lib.image_tasks import load_task
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

DEVELOPMENT = image_presets.presets_for(
    image_tasks.MNIST, image_tasks.MNIST_CLASSES, image_tasks.CIFAR10, image_tasks.CIFAR10_CLASSES
)
GRID: dict[str, tuple[float, ...]] = {
    "s": (1, 5, 10),
    "n2": (2, 8, 30, 300),
    "ridge": (1e-4, 1e-2, 1.0, 100.0),
}


class Preset(NamedTuple):
    tasks: tuple[image_presets.Preset, ...]
    swept: int
    """How many of the tasks get more than their views."""
    grid: dict[str, tuple[float, ...]] = GRID
    widths: tuple[int, ...] = (16, LeNet.width, 256)


PRESETS = {"laptop": Preset(DEVELOPMENT["laptop"], 2), "paper": Preset(DEVELOPMENT["paper"], 4)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows: list[Row] = []
    sources: dict[str, str] = {}
    for index, setting in enumerate(preset.tasks):
        data = load_task(setting.task, data_dir, setting.test_images, seed)
        sources |= {f"{setting.task.name}: {name}": line for name, line in data.sources.items()}
        # Nothing here needs a p-value, so next to nothing is spent on calibration.
        data = data._replace(calibration=data.calibration[:1])
        bench_for = partial(Bench, data=data, out=out, seed=seed)
        compute = partial(_task_rows, preset, setting, bench_for, index < preset.swept)
        rows += common.resumable(out / f"task{index}.json", (preset, seed), compute)
    common.write_results(out, table(rows), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    text = ""
    for study in grouped(over_seeds(rows, ["study", "setting", "in_data"]), ["study"]):
        lines = []
        for tasks in grouped(study, ["setting"]):
            line = {"setting": tasks[0]["setting"]} | {t["in_data"]: t["auroc"] for t in tasks}
            spread = {f"{t['in_data']}_error": t["auroc_error"] for t in tasks if t["seeds"] > 1}
            lines.append(line | spread)
        columns = {"setting": study[0]["study"]} | {t["in_data"]: t["in_data"] for t in study}
        text += markdown_table(lines, columns) + "\n"
    return text + "Mean AUROC over each task's outlier sets, in %.\n"


def _task_rows(
    preset: Preset, setting: image_presets.Preset, bench_for: Callable[..., Bench], swept: bool
) -> list[Row]:
    bench = bench_for(setting)
    cases = [("default's views", *case) for case in _views(bench)]
    if swept:
        for option, value in ((name, x) for name, values in preset.grid.items() for x in values):
            scores = _scores(bench, "arht-paper", **{option: value})
            cases.append(("arht-paper", f"{option} = {value:g}", scores))
        for width in preset.widths:
            wider = {name: own | {"width": width} for name, own in setting.networks.items()}
            changed = setting._replace(network=setting.network | {"width": width}, networks=wider)
            other = bench_for(changed)
            for method in ("default", "arht-paper"):
                cases.append(("embedding width", f"{method}, {width}", _scores(other, method)))
    return [
        {"study": study, "setting": name, "in_data": setting.task.name}
        | {"auroc": float(np.mean([auroc(ordinary, scores) for scores in outliers]))}
        for study, name, (ordinary, *outliers) in cases
    ]


def _scores(bench: Bench, method: str, **options: Any) -> list[np.ndarray]:
    print(f"{bench.preset.task.name}: {method} {options or bench.preset.network}", file=sys.stderr)
    detector = bench.fit(method, **options)
    return [detector.score(images).score for images in bench.data.tests.values()]


def _views(bench: Bench) -> Iterator[tuple[str, list[np.ndarray]]]:
    detector = bench.fit("default")
    sets = [detector.score(images).reasons for images in bench.data.tests.values()]
    totals = [np.sum(list(parts.values()), axis=0) for parts in sets]
    yield "all", totals
    for view in sets[0]:
        yield f"{view} alone", [parts[view] for parts in sets]
    for view in sets[0]:
        yield f"without {view}", [t - parts[view] for t, parts in zip(totals, sets, strict=True)]


if __name__ == "__main__":
    common.main("ablation", run, PRESETS, __doc__)
