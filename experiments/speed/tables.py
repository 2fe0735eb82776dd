"""The benchmark's rows as ratios and as a table."""

import numpy as np

from experiments.lib.tables import Row, grouped, markdown_table
from experiments.speed.work import WORK

_COLUMNS = {
    "work": "work, a second",
    "bnnood": "bnnood",
    "pytorch": "PyTorch",
    "ratio": "ratio",
    "compile": "compile, s",
    "memory": "peak MB",
    "share": "% of matmul rate",
    "setting": "PyTorch's best setting",
}


def ratios(rows: list[Row]) -> dict[str, float]:
    """bnnood's median speed over PyTorch's."""
    speed = {(row["work"], row["side"]): float(np.median(_rates(row))) for row in rows}
    compared = [name for name, side in speed if side == "pytorch" and name != "matmul"]
    found = {name: speed[name, "bnnood"] / speed[name, "pytorch"] for name in compared}
    lower = min(found.pop(name) for name in compared if name.startswith("bundl_"))
    return found | {"bundl_step": lower}


def table(rows: list[Row]) -> str:
    works = {sides[0]["work"]: sides for sides in grouped(rows, ["work"])}
    matmul = works.pop("matmul")
    peak = max(np.median(_rates(side)) for side in matmul) * matmul[1]["flops"]
    default, paper = works.pop("score_default")[0], works["score_paper"][0]
    gain = np.median(_rates(default)) / np.median(_rates(paper))
    plain = min(x["seconds"] for x in works["score_paper"][1]["tried"] if x["draws"] == 1)
    difference = max(theirs["difference"] for _, theirs in works.values())
    return markdown_table(
        [_line(ours, theirs, peak) for ours, theirs in works.values()], _COLUMNS
    ) + (
        f"\nMedians of {len(paper['seconds'])} alternating runs, with their range. Pairs are "
        f"bnnood / PyTorch, and memory is the host's. The matmul rate is {peak / 1e9:,.0f} GFLOP/s "
        f"in float32. Without noise, the two sides' outputs differ by at most {difference:.0e} of "
        f"their size. On the same LeNet, `default` scores {_spread(_rates(default))} images a "
        f"second: {gain:.0f} times as many as `arht-paper`. Against PyTorch's fastest trial with "
        f"one draw at a time, `arht-paper`'s ratio is {plain / np.median(paper['seconds']):.1f}.\n"
    )


def _line(ours: Row, theirs: Row, peak: float) -> Row:
    shares = [100 * np.median(_rates(side)) * theirs["flops"] / peak for side in (ours, theirs)]
    return {
        "work": WORK[ours["work"]],
        "bnnood": _spread(_rates(ours)),
        "pytorch": _spread(_rates(theirs)),
        "ratio": f"{np.median(_rates(ours)) / np.median(_rates(theirs)):.2f}",
        "compile": f"{ours['compile_seconds']:.1f}",
        "memory": f"{ours['memory_mb']} / {theirs['memory_mb']}",
        "share": "{:.0f} / {:.0f}".format(*shares),
        "setting": ", ".join(f"{name} {value}" for name, value in theirs["setting"].items()),
    }


def _rates(row: Row) -> np.ndarray:
    return row["count"] / np.array(row["seconds"])


def _spread(rates: np.ndarray) -> str:
    digits = 0 if np.median(rates) >= 100 else 1
    median, low, high = (f"{x:,.{digits}f}" for x in np.percentile(rates, [50, 0, 100]))
    return f"{median} ({low} to {high})"
