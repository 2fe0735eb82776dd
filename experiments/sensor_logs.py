"""Faults in sensor logs, saved as SKAB saves them. Each log's first rows are fitted."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas

import bnnood
from bnnood.stats import conformal_p_values
from bnnood.stats.metrics import auroc
from experiments.lib import common, rivals
from experiments.lib.found_data import find_sets
from experiments.lib.tables import Row, grouped, markdown_table

ADVICE = "Download the folder `data` of github.com/waico/SKAB."
LEVEL = 0.05
_TRUTH = ("anomaly", "changepoint")
_MEASURES = {"false_alarms": "false alarms before the fault", "caught": "caught", "auroc": "AUROC"}


class Preset(NamedTuple):
    fitted: int = 400
    healthy_tested: int = 200
    """Of each part of a log without a fault. About as many precede a fault in the others."""


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows = []
    paths = find_sets(data_dir, is_log, ADVICE)
    for path in paths:
        name = f"{path.parent.name}/{path.stem}"
        print(name, file=sys.stderr)
        saved = out / f"{name.replace('/', '-')}.json"
        found = common.resumable(saved, (preset, seed), partial(_compare_parts, preset, path, seed))
        rows += [{"data": name} | row for row in found]
    source = {"logs": f"{len(paths)} of SKAB's logs"}
    common.write_results(out, f"{table(rows)}\n{each_log(rows)}", rows, preset, seed, source)


def table(rows: list[Row]) -> str:
    lines = []
    for group in grouped(rows, ["has_fault", "method"]):
        count = len(grouped(group, ["data", "start"]))
        kind = "logs with a fault" if group[0]["has_fault"] else "parts of a healthy log"
        lines.append({"data": f"{count} {kind}", "method": group[0]["method"]} | _means(group))
    lines.sort(key=lambda line: "caught" not in line)
    columns = {"data": "data", "method": "method"} | _MEASURES
    return markdown_table(lines, columns) + f"\nIn %, at the level {LEVEL:.0%}.\n"


def each_log(rows: list[Row]) -> str:
    own = grouped([row for row in rows if row["method"] == "default"], ["data"])
    lines = [{"data": group[0]["data"]} | _means(group) for group in own]
    return markdown_table(lines, {"data": "default on"} | _MEASURES)


def _means(rows: list[Row]) -> Row:
    return {x: float(np.mean([row[x] for row in rows])) for x in _MEASURES if x in rows[0]}


def _compare_parts(preset: Preset, path: Path, seed: int) -> list[Row]:
    header, *lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    has_fault = "anomaly" in header
    length = len(lines) if has_fault else preset.fitted + preset.healthy_tested
    rows = []
    for start in range(0, len(lines) - length + 1, length):
        with TemporaryDirectory() as folder:
            fitted, new = Path(folder, "fitted.csv"), Path(folder, "new.csv")
            split = start + preset.fitted
            fitted.write_text("".join([header, *lines[start:split]]), encoding="utf-8")
            new.write_text("".join([header, *lines[split : start + length]]), encoding="utf-8")
            found = _compare(fitted, new, seed)
        rows += [{"has_fault": has_fault, "start": start} | row for row in found]
    return rows


def _compare(fitted: Path, new: Path, seed: int) -> list[Row]:
    before, after = (pandas.read_csv(path, sep=";") for path in (fitted, new))
    truth = [name for name in _TRUTH if name in after]
    is_faulty = after.get("anomaly", pandas.Series(0, after.index)).to_numpy() == 1
    is_early = ~np.logical_or.accumulate(is_faulty)

    def row(method: str, scores: np.ndarray, p_values: np.ndarray) -> Row:
        found = {"method": method, "false_alarms": float(np.mean(p_values[is_early] <= LEVEL))}
        if not is_faulty.any():
            return found
        caught = float(np.mean(p_values[is_faulty] <= LEVEL))
        return found | {"caught": caught, "auroc": auroc(scores[is_early], scores[is_faulty])}

    result = bnnood.fit(fitted, columns=dict.fromkeys(truth, "ignore"), seed=seed).score(new)
    rows = [row("default", result.score, result.p_value)]
    earlier, later = (x.drop(columns=["datetime", *truth]).to_numpy() for x in (before, after))
    for method, blocks in {"leaving one out": None, "5 blocks": 5, "2 blocks": 2}.items():
        calibration, scores = rivals.neighbours_in_time(earlier, later, blocks=blocks)
        rows.append(row(f"5-NN, {method}", scores, conformal_p_values(scores, calibration)))
    return rows


def is_log(path: Path) -> bool:
    if path.suffix != ".csv":
        return False
    with path.open("rb") as file:
        return file.readline().startswith(b"datetime;")


if __name__ == "__main__":
    common.main("sensor_logs", run, PRESETS, __doc__)
