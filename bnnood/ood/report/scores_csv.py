"""One row an input: `id, score, p_value, is_ood, prediction, suspect, reason`."""

import csv
from typing import Any

import numpy as np

from bnnood.data.table import inert
from bnnood.ood.result import Result
from bnnood.ood.result_table import columns_of
from bnnood.runtime.storage import PathLike, atomic_path


def write_scores(path: PathLike, result: Result, flags: np.ndarray) -> None:
    table = columns_of(result, flags)
    with (
        atomic_path(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(table)
        for row in zip(*table.values(), strict=True):
            writer.writerow(
                _truth(value) if column in ("is_ood", "suspect") else _cell(value)
                for column, value in zip(table, row, strict=True)
            )


def _cell(value: Any) -> Any:
    return float(value) if isinstance(value, np.float64) else inert(value)


def _truth(value: bool) -> str:
    return "true" if value else "false"
