"""New classes, from a few hundred photographs, in any folder that has a subfolder a class."""

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood import BnnoodError
from bnnood.data.images.image_files import find_images
from bnnood.data.inputs import Inputs
from experiments.lib import common, decisions, rivals
from experiments.lib.examples import save_examples
from experiments.lib.feature_cache import cached_features, features_of
from experiments.lib.found_data import find_photographs
from experiments.lib.tables import Row


class Preset(NamedTuple):
    fitted: int = 300
    tested: int = 150
    """The most ordinary photographs to test, and the most of new classes."""
    draws: int = 8
    known_share: float = 0.6
    labelled: bool = True


PRESETS = {"laptop": Preset(), "unlabelled": Preset(labelled=False)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows = []
    sources = {}
    for folder in find_photographs(data_dir):
        is_split = folder.name in ("train", "val")
        name = f"{folder.parent.name} {folder.name}" if is_split else folder.name
        files = [file for file in find_images(folder) if "/" in file]
        classes = np.array([file.split("/")[0] for file in files])
        sources[name] = f"{name}: {len(files):,} photographs of {len(set(classes))} classes"
        for draw in range(preset.draws):
            print(f"{name}: draw {draw + 1} of {preset.draws}", file=sys.stderr)
            chosen = choose_rows(classes, preset, [seed, draw])
            parts = [Inputs(name, [files[row] for row in own], folder=folder) for own in chosen]
            figure = None if draw else out / f"{name}.jpg"
            compute = partial(_compare, preset, parts, classes[chosen[0]], out, figure, seed)
            found = common.resumable(out / f"{name}-{draw}.json", (preset, parts), compute)
            rows += [{"data": name, "draw": draw} | row for row in found]
    common.write_results(out, f"{table(rows)}\n{views(rows)}", rows, preset, seed, sources)


def choose_rows(classes: np.ndarray, preset: Preset, seed: list[int]) -> list[np.ndarray]:
    """The rows to fit on, other rows of the known classes, and rows of the new ones."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(np.unique(classes))
    known = names[: round(preset.known_share * len(names))]
    order = rng.permutation(len(classes))
    is_known = np.isin(classes[order], known)
    fitted, ordinary = np.split(order[is_known], [preset.fitted])
    if not len(ordinary):
        raise BnnoodError(
            f"The classes {', '.join(known)} have only {len(fitted)} photographs, and this study "
            f"needs more than {preset.fitted}. Add some."
        )
    return [fitted, ordinary[: preset.tested], order[~is_known][: preset.tested]]


def table(rows: list[Row]) -> str:
    means = decisions.with_mean(rows)
    return decisions.decision_table([row for row in means if row["data"] != decisions.MEAN])


def views(rows: list[Row]) -> str:
    return decisions.view_table(rows)


def _compare(
    preset: Preset,
    parts: list[Inputs],
    classes: np.ndarray,
    out: Path,
    figure: Path | None,
    seed: int,
) -> list[Row]:
    with cached_features(out):
        labels = classes if preset.labelled else False
        detector = bnnood.fit(parts[0], labels, encoder="dinov2", seed=seed)
    results = [detector.score(inputs) for inputs in parts[1:]]
    if figure is not None:
        save_examples(results, figure)
    fitted, *tested = (features_of(detector, inputs).inputs for inputs in parts)
    known = classes if preset.labelled else np.zeros(len(classes))
    return [
        decisions.default_row(*results),
        decisions.rival_row("nearest neighbour", rivals.nearest_neighbour(fitted, *tested)),
        decisions.rival_row("Mahalanobis", rivals.mahalanobis(fitted, known, *tested)),
    ]


if __name__ == "__main__":
    common.main("new_classes", run, PRESETS, __doc__)
