"""What does each special kernel save? Whole commands on simulated images, with and without it."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.lib import common
from experiments.lib.tables import Row, markdown_table

_TRAIN = "fit train.npz --epochs {epochs} --out cnn.safetensors"
_PAPER = "fit train.npz --epochs 1 --encoder lenet --method arht-paper --out paper.safetensors"
_SCORE = "score paper.safetensors new.npz --alpha 0.05"
JOBS = {
    "winograd": ("train the `cnn` on {fitted:,} images for {epochs} epochs", _TRAIN),
    "lenet_draws": ("score {scored:,} images by `arht-paper`", _SCORE),
    "tridiagonal": ("score {scored:,} images by `arht-paper`", _SCORE),
    "traced_code": ("score one image with the `cnn`", "score cnn.safetensors one.npz --alpha 0.05"),
}


class Preset(NamedTuple):
    fitted: int = 4000
    epochs: int = 8
    scored: int = 2000


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    out.mkdir(parents=True, exist_ok=True)
    patterns = rng.integers(0, 128, (10, 1, 1, 3), np.uint8)
    for name, count in (("train", preset.fitted), ("new", preset.scored), ("one", 1)):
        labels = rng.integers(0, 10, count)
        images = patterns[labels] + rng.integers(0, 128, (count, 32, 32, 3), np.uint8)
        np.savez(out / f"{name}.npz", image=images, label=labels)
    _seconds("none", _PAPER, out)
    rows = []
    for kernel, (job, command) in JOBS.items():
        print(kernel, file=sys.stderr)
        line = command.format(**preset._asdict())
        # The first run of each fills the cache of compiled code.
        on, off = (min(_seconds(x, line, out) for _ in range(2)) for x in ("none", kernel))
        row = {"kernel": f"`{kernel}`", "job": job.format(**preset._asdict())}
        rows.append(row | {"on": f"{on:.1f} s", "off": f"{off:.1f} s", "saved": 1 - on / off})
    common.write_results(out, table(rows), rows, preset, seed, {"images": "simulated, 32 px"})


def table(rows: list[Row]) -> str:
    columns = {"kernel": "kernel", "job": "whole command", "on": "with", "off": "without"}
    return markdown_table(rows, columns | {"saved": "saved, %"})


def _seconds(without: str, command: str, folder: Path) -> float:
    line = [sys.executable, "-m", "experiments.lib.without_kernel", without]
    for word in command.split():
        line.append(str(folder / word) if word.endswith((".npz", ".safetensors")) else word)
    line += ["--out", str(folder / "scores.csv")] if command.startswith("score") else []
    started = time.perf_counter()
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    common.main("kernels", run, PRESETS, __doc__)
