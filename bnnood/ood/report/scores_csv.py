"""One row an input: `id, score, p_value, is_ood, prediction, suspect, reason`."""

import numpy as np

from bnnood.data.tables.delimited import write_table
from bnnood.ood.result import Result
from bnnood.ood.result_table import columns_of
from bnnood.runtime.storage import PathLike


def write_scores(path: PathLike, result: Result, flags: np.ndarray) -> None:
    table = columns_of(result, flags)
    write_table(path, table, zip(*table.values(), strict=True))
