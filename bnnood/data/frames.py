"""A pandas data frame, read as the same table in a CSV would be."""

import sys
from typing import Any

import numpy as np

from bnnood.data.cells import code_text, roles_of, value_of
from bnnood.runtime.errors import BnnoodError


def is_frame(data: Any) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a frame has imported it.
    return pandas is not None and isinstance(data, pandas.DataFrame)


def read_frame(frame: Any, name: str) -> dict[str, Any]:
    """What `read_table_file` gives."""
    names = dict(enumerate(str(column).strip() for column in frame.columns))
    roles = roles_of(names, name)
    kept = [column for column in names if column not in roles.values()]
    numbers = np.full((len(frame), len(kept)), np.nan)
    texts = {}
    for place, column in enumerate(kept):
        cells = _read_column(frame.iloc[:, column], numbers[:, place])
        if cells:
            texts[place] = cells
    if frame.columns.nlevels > 1:
        raise BnnoodError(f"The columns of {name} have several levels. Give each one plain name.")

    def where(row: int, place: int) -> str:
        return f"Row {row} of {name}: column {names[kept[place]]}"

    about = {role: frame.iloc[:, column].tolist() for role, column in roles.items()}
    return {
        "array": numbers,
        "levels": code_text(numbers, texts, where),
        "columns": [names[column].lower() for column in kept],
        "ids": about.get("ids") or about.get("index") or frame.index.tolist(),
        "labels": about.get("labels"),
        "groups": about.get("groups"),
    }


def _read_column(series: Any, numbers: np.ndarray) -> dict[int, str]:
    """Fill in `numbers`, and return the text by row."""
    if series.dtype.kind in "biuf":
        numbers[:] = series.to_numpy(dtype=np.float64, na_value=np.nan)
        return {}
    texts = {}
    for row, (cell, is_gap) in enumerate(zip(series, series.isna(), strict=True)):
        value = np.nan if is_gap else value_of(str(cell))
        if isinstance(value, str):
            texts[row] = value
        else:
            numbers[row] = value
    return texts
