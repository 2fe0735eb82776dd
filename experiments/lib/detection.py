"""The shape of the image experiments: fit each method on each task, and score the test sets."""

import sys
from functools import partial
from pathlib import Path

from bnnood.report.figures import save_figure
from experiments.lib import common
from experiments.lib.bench import Bench, classifier_of
from experiments.lib.detection_figures import auroc_figure, score_figure, scores_of
from experiments.lib.detection_measures import classifier_row, detection_rows
from experiments.lib.detection_tables import all_tables
from experiments.lib.image_presets import Preset
from experiments.lib.image_tasks import load_task
from experiments.lib.tables import Row

_MOST_HISTOGRAMS = 4


def run(presets: tuple[Preset, ...], data_dir: Path | None, out: Path, seed: int) -> None:
    rows: list[Row] = []
    sources: dict[str, str] = {}
    for preset in presets:
        data = load_task(preset.task, data_dir, preset.test_images, seed)
        rows += _compare(Bench(preset, data, out, seed), out)
        sources |= {f"{preset.task.name}: {name}": line for name, line in data.sources.items()}
    save_figure(auroc_figure(rows), out / "auroc.png")
    text = all_tables(rows)
    fewer = presets[0].options.get("arht-paper")
    if "arht-paper" in presets[0].methods and fewer:
        text += f"\narht-paper had fewer draws than the paper's s = 5 and n2 = 300: {fewer}.\n"
    common.write_results(out, text, rows, presets, seed, sources)


def _compare(bench: Bench, out: Path) -> list[Row]:
    task = bench.preset.task
    rows: list[Row] = []
    scores = {}
    measured = set()
    for method in bench.preset.methods:
        print(f"{task.name}: {method}", file=sys.stderr)
        compute = partial(_measure, bench, method, classifier_of(method) not in measured, out)
        settings = (bench.preset, bench.seed, bench.data.sources)
        path = out / "methods" / f"{task.name} {method}.json"
        scores[method], *own_rows = common.resumable(path, settings, compute)
        rows += own_rows
        measured.add(classifier_of(method))
    shown = dict(list(scores.items())[:_MOST_HISTOGRAMS])
    save_figure(score_figure(shown), out / f"{task.ordinary}_scores.png")
    return rows


def _measure(bench: Bench, method: str, with_classifier: bool, out: Path) -> list[Row]:
    """The scores of each test set, and then the rows."""
    detector = bench.fit(method)
    results = {name: detector.score(images) for name, images in bench.data.tests.items()}
    rows = detection_rows(results, bench.data.labels)
    if with_classifier:
        rows.append(classifier_row(detector, bench.data))
    if method == "default":
        detector.save(out / f"{bench.preset.task.ordinary}.safetensors")
    return [scores_of(results), *rows]
