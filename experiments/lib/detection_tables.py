"""The tables of a comparison between detection methods. Each takes the rows of any seeds."""

import numpy as np

from experiments.lib.detection_measures import ALPHA, BATCH, FDR, OUTLIER_SHARE
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

_DETAILS = {
    "in_data": "ordinary",
    "method": "method",
    "f1": "macro F1",
    "ood_data": "outliers",
    "auroc": "AUROC",
    "aupr_in": "AUPR-in",
    "aupr_out": "AUPR-out",
    "fpr95_in": "FPR95-in",
    "fpr95_out": "FPR95-out",
    "fdr": "FDR",
    "power": "power",
}
_MEASURES = {
    "entropy": "entropy",
    "max_probability": "max. prob.",
    "mutual_information": "mutual inf.",
    "differential_entropy": "diff. entropy",
}


def all_tables(rows: list[Row]) -> str:
    return "\n".join(filter(None, (overview(rows), details(rows), classifiers(rows))))


def overview(rows: list[Row]) -> str:
    """For each task, a line a method."""
    text = ""
    for task in grouped(_runs(rows), ["in_data"]):
        sets = {name: name for name in task[0]["sets"]}
        columns = {"method": f"ordinary: {task[0]['in_data']}"} | sets
        columns |= {"auroc": "mean"} if len(sets) > 1 else {}
        columns |= {"false_alarm_rate": "false alarms"}
        columns |= {"accuracy": "accuracy"} if "accuracy" in task[0] else {}
        text += markdown_table(over_seeds(task, ["method"]), columns) + "\n"
    return text + (
        "In %: the AUROC against each set of outliers, and the share of ordinary test inputs that "
        f"is flagged at alpha = {ALPHA:.0%}.\n"
    )


def details(rows: list[Row]) -> str:
    scored = [row for row in rows if "ood_data" in row]
    text = markdown_table(over_seeds(scored, ["in_data", "method", "ood_data"]), _DETAILS) + (
        "\nAll in %. -in takes ordinary inputs as the positive class, and -out outliers. FDR and "
        f"power are at level {FDR:.0%}, over 200 batches of up to {BATCH} test inputs with "
        f"{OUTLIER_SHARE:.0%} outliers, under each seed's own calibration."
    )
    if rates := [row["asymptotic_rate"] for row in scored if "asymptotic_rate" in row]:
        text += (
            f" On the N(0, 1) p-values of arht-paper, an FDR of 5% flags {np.mean(rates):.1%} of "
            "the ordinary inputs."
        )
    return text + "\n"


def classifiers(rows: list[Row]) -> str:
    means = over_seeds([row for row in rows if "classifier" in row], ["in_data", "classifier"])
    for row in means:
        for name in _MEASURES.keys() & row.keys():
            mistakes = row.get(f"{name}_mistakes", np.nan)
            row[name] = f"{100 * row[name]:.1f} / {100 * mistakes:.1f}"
    columns = {"in_data": "ordinary", "classifier": "classifier", "accuracy": "accuracy"}
    columns |= {"f1": "macro F1", "calibration_error": "ECE"} | _MEASURES
    note = (
        "\nIn %. ECE is the calibration error over 15 bins. Each measure has its mean AUROC for "
        "outliers / its AUROC for the classifier's own mistakes.\n"
    )
    return markdown_table(means, columns) + note if means else ""


def across_tasks(rows: list[Row]) -> str:
    """A line a method, with its mean AUROC in each task."""
    means = over_seeds(_runs(rows), ["in_data", "method"])
    lines = []
    for tasks in grouped(means, ["method"]):
        line = {"method": tasks[0]["method"]}
        for task in tasks:
            line[task["in_data"]] = task["auroc"]
            line |= {f"{task['in_data']}_error": task["auroc_error"]} if task["seeds"] > 1 else {}
        lines.append(line | _means(tasks, "auroc", "false_alarm_rate"))
    columns = {"method": "method"} | {task["in_data"]: task["in_data"] for task in means}
    return markdown_table(lines, columns | {"auroc": "mean", "false_alarm_rate": "false alarms"})


def _runs(rows: list[Row]) -> list[Row]:
    """A row for each task, method and seed, with the AUROC of each outlier set under its name."""
    runs = grouped([row for row in rows if "ood_data" in row], ["in_data", "method", "seed"])
    return [
        run[0]
        | {row["ood_data"]: row["auroc"] for row in run}
        | {"sets": [row["ood_data"] for row in run]}
        | _means(run, "auroc")
        for run in runs
    ]


def _means(rows: list[Row], *fields: str) -> Row:
    return {field: float(np.mean([row[field] for row in rows])) for field in fields}
