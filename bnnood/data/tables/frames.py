"""A pandas data frame, read as the same table in a CSV would be."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data.tables.cells import code_text, roles_of, value_of
from bnnood.data.tables.delimited import MAX_TABLE_BYTES
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError, import_extra


def is_frame(data: Any) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a frame has imported it.
    return pandas is not None and isinstance(data, pandas.DataFrame)


def as_frame(data: Any) -> Any:
    """A frame as it is, a series as its one row, or else None."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.Series):
        return data.to_frame().T.infer_objects()
    return data if is_frame(data) else None


def join_frames(frames: list[Any], name: str) -> Any:
    """pandas would fill a column that some of them lack with gaps."""
    for frame in frames:
        differing = frame.columns.symmetric_difference(frames[0].columns, sort=False)
        if len(differing):
            raise BnnoodError(f"Only some frames of {name} have the column {differing[0]}.")
    return sys.modules["pandas"].concat(frames)


def read_parquet(path: Path) -> dict[str, Any]:
    pandas = import_extra("pandas", "pandas")
    parquet = import_extra("pyarrow.parquet", "pandas")
    try:
        parts = parquet.ParquetDataset(path).fragments
        size = sum(8 * part.metadata.num_rows * part.metadata.num_columns for part in parts)
        frame = pandas.read_parquet(path) if size <= MAX_TABLE_BYTES else None
    except (ValueError, OSError, NotImplementedError) as error:
        raise BnnoodError(
            f"{path} is damaged, or is not Parquet ({error}). Save it again."
        ) from error
    if frame is None:
        found, limit = sizes_apart(size, MAX_TABLE_BYTES)
        raise BnnoodError(f"{path} unpacks to {found}, over the limit of {limit}. Split it.")
    return read_frame(frame, str(path))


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
        if isinstance(cell, np.ndarray | list | dict):
            raise BnnoodError(
                f"Column {series.name} holds several values in a cell. Give each its own column, "
                "or for embeddings pass np.stack(frame[column])."
            )
        value = np.nan if is_gap else value_of(str(cell))
        if isinstance(value, str):
            texts[row] = value
        else:
            numbers[row] = value
    return texts
