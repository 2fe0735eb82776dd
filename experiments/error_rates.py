"""Do the flags keep their promise? On MNIST, and on tables that are hard to calibrate on.

Each fit has its own images to train, calibrate and test on, so the fits are independent.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.stats.error_rates import over_fits, realised_rates
from bnnood.stats.flags import Rule
from experiments.lib import common, hard_cases
from experiments.lib.named_data import Dataset, load_named
from experiments.lib.tables import Row, grouped, markdown_table

RULES = (
    # The rate, its procedure, and the batch size.
    ("fdr", "bh", 500),
    ("fdr", "storey", 500),
    ("fdr", "by", 500),
    ("fwer", "holm", 20),
    ("alpha", "each", 500),
)
LEVELS = (0.05, 0.1)
SHARES = {"without_outliers": 0.0, "with_outliers": 0.2}
COLUMNS = {
    "rule": "rule",
    "batch_size": "batch",
    "level": "level",
    "without_outliers": "realised, no outliers",
    "with_outliers": "realised, 20% outliers",
    "power": "power",
    "verdict": "promise",
}


class Preset(NamedTuple):
    fits: int = 20
    fitted: int = 2000
    """Images given to each `fit`, which calibrates on a quarter of them."""
    tested: int = 1000
    encoder: str = "lenet"
    epochs: int = 5
    batches: int = 10
    """For each fit of a simulated table."""


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    digits = load_named("mnist", "train", data_dir)
    clothes = common.load_sample("fashion_mnist", "test", data_dir, preset.tested)
    order = np.random.default_rng(seed).permutation(len(digits.images))
    size = preset.fitted + preset.tested
    rows = []
    for number in range(preset.fits):
        print(f"fit {number + 1} of {preset.fits}", file=sys.stderr)
        own = order[number * size : (number + 1) * size]
        compute = partial(_one_fit, preset, digits, own, clothes.images, number)
        rows += common.resumable(out / f"fit{number}.json", (preset, seed), compute)
        compute = partial(_hard_cases, preset, preset.fits * seed + number)
        rows += common.resumable(out / f"tables{number}.json", (preset, seed), compute)
    sources = {"mnist": digits.source, "fashion_mnist": clothes.source}
    text = f"{table(rows)}\n{hard_cases.table(rows)}"
    common.write_results(out, text, rows, preset, seed, sources)


def summarise(rows: list[Row]) -> list[Row]:
    """For each rule and level, the mean over the fits, and whether it keeps the promise."""
    lines = []
    for fits in grouped([row for row in rows if "rule" in row], ["rule", "level"]):
        line = fits[0] | {"power": float(np.mean([row["power"] for row in fits]))}
        line["verdict"] = "kept"
        for case in SHARES:
            estimate = over_fits([row[case] for row in fits])
            line |= {case: estimate.mean, f"{case}_error": estimate.error}
            if estimate.exceeds(line["level"]):
                line["verdict"] = "BROKEN"
        lines.append(line)
    return lines


def table(rows: list[Row]) -> str:
    fits = len(grouped([row for row in rows if "rule" in row], ["seed", "fit"]))
    return markdown_table(summarise(rows), COLUMNS) + (
        f"\nIn %, with the standard error over {fits} fits. Each uses its own calibration on "
        "fresh images. A promise is broken if a t-test at 99% puts a rate above its level.\n"
    )


def _hard_cases(preset: Preset, seed: int) -> list[Row]:
    return [hard_cases.one_fit(x, preset.fitted, preset.batches, seed) for x in hard_cases.CASES]


def _one_fit(
    preset: Preset, digits: Dataset, own: np.ndarray, clothes: np.ndarray, number: int
) -> list[Row]:
    fitted, tested = np.split(own, [preset.fitted])
    detector = bnnood.fit(
        digits.images[fitted],
        digits.labels[fitted],
        encoder=preset.encoder,
        epochs=preset.epochs,
        seed=number,
    )
    ordinary = detector.score(digits.images[tested]).p_value
    outliers = detector.score(clothes).p_value
    measure = partial(realised_rates, ordinary, outliers, len(detector.calibration_scores))
    rows = []
    for (rate, procedure, batch_size), level in product(RULES, LEVELS):
        batch_size = min(batch_size, len(ordinary))
        rule = Rule(rate, level, procedure)
        row = {"fit": number, "rule": f"{rate}, {procedure}", "batch_size": batch_size}
        for case, share in SHARES.items():
            rates = measure(rule, batch_size=batch_size, outlier_share=share)
            row[case] = getattr(rates, rate)
        rows.append(row | {"level": level, "power": rates.power})
    return rows


if __name__ == "__main__":
    common.main("error_rates", run, PRESETS, __doc__)
