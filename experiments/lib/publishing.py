"""Copy finished runs into docs/results/, and rewrite the tables that the pages draw from them.

A page asks for a table with `<!-- MODULE.FUNCTION of RUN ... -->`, closed by `<!-- end -->`. The
function gets the rows of those runs, for every seed. A run is a folder's name, less its seed.
"""

import argparse
import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from bnnood import BnnoodError
from bnnood.cli.messages import plain_errors
from bnnood.runtime.storage import write_text

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/results.md")
_BLOCK = re.compile(r"(<!-- ([\w.]+)\.(\w+) of ([^>]+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(folders: list[Path], root: Path = ROOT) -> None:
    for folder in folders:
        if not re.fullmatch(r"\w+-\w+(-.+)?-\d+", folder.name):
            raise BnnoodError(f"{folder} is not named as a run is, NAME-PRESET-SEED. Rename it.")
        results = json.loads((folder / "results.json").read_bytes(), parse_float=_five_digits)
        write_text(root / "docs" / "results" / f"{folder.name}.json", _a_row_a_line(results))
    for page in PAGES:
        write_text(root / page, refreshed(root, page))


def refreshed(root: Path, page: str) -> str:
    def block(match: re.Match) -> str:
        runs = {name: _seeds_of(root, name) for name in match[4].split()}
        rows = [
            {"study": name.split("-")[0], "seed": run["seed"]} | row
            for name, seeds in runs.items()
            for run in seeds
            for row in run["rows"]
        ]
        text = getattr(import_module(f"experiments.{match[2]}"), match[3])(rows)
        # A run's first table on the results page says where it came from.
        if page != "README.md":
            text += "".join(_origin(name, runs[name]) for name in runs if name not in described)
            described.update(runs)
        return f"{match[1]}{text}{match[5]}"

    described: set[str] = set()
    return _BLOCK.sub(block, (root / page).read_text(encoding="utf-8"))


def _seeds_of(root: Path, name: str) -> list[dict[str, Any]]:
    paths = (root / "docs" / "results").glob("*.json")
    runs = [json.loads(path.read_bytes()) for path in paths if path.stem.rpartition("-")[0] == name]
    if not runs:
        raise BnnoodError(f"A page asks for the run {name}. Make it, and name its folder here.")
    return sorted(runs, key=lambda run: run["seed"])


def _origin(name: str, runs: list[dict[str, Any]]) -> str:
    experiment, preset, *methods = name.split("-", 2)
    command = f"python -m experiments.{experiment}"
    command += "" if preset == "laptop" else f" --preset {preset}"
    command += "".join(f" --methods {names.replace('+', ' ')}" for names in methods)
    first = runs[0]
    seeds = ", ".join(str(run["seed"]) for run in runs)
    return (
        f"\n`{command}`, with `--seed` {seeds}: {first['seconds'] / 60:.1f} minutes and "
        f"{first['peak_memory_gb']} GB{' for the first' if runs[1:] else ''} "
        f"({first['hardware']}; JAX {first['versions']['jax']}). "
        f"Data: {'. '.join(dict.fromkeys(first['data'].values()))}.\n"
    )


def _five_digits(number: str) -> float:
    return float(f"{float(number):.5g}")


def _a_row_a_line(results: dict[str, Any]) -> str:
    rows = ",\n".join(map(json.dumps, results.pop("rows")))
    return f'{json.dumps(results)[:-1]}, "rows": [\n{rows}\n]}}\n'


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.publish", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="such as results/mnist_ood-laptop-0")
    with plain_errors():
        publish(parser.parse_args().folders)
