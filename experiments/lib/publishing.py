"""Copy finished runs into docs/results/runs/, and rewrite the tables that the pages draw from them.

A page asks for a table with `<!-- MODULE.FUNCTION of RUN ... -->`, closed by `<!-- end -->`. The
function gets the rows of those runs, for every seed. A run is a folder's name, less its seed.
`<!-- runs -->` asks for the command, the hardware and the data of every run on its page.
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
from experiments.lib.tables import Row, markdown_table

ROOT = Path(__file__).parents[2]
RUNS_FOLDER = Path("docs", "results", "runs")
_ORIGIN_COLUMNS = {name: name for name in ("command", "seeds", "cost", "hardware", "data")}
_BLOCK = re.compile(r"(<!-- ([\w.]+)\.(\w+) of ([^>]+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_RUNS = re.compile(r"(<!-- runs -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(folders: list[Path], root: Path = ROOT) -> None:
    for folder in folders:
        if not re.fullmatch(r"\w+-\w+(-.+)?-\d+", folder.name):
            raise BnnoodError(f"{folder} is not named as a run is, NAME-PRESET-SEED. Rename it.")
        results = json.loads((folder / "results.json").read_bytes(), parse_float=_five_digits)
        write_text(root / RUNS_FOLDER / f"{folder.name}.json", _a_row_a_line(results))
    for page in pages_with_tables(root):
        write_text(root / page, refreshed(root, page))


def pages_with_tables(root: Path) -> list[str]:
    pages = [root / "README.md", *sorted((root / "docs").rglob("*.md"))]
    generated = [page for page in pages if _BLOCK.search(page.read_text(encoding="utf-8"))]
    return [page.relative_to(root).as_posix() for page in generated]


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
        shown.update(runs)
        return f"{match[1]}{text}{match[5]}"

    shown: dict[str, list[dict[str, Any]]] = {}
    with_tables = _BLOCK.sub(block, (root / page).read_text(encoding="utf-8"))
    origins = markdown_table([_origin(*run) for run in shown.items()], _ORIGIN_COLUMNS)
    return _RUNS.sub(lambda match: f"{match[1]}{origins}{match[2]}", with_tables)


def _seeds_of(root: Path, name: str) -> list[dict[str, Any]]:
    paths = (root / RUNS_FOLDER).glob("*.json")
    runs = [json.loads(path.read_bytes()) for path in paths if path.stem.rpartition("-")[0] == name]
    if not runs:
        raise BnnoodError(f"A page asks for the run {name}. Make it, and name its folder here.")
    return sorted(runs, key=lambda run: run["seed"])


def _origin(name: str, runs: list[dict[str, Any]]) -> Row:
    command, preset, *methods = name.split("-", 2)
    command += "" if preset == "laptop" else f" --preset {preset}"
    command += "".join(f" --methods {names.replace('+', ' ')}" for names in methods)
    first = runs[0]
    return {
        "command": f"`{command}`",
        "seeds": ", ".join(str(run["seed"]) for run in runs),
        "cost": f"{first['seconds'] / 60:.0f} min, {first['peak_memory_gb']:.1f} GB",
        "hardware": f"{first['hardware']}; JAX {first['versions']['jax']}",
        "data": ". ".join(dict.fromkeys(first["data"].values())),
    }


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
