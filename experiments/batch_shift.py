"""Has a small batch shifted as a whole? `Result.shift` beside MMD, Detectron and plain ARHT."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.ndimage import rotate

import bnnood
from bnnood import Output, arht_test
from bnnood.nn.layers import Dense, Params
from bnnood.nn.sampler import sample_chunks
from bnnood.nn.trained import TrainedNetwork, apply_scaled
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows, row_count
from bnnood.stats.conformal import conformal_p_values
from bnnood.training.schedule import Schedule
from experiments.lib import common, image_presets
from experiments.lib.bench import Bench
from experiments.lib.detectron import make_detectron
from experiments.lib.image_tasks import MNIST, Data, load_task
from experiments.lib.mmd import MmdTest
from experiments.lib.tables import Row, markdown_table, over_seeds

LEVEL = 0.05
SHIFTS = {
    "none": "level",
    "mixed": "20% Fashion-MNIST",
    "turned": "turned by 15°",
    "noisy": "pixel noise",
    "classes": "5 of 10 classes",
}
OWN_P_VALUES = ("Result.shift", "MMD", "ARHT, own p-value")
"""These tests give minus their p-value. The others are ranked among ordinary batches."""
_RANKED = ("detectron", "arht")
_GUARD_INPUTS = 10_000
_NOISE = 25
"""Its standard deviation, in grey levels."""
Statistics = Callable[[jax.Array, np.ndarray], dict[str, float]]


class Preset(NamedTuple):
    classifier: image_presets.Preset
    head_only: bool
    kept: int
    """Training inputs on which Detectron's copies keep their predictions."""
    schedule: Schedule
    trials: int
    calibration_runs: int = 100
    sizes: tuple[int, ...] = (10, 20, 50)


