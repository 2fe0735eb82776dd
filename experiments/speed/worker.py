"""One side of one comparison. It answers each line of JSON on standard input with another."""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bnnood.runtime import storage
from experiments.lib.tables import Row

_KIND = "benchmark case"
_LONG_SECONDS = 5
"""A run this long needs no warming up."""
_SETTLE_SECONDS = 0.3
"""The other side's threads spin for a moment after its run."""


def serve(folder: Path, name: str, scale: int, seed: int, side: str) -> None:
    path = folder / "case.safetensors"
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        if request == "tune":
            answer = _tune(name, storage.load(path, _KIND, 1).arrays)
        elif request == "start" and side == "bnnood":
            run, answer = _start_bnnood(name, scale, seed, path)
        elif request == "start":
            run, answer = _start_pytorch(name, storage.load(path, _KIND, 1).arrays, *arguments)
        else:
            time.sleep(_SETTLE_SECONDS)
            answer = {"seconds": _seconds(run), "memory_mb": _peak_memory_mb()}
        print(json.dumps(answer), flush=True)


def _start_bnnood(name: str, scale: int, seed: int, path: Path) -> tuple[Callable[[], Any], Row]:
    import jax

    from bnnood.runtime.program import configure_program
    from experiments.speed.ours import prepare

    def note(event: str, duration_secs: float, **_: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            compiling.append(duration_secs)

    compiling: list[float] = []
    configure_program()
    jax.monitoring.register_event_duration_secs_listener(note)
    run, case, count = prepare(name, scale, seed)
    storage.save(path, _KIND, 1, {}, case | {"count": count})
    run()
    return run, {"count": count, "compile_seconds": sum(compiling)}


def _start_pytorch(name: str, case: Any, setting: Row) -> tuple[Callable[[], Any], Row]:
    from experiments.speed import pytorch

    run = pytorch.prepare(name, case, **setting)[0]
    run()
    return run, {"count": int(case["count"])}


def _tune(name: str, case: Any) -> Row:
    from experiments.speed import pytorch

    def seconds(setting: Row) -> float:
        run = pytorch.prepare(name, case, **setting)[0]
        first = _seconds(run)
        return first if first > _LONG_SECONDS else min(_seconds(run) for _ in range(3))

    tried = [setting | {"seconds": seconds(setting)} for setting in pytorch.settings(name)]
    best = dict(min(tried, key=lambda setting: setting["seconds"]))
    del best["seconds"]
    return {"setting": best, "tried": tried} | pytorch.examine(name, case, best)


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _peak_memory_mb() -> int:
    # Unlike getrusage's figure, this does not start from the parent's.
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return round(int(kibibytes) * 1024 / 1e6)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), sys.argv[5])
