"""One row an input: `id, score, p_value, is_ood, prediction`."""

import csv

import numpy as np

from bnnood.data.table import inert
from bnnood.ood.result import Result
from bnnood.runtime.storage import PathLike, atomic_path


def write_scores(path: PathLike, result: Result, flags: np.ndarray) -> None:
    rows = zip(result.id, result.score, result.p_value, flags, result.prediction, strict=True)
    with (
        atomic_path(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["id", "score", "p_value", "is_ood", "prediction"])
        for name, score, p_value, is_ood, prediction in rows:
            flag = "true" if is_ood else "false"
            writer.writerow([inert(name), float(score), float(p_value), flag, inert(prediction)])
