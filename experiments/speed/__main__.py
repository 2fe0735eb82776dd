"""Time bnnood and its peers in alternating runs. Use an idle Linux machine and the bench extra."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from bnnood import BnnoodError
from bnnood.runtime.backend import multiplies_bfloat16
from experiments.lib import common
from experiments.lib.tables import Row
from experiments.speed import photographs, processes
from experiments.speed.tables import every_row, ratios, table
from experiments.speed.work import OURS, SIDE, WORK, Preset, Task

PRESETS = {"laptop": Preset(rounds=5, scale=1), "accelerator": Preset(rounds=7, scale=16)}
_PEERS = ("torch", "onnxruntime", "scikit-learn", "faiss-cpu")


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    if not all(map(find_spec, ("torch", "onnxruntime", "faiss"))):
        raise BnnoodError('This benchmark needs the bench extra: pip install ".[bench]".')
    # Room on a GPU for every side.
    os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TQDM_DISABLE": "1"}
    rows: list[Row] = []
    for name in (name for name, work in WORK.items() if not work.beside):
        print(WORK[name].unit, file=sys.stderr)
        tuned = {row["side"]: row for row in rows if row["work"] == WORK[name].tuned_as}
        with tempfile.TemporaryDirectory() as folder:
            task = Task(name, preset.scale, seed, Path(folder), data_dir)
            compute = partial(_alternate, task, preset.rounds, tuned)
            rows += common.resumable(out / f"{name}.json", (preset, seed, WORK[name]), compute)
    for shape in processes.TABLES:
        print("whole processes on tables of", shape, file=sys.stderr)
        compute = partial(processes.on_table, shape, preset.rounds, seed)
        rows += common.resumable(out / f"table-{shape[2]}.json", (preset, seed, shape), compute)
    print("second commands on one folder", file=sys.stderr)
    compute = partial(processes.second_commands, data_dir, seed)
    rows += common.resumable(out / "cache.json", seed, compute)
    sources = {
        "photographs": photographs.find(data_dir).source,
        "inputs": "the other inputs are simulated, and only DINOv2 is trained",
        "peers": ", ".join(f"{name} {version(name)}" for name in _PEERS),
    }
    shown = (processes.tables_table, processes.cache_table, table, every_row)
    text = "\n".join(show(rows) for show in shown)
    common.write_results(out, text, rows, preset, seed, sources, ratios=ratios(rows))


def _alternate(task: Task, rounds: int, tuned: dict[str, Row]) -> list[Row]:
    """Each side has its own process, so that none pays for another's threads or memory."""
    own_works = [name for name, work in WORK.items() if task.work in (name, work.beside)]
    with contextlib.ExitStack() as stack:
        workers = []
        rows = []
        for name in own_works:
            workers.append(stack.enter_context(_worker(task._replace(work=name), OURS)))
            rows.append({"work": name, "side": OURS} | _ask(workers[-1], "start"))
        for form, chosen in _tune(task, tuned).items():
            workers.append(stack.enter_context(_worker(task, form)))
            started = _ask(workers[-1], "start", chosen["setting"])
            rows.append({"work": task.work, "side": form} | chosen | started)
        timed = [[_ask(worker, "time") for worker in workers] for _ in range(rounds)]
    return [
        row | {"seconds": [one["seconds"] for one in runs], "memory_mb": runs[-1]["memory_mb"]}
        for row, runs in zip(rows, zip(*timed, strict=True), strict=True)
    ]


def _tune(task: Task, tuned: dict[str, Row]) -> dict[str, Row]:
    """The best setting of each form that runs here. A compiled form takes its plain twin's."""
    chosen: dict[str, Row] = {}
    for form in WORK[task.work].peers:
        if "bfloat16" in form and not multiplies_bfloat16():
            continue
        if tuned:
            flops = tuned[form]["flops"] if WORK[task.work].side == SIDE else None
            chosen[form] = {"setting": tuned[form]["setting"], "flops": flops}
        elif form.startswith("compiled"):
            twin = chosen["bfloat16" if "bfloat16" in form else "eager"]
            chosen[form] = {key: twin[key] for key in ("setting", "flops")}
        else:
            with _worker(task, form) as tuner:  # Its losing settings would inflate the peak memory.
                chosen[form] = _ask(tuner, "tune")
    return chosen


@contextlib.contextmanager
def _worker(task: Task, side: str) -> Iterator[subprocess.Popen]:
    arguments = json.dumps([*task, side], default=str)
    command = [sys.executable, "-m", "experiments.speed.worker", arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield process


def _ask(worker: subprocess.Popen, *request: object) -> Row:
    assert worker.stdout is not None
    print(json.dumps(request), file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        raise BnnoodError("One side of the benchmark stopped. Its message is above.")
    return json.loads(answer)


if __name__ == "__main__":
    common.main("speed", run, PRESETS, __doc__)
