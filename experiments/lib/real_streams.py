"""A monitor and its rivals on gas sensors that drift, and on a pump's logs, for `monitoring`."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn.datasets import load_svmlight_file

import bnnood
from bnnood.monitoring.report import trend_figure
from bnnood.report.figures import save_figure
from experiments.lib.streams import LEVEL, NIGHT, rivals
from experiments.lib.tables import Row

GAS_ADVICE = "Download the Gas Sensor Array Drift Dataset of the UCI repository."
FITTED_SHARE = 0.7
PLANTED = 3
LOG_FITTED = 400
LOG_BATCH = 20
HEALTHY_TESTED = 200


def is_gas_folder(path: Path) -> bool:
    return (path / "batch1.dat").is_file() and (path / "batch2.dat").is_file()


def gas(folder: Path, seed: int, is_shuffled: bool, figure: Path | None = None) -> list[Row]:
    """One fit on batches 1 and 2. Each later batch follows the held-out rows, on its own."""
    rng = np.random.default_rng(seed)
    batches = _read_gas(folder)
    rows, labels = (np.concatenate(x) for x in zip(batches.pop(1), batches.pop(2), strict=True))
    fitted, held_out = np.split(rng.permutation(len(rows)), [int(FITTED_SHARE * len(rows))])
    fitted = fitted if is_shuffled else np.sort(fitted)
    detector = bnnood.fit(rows[fitted], labels[fitted], seed=seed)
    quiet = _in_batches(rows[held_out], NIGHT)
    monitor = bnnood.Monitor(detector, LEVEL)

    planted = rng.choice(rows.shape[1], PLANTED, replace=False)
    changed = rows[held_out]
    changed[:, planted] += rows[:, planted].std(axis=0)
    first = detector.score(changed).shift.to_frame().index[:PLANTED]
    are_first = set(first) == {f"column {column}" for column in planted}
    found = [
        {"batch": "1 and 2, held out", "planted_first": are_first}
        | _as_a_whole(detector, rows[held_out])
        | first_alarms(monitor, quiet)
    ]
    for number, (later, _) in batches.items():
        nights = _in_batches(rng.permutation(later), NIGHT)
        found.append(
            {"batch": str(number), "at_once": copy.deepcopy(monitor).update(later).alarm}
            | _as_a_whole(detector, later)
            | first_alarms(copy.deepcopy(monitor), nights, quiet)
        )
    if figure is not None:
        monitor = bnnood.Monitor(detector, LEVEL)
        for part, night in enumerate(quiet, 1):
            monitor.update(night, f"held out, part {part}")
        for number, (later, _) in batches.items():
            for part, night in enumerate(_in_batches(rng.permutation(later), NIGHT)[:5], 1):
                monitor.update(night, f"batch {number}, part {part}")
        save_figure(trend_figure(monitor.trend()), figure)
    return [{"part": "gas", "is_shuffled": is_shuffled} | row for row in found]


def pump_log(path: Path, seed: int) -> list[Row]:
    """The first rows are fitted. A log without a fault is cut into parts, as in `sensor_logs`."""
    log = pandas.read_csv(path, sep=";")
    has_fault = "anomaly" in log
    length = len(log) if has_fault else LOG_FITTED + HEALTHY_TESTED
    rows = []
    for start in range(0, len(log) - length + 1, length):
        part = log[start : start + length]
        row: Row = {"part": "pump", "log": f"{path.parent.name}/{path.stem}", "start": start}
        if has_fault:
            faulty = np.flatnonzero(part["anomaly"][LOG_FITTED:])
            row |= {"first": int(faulty[0]) // LOG_BATCH, "last": int(faulty[-1]) // LOG_BATCH}
        part = part.drop(columns=["anomaly", "changepoint"], errors="ignore")
        monitor = bnnood.Monitor(bnnood.fit(part[:LOG_FITTED], seed=seed), LEVEL)
        rows.append(row | first_alarms(monitor, _in_batches(part[LOG_FITTED:], LOG_BATCH)))
    return rows


def first_alarms(
    monitor: bnnood.Monitor, batches: Sequence[Any], earlier: Sequence[Any] = ()
) -> Row:
    """For each method, the batch of its first alarm, or None. The monitor has had `earlier`."""
    statuses = [monitor.update(batch) for batch in batches]
    results = [*map(monitor.detector.score, earlier), *(status.result for status in statuses)]
    scores = np.concatenate([result.score for result in results])
    plain = rivals(monitor.detector.calibration_scores, scores, len(batches[0]))["plain"]
    alarms: dict[str, Any] = {
        "monitor": (status.alarm for status in statuses),
        "nightly": (status.result.shift.p_value <= LEVEL for status in statuses),
        "plain": plain[len(earlier) :],
    }
    return {
        method: next((batch for batch, is_up in enumerate(own) if is_up), None)
        for method, own in alarms.items()
    }


def _as_a_whole(detector: bnnood.Detector, rows: np.ndarray) -> Row:
    result = detector.score(rows)
    flagged = float(np.mean(result.p_value <= 0.05))
    return {
        "rows": len(rows),
        "flagged": flagged,
        "size": result.shift.size,
        "cause": result.shift.cause,
    }


def _read_gas(folder: Path) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    paths = {int(path.stem.removeprefix("batch")): path for path in folder.glob("batch*.dat")}
    read = {number: load_svmlight_file(paths[number]) for number in sorted(paths)}
    return {number: (x.toarray(), y.astype(int)) for number, (x, y) in read.items()}


def _in_batches(rows: Any, size: int) -> list[Any]:
    return [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)]
