"""Tables in memory, as pandas frames."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bnnood.runtime.errors import BnnoodError


class Table(NamedTuple):
    frame: Any
    name: str
    lines: Sequence[int] | None = None
    """Each row's line, if it was read from text or from a spreadsheet."""
    has_header: bool = True
    separator: str | None = None
    decimal_mark: str | None = None
    """Of the columns that pandas has already read as fractions."""
    units: Sequence[str] | None = None
    """From a row below the header."""

    def place(self, row: int) -> str:
        where = f"Row {row}" if self.lines is None else f"Line {self.lines[row]}"
        return f"{where} of {self.name}"


def is_frame(data: Any) -> bool:
    pandas = sys.modules.get("pandas")  # Whoever has a frame has imported it.
    return pandas is not None and isinstance(data, pandas.DataFrame)


def is_table_in_memory(data: Any) -> bool:
    return is_frame(data) or _is_series(data) or _is_arrow(data) or _is_structured(data)


def as_frame(data: Any) -> Any:
    """A series is one row."""
    import pandas
    import pyarrow

    if is_frame(data):
        return data
    if _is_series(data):
        return data.to_frame().T.infer_objects()
    return pyarrow.table(data).to_pandas() if _is_arrow(data) else pandas.DataFrame(data)


def join_frames(frames: list[Any], name: str) -> Any:
    """pandas would fill a column that some of them lack with gaps."""
    for frame in frames:
        differing = frame.columns.symmetric_difference(frames[0].columns, sort=False)
        if len(differing):
            raise BnnoodError(f"Only some frames of {name} have the column {differing[0]}.")
    return sys.modules["pandas"].concat(frames)


def _is_series(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.Series)


def _is_arrow(data: Any) -> bool:
    """As the tables of pyarrow and polars are, but not their single columns."""
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")


def _is_structured(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None and data.ndim == 1
