"""One row an input: `id, score, p_value, is_ood, prediction, suspect, reason`."""

import csv

import numpy as np

from bnnood.data.table import inert
from bnnood.ood.report.summary import reason
from bnnood.ood.result import Result
from bnnood.runtime.storage import PathLike, atomic_path

COLUMNS = ("id", "score", "p_value", "is_ood", "prediction", "suspect", "reason")


def write_scores(path: PathLike, result: Result, flags: np.ndarray) -> None:
    with (
        atomic_path(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for row, name in enumerate(result.id):
            cells = [
                inert(name),
                float(result.score[row]),
                float(result.p_value[row]),
                _truth(flags[row]),
                inert(result.prediction[row]),
                _truth(result.suspect[row]),
                inert(reason(result, flags, row)),
            ]
            writer.writerow(cells)


def _truth(value: bool) -> str:
    return "true" if value else "false"
