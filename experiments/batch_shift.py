"""Has a small batch shifted as a whole? The level, power and cost of Detectron and of ARHT."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.ndimage import rotate

from bnnood import arht_test
from bnnood.nn.layers import Dense, Params
from bnnood.nn.sampler import sample_chunks
from bnnood.nn.scaling import apply_scaled
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.detectron import make_detectron
from bnnood.runtime.progress import progress_bar
from bnnood.stats.conformal import conformal_p_values
from bnnood.training.schedule import Schedule
from experiments.lib import common, image_presets
from experiments.lib.bench import Bench
from experiments.lib.image_tasks import MNIST, load_task
from experiments.lib.tables import Row, markdown_table, over_seeds

LEVEL = 0.05
SHIFTS = {"none": "level", "mixed": "power, 20% Fashion-MNIST", "turned": "power, turned by 15°"}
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
    embed = partial(_embed, encoder)
    pools = {
        "kept": data.training["input"][: preset.kept],
        "calibration": data.calibration,
        "none": data.tests["mnist"],
        "turned": rotate(data.tests["mnist"], 15, (1, 2), reshape=False, order=1),
        "outliers": data.tests["fashion_mnist"],
    }
    features = {name: embed(images) for name, images in pools.items()}
    pools = features if preset.head_only else pools
    tests: dict[str, tuple[Statistics, dict[str, np.ndarray]]] = {
        "detectron": (_detectron(encoder, pools["kept"], preset), pools),
        "arht": (partial(_arht, embed(data.validation["input"])), features),
    }
    rows = []
    for size in preset.sizes:
        for name, (statistics, inputs) in tests.items():
            compute = partial(_trials, statistics, inputs, size, preset, seed)
            rows += common.resumable(out / f"{name}-{size}.json", (preset, seed), compute)
    sources = {name: data.sources[name] for name in ("train", "mnist", "fashion_mnist")}
    common.write_results(out, table(rows), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    means = over_seeds(rows, ["batch", "test"])
    for row in means:
        row["cost"] = f"{1000 * row['seconds']:.0f}"
    columns = {"batch": "batch", "test": "test"} | SHIFTS | {"cost": "ms a batch"}
    return markdown_table(means, columns) + (
        f"\nThe share of {rows[0]['trials']} batches that is rejected at the {LEVEL:.0%} level, in "
        "%. A ranked test also pays its cost once for each ordinary batch that calibrates it.\n"
    )


def _embed(encoder: TrainedNetwork, images: np.ndarray) -> np.ndarray:
    chunks = sample_chunks(encoder.model(), jax.random.split(jax.random.key(0), 1), images)
    return np.concatenate([chunk.embedding[:, 0] for chunk in chunks])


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
    return {"ARHT, ranked": -arht_test(reference, batch).p_value}


def _trials(
    statistics: Statistics, pools: dict[str, np.ndarray], size: int, preset: Preset, seed: int
) -> list[Row]:
    """Every test meets the same batches."""
    rng, key = np.random.default_rng([seed, size]), jax.random.key(seed)
    counts = {"calibration": preset.calibration_runs} | dict.fromkeys(SHIFTS, preset.trials)
    found: dict[str, list[dict[str, float]]] = {kind: [] for kind in counts}
    seconds: list[float] = []
    with progress_bar(f"Batches of {size}", sum(counts.values()), "batch") as bar:
        for kind in (kind for kind, count in counts.items() for _ in range(count)):
            batch = rng.choice(pools.get(kind, pools["none"]), size, replace=False)
            if kind == "mixed":
                batch[: size // 5] = rng.choice(pools["outliers"], size // 5, replace=False)
            start = time.monotonic()
            found[kind].append(statistics(jax.random.fold_in(key, len(seconds)), batch))
            seconds.append(time.monotonic() - start)
            bar.update()
    rows, shared = (
        [],
        {"batch": size, "trials": preset.trials, "seconds": float(np.median(seconds))},
    )
    for name in found["none"][0]:
        values = {kind: np.array([run[name] for run in runs]) for kind, runs in found.items()}
        p_values = {name: {k: conformal_p_values(values[k], values["calibration"]) for k in SHIFTS}}
        if name == "ARHT, ranked":
            p_values["ARHT, own p-value"] = {kind: -values[kind] for kind in SHIFTS}
        for test, by_kind in p_values.items():
            rejected = {kind: float(np.mean(p <= LEVEL)) for kind, p in by_kind.items()}
            rows.append({"test": test} | shared | rejected)
    return rows


if __name__ == "__main__":
    common.main("batch_shift", run, PRESETS, __doc__)
