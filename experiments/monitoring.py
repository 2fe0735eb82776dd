"""Does a monitor keep its level for a year, and how soon does it see a change?

It runs beside a test each night and a plain martingale: simulated, on gas sensors and on a pump.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import bnnood
from experiments import sensor_logs
from experiments.lib import common, decisions, real_streams, streams
from experiments.lib.found_data import find_sets
from experiments.lib.streams import LEVEL, NIGHT, Rng, Stream
from experiments.lib.tables import Row, grouped, markdown_table

METHODS = {"monitor": "monitor", "nightly": "a test each night", "plain": "plain martingale"}
_HEADLINE_CASES = ("independent", "memory 0.9")


class Preset(NamedTuple):
    nights: int = 365
    years: int = 500
    """For independent scores, and for those of memory 0.9."""
    other_years: int = 100
    costly_years: int = 30
    """With a fitted detector, and for other sizes of batch."""
    rises: tuple[float, ...] = (0.3, 0.5, 1.0)
    gas_fits: int = 3
    timed_sizes: tuple[int, ...] = (1, 50, 500, 5000)
    timed_widths: tuple[int, ...] = (8, 128)


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    (gas, *_) = find_sets(data_dir, real_streams.is_gas_folder, real_streams.GAS_ADVICE)
    logs = find_sets(data_dir, sensor_logs.is_log, sensor_logs.ADVICE)
    parts: dict[str, Callable[[], list[Row]]] = {}
    for is_shuffled, fit in ((x, y) for x in (True, False) for y in range(preset.gas_fits)):
        figure = out / "monitor.png" if is_shuffled and not fit else None
        name = f"gas, {'shuffled' if is_shuffled else 'in order'}, {fit}"
        parts[name] = partial(real_streams.gas, gas, 1000 * seed + fit, is_shuffled, figure)
    for path in logs:
        parts[f"pump, {path.parent.name}, {path.stem}"] = partial(real_streams.pump_log, path, seed)
    parts |= simulations(preset, seed)
    for width in preset.timed_widths:
        parts[f"cost, {width}"] = partial(cost, preset, width, out / "history.safetensors")

    rows = []
    for name, compute in parts.items():
        print(name, file=sys.stderr)
        with decisions.noted_warnings():
            rows += common.resumable(out / f"{name}.json", (preset, seed), compute)
    tables = (false_alarms, delays, gas_table, pump_table, cost_table)
    sources = {
        "simulated": "simulated",
        "gas": f"{len(list(gas.glob('batch*.dat')))} of the gas sensors' 10 batches",
        "logs": f"{len(logs)} of SKAB's logs",
    }
    common.write_results(out, "\n".join(x(rows) for x in tables), rows, preset, seed, sources)


def simulations(preset: Preset, seed: int) -> dict[str, Callable[[], list[Row]]]:
    cases: list[tuple[str, Callable[[Rng, int], Stream], int, int]] = []
    for name, case in streams.SCORES.items():
        years = preset.years if name in _HEADLINE_CASES else preset.other_years
        years = preset.costly_years if case.batch_size != NIGHT else years
        draw = partial(streams.simulated_scores, case)
        cases.append((f"scores: {name}", draw, case.batch_size, years))
    for name, case in streams.TABLES.items():
        draw = partial(streams.simulated_table, case)
        cases.append((f"cross-fitted: {name}", draw, NIGHT, preset.costly_years))
    mix = "cross-fitted per class: one class of three"
    cases.append((mix, streams.changing_mix, NIGHT, preset.costly_years))

    parts: dict[str, Callable[[], list[Row]]] = {}
    for index, quiet in enumerate(cases):
        rng = np.random.default_rng([seed, index])
        parts[quiet[0].replace(":", ",")] = partial(quiet_years, *quiet, preset.nights, rng)
    for rise in preset.rises:
        parts[f"rise, {rise}"] = partial(rising_years, rise, preset, np.random.default_rng(seed))
    return parts


def quiet_years(
    name: str, draw: Callable[[Rng, int], Stream], size: int, years: int, nights: int, rng: Rng
) -> list[Row]:
    """Each year has its own calibration set. Lone inputs come ten a night."""
    count = nights * (10 if size == 1 else size)
    alarms = Counter(dict.fromkeys(METHODS, 0))
    for _ in range(years):
        stream = draw(rng, count)
        found = streams.rivals(stream.calibration_scores, stream.inputs.scores, size)
        alarms.update(method for method, is_up in found.items() if is_up.any())
        alarms["monitor"] += streams.first_alarm(stream, size) is not None
    shares = {method: alarms[method] / years for method in METHODS}
    return [{"part": "quiet", "case": name, "years": years} | shares]


def rising_years(rise: float, preset: Preset, rng: Rng) -> list[Row]:
    """The delay of a rival counts from the change, whatever false alarms it raised before."""
    change = preset.nights // 2
    nights: dict[str, list[float]] = {method: [] for method in METHODS}
    errors = []
    for _ in range(preset.other_years):
        calibration, scores = rng.normal(size=300), rng.normal(size=preset.nights * NIGHT)
        scores[change * NIGHT :] += rise
        for method, is_up in streams.rivals(calibration, scores, NIGHT).items():
            alarms = np.flatnonzero(is_up[change:])
            nights[method].append(alarms[0] + 1 if len(alarms) else np.inf)
        alarm = streams.first_alarm(streams.of_scores(calibration, scores), NIGHT)
        nights["monitor"].append(np.inf if alarm is None else alarm[0] - change + 1)
        errors += [] if alarm is None else [abs(alarm[1] - change)]
    row = {
        "part": "rise",
        "rise": f"{rise:g} SD",
        "years": preset.other_years,
        "found": len(errors) / preset.other_years,
        "dated": float(np.mean(np.array(errors) <= 2)) if errors else 0.0,
    }
    return [row | {method: _median_in_words(own) for method, own in nights.items()}]


def cost(preset: Preset, width: int, path: Path) -> list[Row]:
    """In processor time. Each batch is scored and then added, after a year of others."""
    rng = np.random.default_rng(0)
    detector = bnnood.fit(rng.normal(size=(300, width)))
    monitor = bnnood.Monitor(detector)
    for _ in range(preset.nights):
        monitor.update(rng.normal(size=(NIGHT, width)))
    path.unlink(missing_ok=True)
    monitor.save(path)
    rows = []
    for size in preset.timed_sizes:
        seconds = []
        for batch in rng.normal(size=(101 if size <= 500 else 21, size, width)):
            ticks = [time.process_time()]
            for work in (detector.score, monitor.update):
                work(batch)
                ticks.append(time.process_time())
            seconds.append(np.diff(ticks))
        score, update = np.median(seconds[1:], axis=0).tolist()
        row = {"part": "cost", "columns": width, "batch": size, "score": score, "update": update}
        rows.append(row | {"bytes": path.stat().st_size})
    return rows


def false_alarms(rows: list[Row]) -> str:
    columns = {"case": "ordinary inputs", "years": "years"} | METHODS
    note = (
        f"\nThe share of years with any false alarm, in %. Every method's level is {LEVEL:.0%}.\n"
    )
    return markdown_table(_of(rows, "quiet"), columns) + note


def delays(rows: list[Row]) -> str:
    own = _of(rows, "rise")
    columns = {"rise": "the scores rise by"} | METHODS
    columns |= {"found": "monitor: found, %", "dated": "monitor: dated within 2 nights, %"}
    note = f"\nThe median nights to an alarm, over {own[0]['years']} years.\n"
    return markdown_table(own, columns) + note


def gas_table(rows: list[Row]) -> str:
    lines = []
    for fits in grouped(_of(rows, "gas"), ["is_shuffled", "batch"]):
        causes = Counter(row["cause"] or "none" for row in fits)
        line = {
            "fitted": "shuffled" if fits[0]["is_shuffled"] else "in order",
            "batch": fits[0]["batch"],
            "flagged": float(np.mean([row["flagged"] for row in fits])),
            "size": f"{np.mean([row['size'] for row in fits]):.1f}",
            "cause": ", ".join(f"{cause} {count}" for cause, count in causes.most_common()),
        }
        for method in METHODS:
            nights = [row[method] + 1 for row in fits if row[method] is not None]
            line[method] = str(len(nights)) + (f" ({np.median(nights):g})" if nights else "")
        if "at_once" in fits[0]:
            line["at_once"] = sum(row["at_once"] for row in fits)
        lines.append(line)
    columns = {"fitted": "fitted", "batch": "batch", "flagged": "flagged at 5%, %"}
    columns |= {"size": "size", "cause": "cause"} | METHODS | {"at_once": "monitor, as one batch"}
    planted = [row["planted_first"] for row in _of(rows, "gas") if "planted_first" in row]
    return markdown_table(lines, columns) + (
        f"\nHow many of {len(fits)} fits raise an alarm, and in brackets the median night of 50 "
        f"rows. The {real_streams.PLANTED} planted columns come first in {sum(planted)} of "
        f"{len(planted)} fits.\n"
    )


def pump_table(rows: list[Row]) -> str:
    faulty = [row for row in _of(rows, "pump") if "first" in row]
    healthy = [row for row in _of(rows, "pump") if "first" not in row]
    lines = []
    for method, name in METHODS.items():
        raised = [row for row in faulty if row[method] is not None]
        caught = [row for row in raised if row["first"] <= row[method] <= row["last"]]
        waits = [real_streams.LOG_BATCH * (row[method] - row["first"] + 1) for row in caught]
        lines.append(
            {
                "method": name,
                "healthy": sum(row[method] is not None for row in healthy),
                "early": sum(row[method] < row["first"] for row in raised),
                "caught": len(caught),
                "missed": len(faulty) - sum(row[method] <= row["last"] for row in raised),
                "wait": f"{np.median(waits):.0f}" if waits else "-",
            }
        )
    columns = {"method": "method", "healthy": f"alarms in {len(healthy)} healthy parts"}
    columns |= {"early": f"of {len(faulty)} logs: before the fault", "caught": "during it"}
    return markdown_table(lines, columns | {"missed": "later or never", "wait": "median delay, s"})


def cost_table(rows: list[Row]) -> str:
    lines = [
        row
        | {name: f"{1000 * row[name]:.1f}" for name in ("score", "update")}
        | {"ratio": f"{row['update'] / row['score']:.2f}", "bytes": f"{row['bytes'] / 1e6:.2f}"}
        for row in _of(rows, "cost")
    ]
    columns = {"columns": "columns", "batch": "batch", "score": "score, ms", "update": "update, ms"}
    return markdown_table(lines, columns | {"ratio": "ratio", "bytes": "a year's history, MB"})


def _of(rows: list[Row], part: str) -> list[Row]:
    return [row for row in rows if row["part"] == part]


def _median_in_words(nights: list[float]) -> str:
    median = np.median(nights)
    return f"{median:g}" if np.isfinite(median) else "never"


if __name__ == "__main__":
    common.main("monitoring", run, PRESETS, __doc__)
