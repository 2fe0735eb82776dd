"""Time bnnood and PyTorch in alternating runs. Use an idle Linux machine, and the `bench` extra."""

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
from experiments.lib import common
from experiments.lib.tables import Row
from experiments.speed.tables import ratios, table
from experiments.speed.work import WORK, Preset

PRESETS = {"laptop": Preset(rounds=7, scale=1), "accelerator": Preset(rounds=7, scale=16)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    if find_spec("torch") is None:
        raise BnnoodError('This benchmark needs the bench extra: pip install ".[bench]".')
    rows = []
    for name in WORK:
        print(WORK[name], file=sys.stderr)
        compute = partial(_alternate, name, preset, seed)
        rows += common.resumable(out / f"{name}.json", (preset, seed), compute)
    sources = {"inputs": f"simulated, with untrained networks; PyTorch {version('torch')}"}
    common.write_results(out, table(rows), rows, preset, seed, sources, ratios=ratios(rows))


def _alternate(name: str, preset: Preset, seed: int) -> list[Row]:
    """Each side has its own process, so that neither pays for the other's threads or memory."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        start = partial(_worker, folder, name, preset.scale, seed)
        workers = {"bnnood": stack.enter_context(start("bnnood"))}
        rows = {"bnnood": _ask(workers["bnnood"], "start")}
        if name != "score_default":
            with start("pytorch") as tuner:  # Its losing settings would inflate the peak memory.
                tuned = _ask(tuner, "tune")
            workers["pytorch"] = stack.enter_context(start("pytorch"))
            rows["pytorch"] = tuned | _ask(workers["pytorch"], "start", tuned["setting"])
        rounds = [
            {side: _ask(workers[side], "time") for side in rows} for _ in range(preset.rounds)
        ]
    return [
        {"work": name, "side": side, "seconds": [timed[side]["seconds"] for timed in rounds]}
        | {"memory_mb": rounds[-1][side]["memory_mb"]}
        | row
        for side, row in rows.items()
    ]


@contextlib.contextmanager
def _worker(folder: str, *arguments: object) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "experiments.speed.worker", folder, *map(str, arguments)]
    # No compiled code from an earlier run, and room on a GPU for both sides.
    fresh = {"XDG_CACHE_HOME": folder, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment, pipe = os.environ | fresh | {"TQDM_DISABLE": "1"}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        yield process


def _ask(worker: subprocess.Popen, *request: object) -> Row:
    assert worker.stdout is not None
    print(json.dumps(request), file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        raise BnnoodError("One side of the benchmark stopped. Its message is above.")
    return json.loads(answer)


if __name__ == "__main__":
    common.main("speed", run, PRESETS, __doc__)