PRESETS = {
    "laptop": Preset(
        image_presets.LAPTOP[MNIST]._replace(test_images=None),
        head_only=True,
        kept=1998,
        schedule=Schedule(5, 512, 256, learning_rate=1e-2, one_cycle=False, weight_decay=0.0),
        trials=100,
    ),
    "paper": Preset(
        image_presets.paper(MNIST),
        head_only=False,
        kept=60_000,
        schedule=Schedule(5, 512, 32, learning_rate=1e-3, one_cycle=False, weight_decay=0.0),
        trials=100,
    ),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    data = load_task(preset.classifier.task, data_dir, preset.classifier.test_images, seed)
    encoder = Bench(preset.classifier, data, out, seed).plain_network()
    pools = {
        "kept": data.training["input"][: preset.kept],
        "calibration": data.calibration,
        "none": data.tests["mnist"],
        "turned": rotate(data.tests["mnist"], 15, (1, 2), reshape=False, order=1),
        "noisy": _with_noise(data.tests["mnist"], seed),
        "classes": data.tests["mnist"][data.labels % 2 == 0],
        "outliers": data.tests["fashion_mnist"],
    }
    outputs = {name: _outputs(encoder, images) for name, images in pools.items()}
    features = {name: output.embedding for name, output in outputs.items()}
    guard = _guard(encoder, data, outputs["calibration"], seed)
    detectron_inputs = features if preset.head_only else pools
    tests: dict[str, tuple[Statistics, dict[str, Any]]] = {
        "shift": (partial(_shift, guard), outputs),
        "mmd": (partial(_mmd, MmdTest(features["calibration"])), features),
        "detectron": (_detectron(encoder, detectron_inputs["kept"], preset), detectron_inputs),
        "arht": (partial(_arht, _outputs(encoder, data.validation["input"]).embedding), features),
    }
    rows = []
    for size in preset.sizes:
        for name, (statistics, inputs) in tests.items():
            compute = partial(_trials, statistics, inputs, size, preset, seed, name in _RANKED)
            rows += common.resumable(out / f"{name}-{size}.json", (preset, seed), compute)
    sources = {name: data.sources[name] for name in ("train", "mnist", "fashion_mnist")}
    common.write_results(out, table(rows), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    means = over_seeds(rows, ["batch", "test"])
    for row in means:
        row["cost"] = f"{1000 * row['seconds']:.0f}"
        row["power"] = float(np.mean([row[kind] for kind in SHIFTS if kind != "none"]))
    columns = {"batch": "batch", "test": "test"} | SHIFTS
    columns |= {"power": "mean power", "cost": "ms a batch"}
    return markdown_table(means, columns) + (
        f"\nThe share of {rows[0]['trials']} batches that is rejected at the {LEVEL:.0%} level, in "
        "%. A ranked test also pays its cost once for each ordinary batch that calibrates it.\n"
    )


def _outputs(encoder: TrainedNetwork, images: np.ndarray) -> Output:
    chunks = sample_chunks(encoder.model(), jax.random.split(jax.random.key(0), 1), images)
    return jax.tree.map(lambda leaf: leaf[:, 0], join_rows(chunks))


def _with_noise(images: np.ndarray, seed: int) -> np.ndarray:
    noise = _NOISE * np.random.default_rng(seed).standard_normal(images.shape, np.float32)
    return (images + noise).clip(0, 255).astype(np.uint8)


def _guard(encoder: TrainedNetwork, data: Data, calibration: Output, seed: int) -> bnnood.Detector:
    fitted = _outputs(encoder, data.training["input"][:_GUARD_INPUTS])
    labels = data.training["target"][:_GUARD_INPUTS]
    return bnnood.fit(fitted, labels, calibration=calibration, seed=seed)


def _shift(guard: bnnood.Detector, key: jax.Array, batch: Output) -> dict[str, float]:
    return {"Result.shift": -guard.score(batch).shift.p_value}


def _mmd(test: MmdTest, key: jax.Array, batch: np.ndarray) -> dict[str, float]:
    return {"MMD": -test.p_value(batch)}


def _detectron(encoder: TrainedNetwork, kept: np.ndarray, preset: Preset) -> Statistics:
    def head(weights: Params, features: jax.Array) -> Any:
        return Dense(encoder.network.outputs).apply({"params": weights}, features)

    def whole(weights: Params, images: jax.Array) -> Any:
        return apply_scaled(
            encoder.scaling, weights, jax.random.key(0), images, network=encoder.network
        ).logits

    apply, params = (head, encoder.params["head"]) if preset.head_only else (whole, encoder.params)
    test = make_detectron(apply, params, kept, preset.schedule)
    return lambda key, batch: {
        f"Detectron, {name}": value for name, value in test(key, batch)._asdict().items()
    }


def _arht(reference: np.ndarray, key: jax.Array, batch: np.ndarray) -> dict[str, float]:
    return dict.fromkeys(
        ("ARHT, ranked", "ARHT, own p-value"), -arht_test(reference, batch).p_value
    )


def _trials(
    statistics: Statistics,
    pools: dict[str, Any],
    size: int,
    preset: Preset,
    seed: int,
    is_ranked: bool,
) -> list[Row]:
    counts = dict.fromkeys(SHIFTS, preset.trials)
    counts |= {"calibration": preset.calibration_runs} if is_ranked else {}
    found: dict[str, list[dict[str, float]]] = {kind: [] for kind in counts}
    seconds: list[float] = []
    rng = np.random.default_rng([seed, size])  # Every test meets the same batches.
    with progress_bar(f"Batches of {size}", sum(counts.values()), "batch") as bar:
        for kind in (kind for kind, count in counts.items() for _ in range(count)):
            batch = _batch(rng, pools, kind, size)
            key = jax.random.fold_in(jax.random.key(seed), len(seconds))
            start = time.monotonic()
            found[kind].append(statistics(key, batch))
            seconds.append(time.monotonic() - start)
            bar.update()
    rows = []
    shared = {"batch": size, "trials": preset.trials, "seconds": float(np.median(seconds))}
    for test in found["none"][0]:
        values = {kind: np.array([run[test] for run in runs]) for kind, runs in found.items()}
        if test in OWN_P_VALUES:
            p_values = {kind: -values[kind] for kind in SHIFTS}
        else:
            p_values = {k: conformal_p_values(values[k], values["calibration"]) for k in SHIFTS}
        rejected = {kind: float(np.mean(p <= LEVEL)) for kind, p in p_values.items()}
        rows.append({"test": test} | shared | rejected)
    return rows


def _batch(rng: np.random.Generator, pools: dict[str, Any], kind: str, size: int) -> Any:
    def draw(name: str, count: int) -> Any:
        rows = rng.choice(row_count(pools[name]), count, replace=False)
        return jax.tree.map(lambda leaf: leaf[rows], pools[name])

    if kind != "mixed":
        return draw(kind, size)
    return join_rows([draw("outliers", size // 5), draw("none", size - size // 5)])


if __name__ == "__main__":
    common.main("batch_shift", run, PRESETS, __doc__)
