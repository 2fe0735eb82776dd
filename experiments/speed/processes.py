"""Whole processes, from their start to their exit: on tables, and a second time on photographs."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bnnood.features.cache import SIZE_VARIABLE
from experiments.lib import peak_memory
from experiments.lib.tables import Row, markdown_table
from experiments.speed import photographs, table_job
from experiments.speed.work import OURS

TABLES = ((1000, 1000, 12), (5000, 500_000, 24), (5000, 50_000, 512))
"""The rows that are fitted, those that are scored, and the columns."""
_CLUSTERS = 10
_PHOTOGRAPHS = 800
_COMMANDS = {
    "fit": "fit ordinary --out guard --overwrite",
    "evaluate": "evaluate guard held-out odd",
    "audit": "audit ordinary --overwrite",
}


def on_table(shape: tuple[int, int, int], rounds: int, seed: int) -> list[Row]:
    """No side finds compiled code on disk."""
    fitted, scored, width = shape
    rng = np.random.default_rng(seed)
    centres = 2 * rng.standard_normal((_CLUSTERS, width), np.float32)
    mixing = rng.standard_normal((width, width), np.float32) / width**0.5
    with tempfile.TemporaryDirectory() as name:
        for file, count in ((table_job.FITTED, fitted), (table_job.NEW, scored)):
            noise = rng.standard_normal((count, width), np.float32) @ mixing
            np.save(Path(name, file), centres[rng.integers(0, _CLUSTERS, count)] + noise)
        turns = [
            {side: _run([table_job.__file__, side, name], name) for side in table_job.SIDES}
            for _ in range(rounds)
        ]
    return [
        {
            "table": f"fit {fitted:,} x {width} and score {scored:,}",
            "side": side,
            "seconds": [turn[side]["seconds"] for turn in turns],
            "memory_mb": turns[-1][side]["memory_mb"],
            "flagged": float(turns[-1][side]["printed"]),
        }
        for side in table_job.SIDES
    ]


def second_commands(data_dir: Path | None, seed: int) -> list[Row]:
    """Each command with nothing cached but compiled code, and then with the files' features."""
    files = photographs.find(data_dir).files
    images = photographs.choose(data_dir, min(len(files), _PHOTOGRAPHS) or _PHOTOGRAPHS, seed)
    half = len(images) // 2
    with tempfile.TemporaryDirectory() as name:
        photographs.save(images[:half], Path(name, "ordinary"))
        photographs.save(images[half : half + half // 2], Path(name, "held-out"))
        photographs.save(images[half + half // 2 :], Path(name, "odd"))

        def seconds(command: str, megabytes: str) -> float:
            settings = {"XDG_CACHE_HOME": name, SIZE_VARIABLE: megabytes}
            settings["HF_HOME"] = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
            return _run(["-m", "bnnood", *_COMMANDS[command].split()], name, **settings)["seconds"]

        for command in _COMMANDS:  # This compiles, and fills the cache.
            seconds(command, "")
        return [
            {"command": x, "files": half, "without": seconds(x, "0"), "with": seconds(x, "")}
            for x in _COMMANDS
        ]


def tables_table(rows: list[Row]) -> str:
    timed = [row for row in rows if "table" in row]
    ours = {row["table"]: np.median(row["seconds"]) for row in timed if row["side"] == OURS}
    lines = []
    for row in timed:
        median, low, high = np.percentile(row["seconds"], [50, 0, 100])
        shown = {
            "table": row["table"] if row["side"] == OURS else "",
            "seconds": f"{median:.2f} ({low:.2f} to {high:.2f})",
            "ratio": "" if row["side"] == OURS else f"{median / ours[row['table']]:.2f}",
        }
        lines.append(row | shown)
    columns = {
        "table": "whole process",
        "side": "by",
        "seconds": "seconds, median (range)",
        "ratio": "bnnood's speed, to this",
        "memory_mb": "peak MB",
        "flagged": "false alarms at 5%",
    }
    return markdown_table(lines, columns)


def cache_table(rows: list[Row]) -> str:
    lines = [
        {
            "command": f"`{row['command']}`, {row['files']} JPEG files",
            "without": f"{row['without']:.1f}",
            "with": f"{row['with']:.1f}",
            "ratio": f"{row['without'] / row['with']:.1f}",
        }
        for row in rows
        if "command" in row
    ]
    columns = {"command": "command", "without": "seconds, encoding", "with": "from the cache"}
    return markdown_table(lines, columns | {"ratio": "ratio"})


def _run(arguments: Sequence[str], folder: str, **settings: str) -> Row:
    # A child inherits its parent's peak memory, so a small process in between reports it.
    launcher = [sys.executable, "-P", peak_memory.__file__, "-P"]
    start = time.perf_counter()
    printed = subprocess.check_output(
        [*launcher, *arguments], cwd=folder, env=os.environ | settings, text=True
    )
    seconds = time.perf_counter() - start
    *_, answer, memory = printed.split()
    return {"seconds": seconds, "printed": answer, "memory_mb": round(int(memory) / 1e6)}
