"""Wrong labels among 150 photographs: the audit beside cleanlab."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.data.images.image_files import find_images
from experiments.lib import common, decisions, label_rivals
from experiments.lib.feature_cache import cached_features
from experiments.lib.found_data import find_photographs


class Preset(NamedTuple):
    photographs: int = 150
    flipped: float = 0.1


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows = []
    sources = {}
    for folder in find_photographs(data_dir):
        names = [name for name in find_images(folder) if "/" in name]
        names = sorted(rng.permutation(names)[: preset.photographs].tolist())
        truth = np.unique([name.split("/")[0] for name in names], return_inverse=True)[1]
        labels = label_rivals.flipped(truth, preset.flipped, rng)
        with cached_features(out), decisions.noted_warnings():
            found = bnnood.audit([folder / name for name in names], labels, seed=seed)
            features = found.workings.reading.points
            own = label_rivals.beside_rivals(found, features, labels, truth, seed)
        rows += [{"labels": folder.name} | row for row in own]
        sources[folder.name] = (
            f"{folder.name}: {len(names)} photographs of {truth.max() + 1} classes"
        )
    common.write_results(out, label_rivals.table(rows), rows, preset, seed, sources)


if __name__ == "__main__":
    common.main("small_audits", run, PRESETS, __doc__)
