"""The benchmark's rows as ratios and as tables."""

import numpy as np

from experiments.lib.tables import Row, markdown_table
from experiments.speed.work import EAGER, INT8, OURS, WORK

_SUMMARY = {
    "work": "work, a second",
    "ours": "bnnood",
    "peer": "fastest peer",
    "form": "which is",
    "ratio": "ratio",
    "share": "% of own matmul rate",
}
_DETAILS = {
    "work": "work, a second",
    "side": "by",
    "rate": "median (range)",
    "error": "error",
    "compile": "compile, s",
    "memory_mb": "peak MB",
    "setting": "best setting",
}


def ratios(rows: list[Row]) -> dict[str, float]:
    """bnnood's median speed over that of its fastest floating-point peer."""
    rows = _of_works(rows)
    found = {
        row["work"]: _median(row) / _median(peer)
        for row in rows
        if row["side"] == OURS and (peer := _fastest_peer(rows, row["work"]))
    }
    seizure_networks = [found.pop(name) for name in list(found) if name.startswith("bundl_")]
    return found | {"bundl_step": min(seizure_networks)}


def table(rows: list[Row]) -> str:
    rows = _of_works(rows)
    own = [row for row in rows if row["side"] == OURS]
    ours, theirs = (_matmul_rate(rows, side) / 1e9 for side in (OURS, EAGER))
    has_bfloat16 = any("bfloat16" in row["side"] for row in rows)
    note = (
        f"\nMedians of {len(own[0]['seconds'])} alternating runs. The float32 matmul rate is "
        f"{ours:,.0f} GFLOP/s in JAX and {theirs:,.0f} in PyTorch. The shares are bnnood's / the "
        "peer's, and both count the arithmetic that eager PyTorch does."
    )
    if not has_bfloat16:
        note += " This hardware has no bfloat16 instructions, so those peers were left out."
    return markdown_table([_summary_line(rows, row) for row in own], _SUMMARY) + f"{note}\n"


def every_row(rows: list[Row]) -> str:
    rows = _of_works(rows)
    first_of_work = [row["side"] == OURS for row in rows]
    lines = [_detail_line(*pair) for pair in zip(rows, first_of_work, strict=True)]
    return markdown_table(lines, _DETAILS) + (
        "\nFor embeddings, the error is the least cosine to float32 on a fully decoded file. "
        "Otherwise it is the largest difference from bnnood without noise, relatively.\n"
    )


def _of_works(rows: list[Row]) -> list[Row]:
    """The others are of whole processes."""
    return [row for row in rows if "work" in row]


def _summary_line(rows: list[Row], ours: Row) -> Row:
    line = {"work": WORK[ours["work"]].unit, "ours": _shown(_median(ours))}
    peer = _fastest_peer(rows, ours["work"])
    if peer is None:
        return line
    line["peer"] = _shown(_median(peer))
    line["form"] = peer["side"]
    line["ratio"] = f"{_median(ours) / _median(peer):.2f}"
    if flops := _flops(rows, peer["work"]):
        our_share = _median(ours) * flops / _matmul_rate(rows, OURS)
        their_share = _median(peer) * flops / _matmul_rate(rows, EAGER)
        line["share"] = f"{100 * our_share:.0f} / {100 * their_share:.0f}"
    return line


def _detail_line(row: Row, names_work: bool) -> Row:
    median, low, high = map(_shown, np.percentile(_rates(row), [50, 0, 100]))
    line = row | {
        "work": WORK[row["work"]].unit if names_work else "",
        "rate": f"{median} ({low} to {high})",
        "setting": ", ".join(f"{name} {value}" for name, value in row.get("setting", {}).items()),
    }
    if "compile_seconds" in row:
        line["compile"] = f"{row['compile_seconds']:.1f}"
    if "cosine" in row:
        are_embeddings = row["work"].startswith(("dinov2", "jpeg"))
        line["error"] = f"{row['cosine']:.5f}" if are_embeddings else f"{row['difference']:.0e}"
    return line


def _fastest_peer(rows: list[Row], work: str) -> Row | None:
    compared = WORK[work].beside or work
    peers = [row for row in rows if row["work"] == compared and row["side"] not in (OURS, INT8)]
    return max(peers, key=_median, default=None)


def _flops(rows: list[Row], work: str) -> float | None:
    return next((row["flops"] for row in rows if (row["work"], row["side"]) == (work, EAGER)), None)


def _matmul_rate(rows: list[Row], side: str) -> float:
    row = next(row for row in rows if (row["work"], row["side"]) == ("matmul", side))
    return _median(row) * (_flops(rows, "matmul") or 0)


def _rates(row: Row) -> np.ndarray:
    return row["count"] / np.array(row["seconds"])


def _median(row: Row) -> float:
    return float(np.median(_rates(row)))


def _shown(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}"
