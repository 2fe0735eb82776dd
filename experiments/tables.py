"""Anomalies in tables, saved as ADBench saves them: `X`, and `y` with 1 for an anomaly."""

import sys
import zipfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from bnnood.data.npz import read_npz
from experiments.lib import common, decisions, rivals
from experiments.lib.found_data import find_sets
from experiments.lib.tables import Row, grouped, markdown_table

ADVICE = "Download the .npz files in adbench/datasets/Classical of github.com/Minqi824/ADBench."
NEIGHBOURS = "standardised 5-NN"
FOREST = "isolation forest"
TAUGHT = "default, with `outliers=`"
RATIO = "ratio of distances"
_MOVED_ROWS = 5
_MOVED_BY = 30


class Preset(NamedTuple):
    fitted: int = 4000
    """At most. It takes half of the ordinary rows."""
    tested: int = 20_000
    """The most ordinary rows to test, and the most anomalies."""
    dirt: float = 0.0
    """The share of the fitted rows that is replaced by anomalies, up to half of those."""
    known: int = 0
    """How many anomalies are given as outliers and are then not tested, up to half of them."""


PRESETS = {
    "laptop": Preset(),
    "dirty": Preset(dirt=0.02),
    "small": Preset(300, 4000),
    "known": Preset(known=10),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows = []
    paths = find_sets(data_dir, _is_table, ADVICE)
    for path in paths:
        name = path.stem.lstrip("0123456789").removeprefix("_") or path.stem
        print(name, file=sys.stderr)
        compute = partial(_compare, preset, path, seed)
        found = common.resumable(out / f"{path.stem}.json", (preset, seed), compute)
        rows += [{"data": name} | row for row in found]
    tables = (table, each_table) + (() if preset.known else (views, decisions.without_a_level))
    text = "\n".join(of(rows) for of in tables)
    common.write_results(out, text, rows, preset, seed, {"tables": f"{len(paths)} tables"})


def table(rows: list[Row]) -> str:
    means = decisions.with_mean(rows)
    return decisions.decision_table([row for row in means if row["data"] == decisions.MEAN])


def each_table(rows: list[Row]) -> str:
    methods = list(dict.fromkeys(row["method"] for row in rows))
    foremost = methods[0]
    lines = []
    for group in grouped(rows, ["data"]):
        line = {"data": group[0]["data"]}
        for seeds in grouped(group, ["method"]):
            line[seeds[0]["method"]] = float(np.mean([row["auroc"] for row in seeds]))
        own = [row["false_5"] for row in group if row["method"] == foremost]
        lines.append(line | {"false_5": float(np.mean(own))})
    columns = {"data": "AUROC on"} | {method: method for method in methods}
    lines.sort(key=lambda line: str(line["data"]).lower())
    return markdown_table(lines, columns | {"false_5": "default's false alarms at 5%"})


def views(rows: list[Row]) -> str:
    return decisions.view_table(rows, by="read as")


def _compare(preset: Preset, path: Path, seed: int) -> list[Row]:
    arrays = read_npz(path)  # It puts their names in lower case.
    order = np.random.default_rng(seed).permutation(len(arrays["y"]))
    values = arrays["x"][order]
    is_anomaly = arrays["y"][order] == 1
    count = min(np.sum(~is_anomaly) // 2, preset.fitted)
    fitted, ordinary = np.split(values[~is_anomaly], [count])
    planted = min(round(preset.dirt * count), is_anomaly.sum() // 2)
    dirt, anomalies = np.split(values[is_anomaly], [planted])
    fitted[np.random.default_rng(seed).choice(count, planted, replace=False)] = dirt
    known, anomalies = np.split(anomalies, [min(preset.known, len(anomalies) // 2)])
    tested = ordinary[: preset.tested], anomalies[: preset.tested]
    if preset.known:
        return _with_known(fitted, known, tested, seed)
    with decisions.noted_warnings() as cautions:
        detector = bnnood.fit(fitted, seed=seed)
    own = decisions.default_row(*map(detector.score, tested))
    own |= _moved_rows(detector, ordinary[: decisions.BATCH], fitted.std(axis=0))
    own["read as"] = detector.source.feature_kind
    own["cautions"] = [" ".join(str(caution.message).split()[:8]) for caution in cautions]
    return [
        own,
        decisions.rival_row(NEIGHBOURS, rivals.standardised_neighbours(fitted, *tested)),
        decisions.rival_row(FOREST, rivals.isolation_forest(fitted, *tested, seed=seed)),
    ]


def _with_known(
    fitted: np.ndarray, known: np.ndarray, tested: tuple[np.ndarray, ...], seed: int
) -> list[Row]:
    with decisions.noted_warnings():
        taught, plain = (bnnood.fit(fitted, outliers=x, seed=seed) for x in (known, None))
    return [
        decisions.default_row(*map(taught.score, tested)) | {"method": TAUGHT},
        decisions.default_row(*map(plain.score, tested)),
        decisions.rival_row(RATIO, rivals.ratio_of_distances(fitted, known, *tested)),
    ]


def _moved_rows(detector: bnnood.Detector, batch: np.ndarray, spread: np.ndarray) -> Row:
    """With no level, the share that is flagged of a few rows that are moved far, among the rest."""
    columns = np.random.default_rng(0).choice(np.flatnonzero(spread), _MOVED_ROWS)
    moves = {"moved": spread, "moved_in_one": np.diag(spread)[columns]}
    row = {}
    for name, move in moves.items():
        moved = np.concatenate([batch[:_MOVED_ROWS] + _MOVED_BY * move, batch[_MOVED_ROWS:]])
        row[name] = float(detector.score(moved).flag()[:_MOVED_ROWS].mean())
    return row


def _is_table(path: Path) -> bool:
    if path.suffix != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"X.npy", "y.npy"} <= set(archive.namelist())


if __name__ == "__main__":
    common.main("tables", run, PRESETS, __doc__)
