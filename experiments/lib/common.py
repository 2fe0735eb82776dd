"""What the experiments share: arguments, data, and the results with their provenance."""

import argparse
import json
import os
import platform
import re
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from bnnood.cli.messages import plain_errors
from bnnood.features.cache import SIZE_VARIABLE
from bnnood.ood.methods import METHODS
from bnnood.runtime.backend import processor_listing, usable_cores
from bnnood.runtime.program import configure_program
from bnnood.runtime.storage import write_text
from experiments.lib.named_data import Dataset, load_named
from experiments.lib.peak_memory import peak_bytes
from experiments.lib.tables import Row

_STARTED = time.monotonic()


def main(
    name: str,
    run: Callable[..., None],
    presets: dict[str, Any],
    summary: str | None,
    with_methods: Callable[[Any, tuple[str, ...]], Any] | None = None,
) -> None:
    """Parse the command line and call `run(preset, data_dir, out, seed)`."""
    parser = argparse.ArgumentParser(f"python -m experiments.{name}", description=summary)
    parser.add_argument("--preset", choices=presets, default=next(iter(presets)))
    parser.add_argument("--data-dir", type=Path, help="default: $BNNOOD_DATA_DIR")
    parser.add_argument("--out", type=Path, help=f"default: results/{name}-PRESET-SEED")
    parser.add_argument("--seed", type=int, default=0)
    if with_methods:
        choices = ["all", *METHODS]
        parser.add_argument(
            "--methods", nargs="+", choices=choices, metavar="NAME", help=", ".join(choices)
        )
    given = parser.parse_args()
    if not 0 <= given.seed < 2**31:
        parser.error("--seed must be between 0 and 2147483647")
    preset, label = presets[given.preset], f"{name}-{given.preset}"
    if with_methods and given.methods:
        names = ["all"] if "all" in given.methods else list(dict.fromkeys(given.methods))
        preset = with_methods(preset, tuple(METHODS if names == ["all"] else names))
        label += f"-{'+'.join(names)}"
    out = given.out or Path("results", f"{label}-{given.seed}")
    configure_program()
    os.environ[SIZE_VARIABLE] = "0"  # No study is timed on features that another left behind.
    with plain_errors():
        run(preset, given.data_dir, out, given.seed)


def load_sample(name: str, split: str, data_dir: Path | None, most: int | None) -> Dataset:
    return subsample(load_named(name, split, data_dir), most)


def subsample(data: Dataset, most: int | None) -> Dataset:
    """At most `most` images, the same ones whatever the experiment's seed."""
    if most is None or most >= len(data.images):
        return data
    return select(data, np.random.RandomState(0).permutation(len(data.images))[:most], "{:,} used")


def select(data: Dataset, rows: np.ndarray, note: str) -> Dataset:
    """`note` joins the source line, with the number of rows in its braces."""
    columns = {name: column[rows] for name, column in data.columns.items()}
    images, labels = data.images[rows], data.labels[rows]
    return Dataset(images, labels, f"{data.source}; {note.format(len(images))}", columns)


def resumable(path: Path, settings: Any, compute: Callable[[], list[Row]]) -> list[Row]:
    """The rows that `compute` gives, kept at `path` so that a stopped study does not repeat it."""
    if path.exists() and (saved := json.loads(path.read_bytes()))["settings"] == repr(settings):
        return saved["rows"]
    rows = compute()
    write_text(path, json.dumps({"settings": repr(settings), "rows": rows}))
    return rows


def write_results(
    out: Path,
    text: str,
    rows: list[Row],
    settings: Any,
    seed: int,
    data: dict[str, str],
    **more: Any,
) -> None:
    """Write and print `table.md`, and write `results.json`."""
    cost = {
        "seconds": round(time.monotonic() - _STARTED),
        "peak_memory_gb": round(peak_bytes() / 1e9, 2),
        "hardware": _hardware(),
    }
    versions = {name: version(name) for name in ("jax", "flax", "optax", "numpy")}
    results = {
        "settings": _as_json(settings),
        "seed": seed,
        "versions": versions | {"python": platform.python_version()},
        "data": data,
        **cost,
        **more,
        "rows": rows,
    }
    write_text(out / "results.json", json.dumps(results, indent=2, default=list) + "\n")
    text += "\nData:\n" + "".join(f"- {source}\n" for source in data.values())
    write_text(out / "table.md", text)
    print(text)
    print("{seconds} s and {peak_memory_gb} GB on {hardware}.".format(**cost), f"Saved in {out}.")


def _hardware() -> str:
    text = processor_listing()
    (name,) = re.findall(r"model name\s*: (.+)", text)[:1] or [platform.machine()]
    vectors = "AVX-512" if "avx512f" in text else "no AVX-512"
    return f"{jax.devices()[0].device_kind}, {name}, {vectors}, cores: {usable_cores()}"


def _as_json(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: _as_json(field) for name, field in value._asdict().items()}
    return list(map(_as_json, value)) if isinstance(value, tuple) else value
