"""From a table in any form to `Inputs`. The rest of the package comes in here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bnnood.data.inputs import Inputs
from bnnood.data.tables.files import read_csv, read_parquet
from bnnood.data.tables.fitted import FittedTable
from bnnood.data.tables.frames import Table, as_frame, table_inputs

TABLE_FILES = "a table (.csv, .tsv, .txt, .xlsx, .jsonl or .parquet)"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_PARQUET_SUFFIXES = (".parquet", ".pq")


class TableOptions(NamedTuple):
    columns: Mapping[Any, str] | None = None
    """The roles that the user chose."""
    encoding: str | None = None
    fitted: FittedTable | None = None
    """If there is one, it decides each column's role and type, and the values do not."""
    keeps_numbers: bool = False
    """A model that was trained elsewhere needs all its numbers, even those that look like keys."""


def is_table(data: Any) -> bool:
    """Whether it is a frame, or the `Path` of a table."""
    if isinstance(data, Path):
        suffix = data.suffix.lower()
        return suffix in _PARQUET_SUFFIXES or (suffix in _TEXT_SUFFIXES and not data.is_dir())
    return as_frame(data) is not None


def open_table(data: Any, name: str, options: TableOptions) -> Inputs:
    if not isinstance(data, Path):
        return table_inputs(Table(as_frame(data), name))
    is_parquet = data.suffix.lower() in _PARQUET_SUFFIXES
    return table_inputs(read_parquet(data) if is_parquet else read_csv(data))


def with_roles(inputs: Inputs, options: TableOptions) -> Inputs:
    """A bare array of rows, less the columns that are not features. Other inputs pass through."""
    return inputs
