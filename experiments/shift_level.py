"""Does `Result.shift` keep its level, and see a changed mix? Simulated, so every batch is fresh."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.runtime.progress import progress_bar
from experiments.lib import common, decisions
from experiments.lib.tables import Row, markdown_table

LEVEL = 0.05
_CLASSES = 20
_KEPT_CLASSES = 4
_WIDTH = 48


class Preset(NamedTuple):
    fitted: int = 1000
    trials: int = 200
    sizes: tuple[int, ...] = (20, 100, 1000)
    mix_size: int = 200


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    centres = 0.7 * rng.normal(size=(_CLASSES, _WIDTH))

    def draw(count: int, among: int = _CLASSES) -> tuple[np.ndarray, np.ndarray]:
        labels = rng.permutation(_CLASSES)[rng.integers(0, among, count)]
        return np.maximum(centres[labels] + rng.standard_t(8, (count, _WIDTH)), 0), labels

    rows = []
    for scheme in ("cross-fitted", "split"):
        calibration = draw(preset.fitted)[0] if scheme == "split" else None
        with decisions.noted_warnings():
            detector = bnnood.fit(*draw(preset.fitted), calibration=calibration, seed=seed)
        cases = [(size, _CLASSES) for size in preset.sizes] + [(preset.mix_size, _KEPT_CLASSES)]
        for size, among in cases:
            found = _trials(detector, partial(draw, size, among), preset.trials)
            case = {"seed": seed, "calibration": scheme, "batch": size, "classes": among}
            rows.append(case | found)
    source = (
        f"simulated: {_CLASSES} classes of embeddings of width {_WIDTH}; {preset.fitted:,} to fit, "
        "and for the split as many to calibrate"
    )
    common.write_results(out, table(rows), rows, preset, seed, {"data": source})


def table(rows: list[Row]) -> str:
    columns = {name: name for name in ("seed", "calibration", "batch", "classes", "rejected")}
    return markdown_table(rows, columns | {"as_mix": "named `class mix`"}) + (
        f"\nIn % of {rows[0]['trials']} batches, for one detector each, at the {LEVEL:.0%} level.\n"
    )


def _trials(detector: bnnood.Detector, draw: Callable[[], tuple], trials: int) -> Row:
    shifts = []
    with progress_bar("Testing", trials, "batch") as bar:
        for _ in range(trials):
            shifts.append(detector.score(draw()[0]).shift)
            bar.update()
    return {
        "trials": trials,
        "rejected": float(np.mean([shift.p_value <= LEVEL for shift in shifts])),
        "as_mix": float(np.mean([shift.cause == "class mix" for shift in shifts])),
    }


if __name__ == "__main__":
    common.main("shift_level", run, PRESETS, __doc__)
