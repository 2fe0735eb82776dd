"""One side of one comparison. It answers each line of JSON on standard input with another."""

import json
import re
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.runtime import storage
from experiments.lib.tables import Row
from experiments.speed.work import OURS, Case, Task

_KIND = "benchmark case"
_LONG_SECONDS = 2
"""A run this long needs no warming up."""
_SETTLE_SECONDS = 0.3
"""The other side's threads spin for a moment after its run."""


def serve(task: Task, side: str) -> None:
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        with redirect_stdout(sys.stderr):
            if request == "tune":
                answer = _tune(task, side)
            elif request == "start":
                run, answer = _start_ours(task) if side == OURS else _start(task, side, *arguments)
            else:
                time.sleep(_SETTLE_SECONDS)
                answer = {"seconds": _seconds(run), "memory_mb": _peak_memory_mb()}
        print(json.dumps(answer), flush=True)


def _start_ours(task: Task) -> tuple[Callable[[], Any], Row]:
    import jax

    from bnnood.runtime.program import configure_program
    from experiments.speed.ours import prepare

    def note(event: str, duration_secs: float, **_: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            compiling.append(duration_secs)

    compiling: list[float] = []
    jax.config.update("jax_compilation_cache_dir", str(task.folder / f"compiled-{task.work}"))
    configure_program()
    jax.monitoring.register_event_duration_secs_listener(note)
    run, case, count, check = prepare(task)
    storage.save(_case_file(task), _KIND, 1, {}, case | {"count": count})
    run()
    row = {"count": count, "compile_seconds": sum(compiling)}
    return run, row | (_errors(check(), case["expected"]) if check else {})


def _start(task: Task, form: str, setting: Row) -> tuple[Callable[[], Any], Row]:
    from experiments.speed import peers

    case = _load_case(task)
    run, check = peers.prepare(task, case, form, setting)
    run()
    row = {"count": int(case["count"])}
    return run, row | (_errors(check(), case["expected"]) if check else {})


def _tune(task: Task, form: str) -> Row:
    from experiments.speed import peers

    def seconds(setting: Row) -> float:
        run = peers.prepare(task, case, form, setting).run
        first = _seconds(run)
        return first if first > _LONG_SECONDS else min(_seconds(run) for _ in range(2))

    case = _load_case(task)
    tried = [setting | {"seconds": seconds(setting)} for setting in peers.settings(task.work)]
    best = dict(min(tried, key=lambda setting: setting["seconds"]))
    del best["seconds"]
    return {"setting": best, "tried": tried, "flops": peers.flops(task, case, form, best)}


def _errors(found: Any, expected: np.ndarray) -> Row:
    found = np.asarray(found, np.float64).reshape(len(expected), -1)
    expected = expected.astype(np.float64).reshape(found.shape)
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    return {
        "difference": float(np.abs(found - expected).max() / np.abs(expected).max()),
        "cosine": float(np.min(np.sum(found * expected, axis=1) / lengths)),
    }


def _case_file(task: Task) -> Path:
    return task.folder / f"{task.work}.safetensors"


def _load_case(task: Task) -> Case:
    return storage.load(_case_file(task), _KIND, 1).arrays


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _peak_memory_mb() -> int:
    # Unlike getrusage's figure, this does not start from the parent's.
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return round(int(kibibytes) * 1024 / 1e6)


if __name__ == "__main__":
    work, scale, seed, folder, data_dir, side = json.loads(sys.argv[1])
    serve(Task(work, scale, seed, Path(folder), data_dir and Path(data_dir)), side)
