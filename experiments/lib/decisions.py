"""What a user gets from a detector or a rival: the ranking, and the flags at 5% and at 1%."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bnnood import BnnoodWarning, Result
from bnnood.stats import conformal_p_values
from bnnood.stats.flags import apply_rule, rule_or_default
from bnnood.stats.metrics import auroc
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

_LEVELS = {"5": 0.05, "1": 0.01}
COLUMNS = {
    "auroc": "AUROC",
    "caught_5": "caught at 5%",
    "false_5": "false alarms at 5%",
    "caught_1": "caught at 1%",
    "false_1": "false alarms at 1%",
}
MEAN = "mean"
BATCH = 200


class Scores(NamedTuple):
    """A rival's. It calibrates on all the fitted inputs too, each scored without itself."""

    calibration: np.ndarray
    ordinary: np.ndarray
    outliers: np.ndarray


def default_row(ordinary: Result, outliers: Result) -> Row:
    """`without` holds the AUROC that is left when each view's part is taken out of the score."""
    without = {
        view: auroc(_less(ordinary, view), _less(outliers, view))
        for view in ordinary.reasons.keys() - {"unseen"}
    }
    row = {"method": "default", "auroc": auroc(ordinary.score, outliers.score)}
    row |= flag_rates(ordinary.p_value, outliers.p_value)
    return row | {"without": without, "noisy_batches": _batches_with_a_flag(ordinary)}


def rival_row(method: str, scores: Scores) -> Row:
    ordinary = conformal_p_values(scores.ordinary, scores.calibration)
    outliers = conformal_p_values(scores.outliers, scores.calibration)
    row = {"method": method, "auroc": auroc(scores.ordinary, scores.outliers)}
    return row | flag_rates(ordinary, outliers)


def flag_rates(ordinary: np.ndarray, outliers: np.ndarray) -> Row:
    row = {}
    for name, level in _LEVELS.items():
        row[f"caught_{name}"] = float(np.mean(outliers <= level))
        row[f"false_{name}"] = float(np.mean(ordinary <= level))
    return row


def with_mean(rows: Sequence[Row]) -> list[Row]:
    """One row for each seed, set and method, and then each method's mean over the sets."""
    by_set = _means([row for row in rows if "method" in row], ["seed", "data", "method"])
    return by_set + [row | {"data": MEAN} for row in _means(by_set, ["seed", "method"])]


def decision_table(rows: Sequence[Row]) -> str:
    """Of rows from `with_mean`."""
    lines = over_seeds(rows, ["data", "method"])
    lines.sort(key=lambda line: line["data"] == MEAN)
    seeds = lines[0]["seeds"]
    spread = f"; mean ± standard deviation over {seeds} seeds" if seeds > 1 else ""
    columns = {"data": "data", "method": "method"} | COLUMNS
    return markdown_table(lines, columns) + f"\nIn %{spread}.\n"


def headlines(rows: Sequence[Row]) -> str:
    """Of several studies at once: the default and its best rival, as means over the sets."""
    lines = []
    for study in grouped(rows, ["study"]):
        means = [row for row in with_mean(study) if row["data"] == MEAN]
        own, *others = _means(means, ["method"])
        best = max(others, key=lambda line: line["auroc"])
        name = f"{study[0]['study'].replace('_', ' ')} ({len(grouped(study, ['data']))} sets)"
        lines += [own | {"study": name, "method": "bnnood"}, best | {"study": ""}]
    shown = {field: COLUMNS[field] for field in ("auroc", "caught_5", "false_5")}
    text = markdown_table(lines, {"study": "task", "method": "method"} | shown)
    return (
        text + f"\nIn %, over {len(grouped(rows, ['seed']))} seeds, beside the best simple rival.\n"
    )


def without_a_level(rows: Sequence[Row]) -> str:
    """The default decision, for each study."""
    columns = {
        "noisy_batches": "clean batches with a flag",
        "moved": "flagged, of rows moved by 30 SD in every column",
        "moved_in_one": "in one column",
    }
    lines = []
    for study in grouped([row for row in rows if "noisy_batches" in row], ["study"]):
        line = {x: float(np.mean([row[x] for row in study])) for x in columns if x in study[0]}
        lines.append(line | {"study": study[0].get("study", "").replace("_", " ")})
    return markdown_table(lines, {"study": "task"} | columns) + "\nIn %.\n"


def view_table(rows: Sequence[Row], by: str = "data") -> str:
    """What each view adds to the default's AUROC."""
    own = [row for row in rows if "without" in row]
    views = sorted({view for row in own for view in row["without"]})
    lines = []
    for group in grouped(own, [by]):
        line = {by: group[0][by], "auroc": float(np.mean([row["auroc"] for row in group]))}
        for view in {view for row in group for view in row["without"]}:
            line[view] = float(np.mean([row["without"].get(view, row["auroc"]) for row in group]))
        lines.append(line)
    columns = {by: by, "auroc": "AUROC, all views"}
    return markdown_table(lines, columns | {view: f"without `{view}`" for view in views})


@contextmanager
def noted_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """A study records what `fit` cautions about, and goes on."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BnnoodWarning)
        yield caught


def _batches_with_a_flag(ordinary: Result) -> float:
    """With no level, the share of batches of ordinary inputs in which any is flagged."""
    rule = rule_or_default(None, None, None, None)
    size = len(ordinary.calibration_scores)
    batches = np.array_split(ordinary.extrapolated_p_value, max(1, len(ordinary.score) // BATCH))
    return float(np.mean([apply_rule(rule, p_values, size).any() for p_values in batches]))


def _less(result: Result, view: str) -> np.ndarray:
    return np.sum([part for name, part in result.reasons.items() if name != view], axis=0)


def _means(rows: Sequence[Row], keys: list[str]) -> list[Row]:
    return [
        {key: group[0].get(key) for key in keys}
        | {field: float(np.mean([row[field] for row in group])) for field in COLUMNS}
        for group in grouped(rows, keys)
    ]
