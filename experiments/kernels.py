"""What does ARHT's tridiagonal form save? Scoring simulated inputs, with and without it."""

import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap

import bnnood
from bnnood.ood.methods import arht_paper
from bnnood.stats.arht import arht, compare
from bnnood.stats.moments import Moments
from experiments.lib import common
from experiments.lib.tables import Row, markdown_table

SHAPES = {"mlp": (32,), "lenet": (32, 32, 3)}


class Preset(NamedTuple):
    fitted: int = 2000
    scored: int = 2000
    repeats: int = 5


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows = []
    for encoder, shape in SHAPES.items():
        inputs = rng.random((preset.fitted + preset.scored, *shape), np.float32)
        fitted, new = np.split(inputs, [preset.fitted])
        labels = fitted.reshape(len(fitted), -1)[:, 0] > 0.5
        detector = bnnood.fit(fitted, labels, encoder=encoder, method="arht-paper", epochs=1)
        turns = [_with_and_without(detector, new) for _ in range(preset.repeats)]
        on, off = np.median(turns, axis=0).tolist()
        job = f"score {preset.scored:,} inputs by `arht-paper`, under the `{encoder}`"
        rows.append({"job": job, "on": f"{on:.1f} s", "off": f"{off:.1f} s", "saved": 1 - on / off})
    common.write_results(out, table(rows), rows, preset, seed, {"inputs": "simulated"})


def table(rows: list[Row]) -> str:
    return markdown_table(rows, {"job": "job", "on": "with", "off": "without", "saved": "saved, %"})


def _with_and_without(detector: bnnood.Detector, new: np.ndarray) -> tuple[float, float]:
    with patch.object(arht_paper, "tridiagonal_statistic", _by_eigenvalues):
        without = _seconds(detector, new)
    return _seconds(detector, new), without


def _seconds(detector: bnnood.Detector, new: np.ndarray) -> float:
    jax.clear_caches()  # Or the other form would stay compiled in.
    detector.score(new[:512])
    started = time.perf_counter()
    detector.score(new)
    return time.perf_counter() - started


@sequential_vmap  # As in the kernel, or LAPACK deadlocks XLA's thread pool.
def _by_eigenvalues(first: Moments, second: Moments, ridges: jax.Array) -> jax.Array:
    return arht(compare(first, second), ridges, jnp.ones(3)).statistic


if __name__ == "__main__":
    common.main("kernels", run, PRESETS, __doc__)
