"""From a table in any form to `Inputs`. The rest of the package comes in here."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import prose
from bnnood.data.inputs import Inputs
from bnnood.data.tables import dates, keys
from bnnood.data.tables.column import Column, columns_of
from bnnood.data.tables.files import is_table_file, read_table
from bnnood.data.tables.fitted import BARE_NUMBER, FittedTable
from bnnood.data.tables.frames import Table, as_frame, is_table_in_memory
from bnnood.data.tables.margins import require_plain_rows, without_row_of_units
from bnnood.data.tables.schema import (
    ColumnSpec,
    chosen_roles,
    find_schema,
    report_roles,
    role_of_numbers,
)
from bnnood.runtime.errors import BnnoodError

TABLE_FILES = "a table (.csv, .tsv, .txt, .xlsx, .jsonl or .parquet)"
_NO_LABEL = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL"})
_NO_LEVEL = ""
"""The one category of a column that was empty. No cell has it, so whatever comes is new."""


class TableOptions(NamedTuple):
    columns: Mapping[Any, str] | None = None
    """The roles that the user chose."""
    encoding: str | None = None
    fitted: FittedTable | None = None
    """If there is one, it decides each column's role and type, and the values do not."""
    keeps_numbers: bool = False
    """A model that was trained elsewhere needs all its numbers, even those that look like keys."""
    reads_text: bool = True
    """Otherwise a column of free text is left out, as it is under the user's own model."""


def is_table(data: Any) -> bool:
    """Whether it is a frame or the like, or the `Path` of a table."""
    return is_table_file(data) if isinstance(data, Path) else is_table_in_memory(data)


def open_table(data: Any, name: str, options: TableOptions) -> Inputs:
    if isinstance(data, Path):
        return replace(_as_inputs(read_table(data, options.encoding), options), file=data)
    return _as_inputs(Table(as_frame(data), name), options)


def with_roles(inputs: Inputs, options: TableOptions) -> Inputs:
    """A bare array of rows, less the columns that are not features. Other inputs pass through."""
    if options.fitted is not None or inputs.schema is not None:
        return inputs
    array = inputs.array
    if array is None or array.ndim != 2 or inputs.output_widths != (array.shape[1], 0, 0):
        if options.columns:
            raise BnnoodError(f"{inputs.name} is no table, so leave out --column (columns=).")
        return inputs
    names = [str(column) for column in range(array.shape[1])]
    roles = chosen_roles(options.columns, names, inputs.name)
    if set(roles.values()) <= {"feature"} and (options.keeps_numbers or not _has_key(array, roles)):
        return inputs
    import pandas

    table = Table(pandas.DataFrame(array), inputs.name, has_header=False)
    found = _as_inputs(table, options)
    return replace(
        found,
        ids=found.ids if "id" in roles.values() else inputs.ids,
        labels=inputs.labels if found.labels is None else found.labels,
        groups=inputs.groups if found.groups is None else found.groups,
    )


def without_features(inputs: Inputs, places: Collection[int]) -> Inputs:
    """These columns of `inputs.array` get the role "ignore"."""
    assert inputs.array is not None
    width = inputs.array.shape[1]
    schema = [ColumnSpec(**spec) for spec in inputs.schema or ()]
    schema = schema or [ColumnSpec(str(place), "feature") for place in range(width)]
    features = [spec.name for spec in schema if spec.is_feature]
    ignored = {features[place] for place in places}
    kept = [place for place in range(width) if place not in places]
    levels = inputs.levels and {kept.index(x): inputs.levels[x] for x in kept if x in inputs.levels}
    return replace(
        inputs,
        array=inputs.array[:, kept],
        columns=inputs.columns and [inputs.columns[place] for place in kept],
        levels=levels,
        schema=tuple(
            (spec._replace(role="ignore") if spec.name in ignored else spec)._asdict()
            for spec in schema
        ),
    )


def _has_key(array: np.ndarray, chosen: Collection[str]) -> bool:
    """Most arrays have none, and so need neither pandas nor a copy."""
    return any(
        role_of_numbers(np.asarray(column, np.float64)) != "feature"
        for number, column in enumerate(np.asarray(array).T)
        if str(number) not in chosen and keys.could_be_key(column)
    )


def _as_inputs(table: Table, options: TableOptions) -> Inputs:
    if table.frame.empty:
        raise BnnoodError(f"{table.name} has no rows, or no columns.")
    table = without_row_of_units(table)
    columns = columns_of(table)
    require_plain_rows(table, columns)
    names = [column.name for column in columns]
    if options.fitted is None:
        pairs = list(zip(columns, _new_schema(table, columns, options), strict=True))
    else:
        found = options.fitted.locate(names, table.has_header, table.name)
        pairs = [(columns[place], spec) for place, spec in found]

    features = [(column, spec) for column, spec in pairs if spec.is_feature]
    if not features:
        raise BnnoodError(
            f"{table.name} has no column of features, only ids, times, labels or the like. To "
            "use one all the same, give --column NAME=feature (columns=)."
        )
    array = np.empty((len(table.frame), len(features)))
    levels = {}
    for place, (column, spec) in enumerate(features):
        if spec.role == "category":
            array[:, place], own = column.categories
            levels[place] = own or [_NO_LEVEL]
        elif spec.role == "text":
            _require_header(table, column, columns)
            cells = column.series.to_numpy(object, na_value="")
            array[:, place], levels[place] = prose.coded(map(str, cells))
        else:
            array[:, place] = _numbers(column, spec, is_later=options.fitted is not None)
    return Inputs(
        table.name,
        next((_ids(column) for column, x in pairs if x.gives_ids), table.frame.index.tolist()),
        array,
        labels=next((_classes(column) for column, x in pairs if x.role == "label"), None),
        groups=next((_classes(column) for column, x in pairs if x.role == "group"), None),
        columns=[spec.name for _, spec in features] if table.has_header else None,
        levels=levels,
        schema=tuple(spec._asdict() for _, spec in pairs),
        times=_times(table, pairs),
    )


def _new_schema(table: Table, columns: list[Column], options: TableOptions) -> list[ColumnSpec]:
    chosen = chosen_roles(options.columns, [column.name for column in columns], table.name)
    schema = find_schema(columns, chosen, options.keeps_numbers)
    if not options.reads_text:
        schema = [x._replace(role="ignore") if x.role == "text" else x for x in schema]
    has_words = any(x.role in ("category", "text") and x.name not in chosen for x in schema)
    if has_words and not table.has_header:
        raise BnnoodError(f"{table.name} has columns of text but no header. Add a row of names.")
    report_roles(schema, table.has_header)
    return schema


def _require_header(table: Table, text: Column, columns: list[Column]) -> None:
    """A sentence heads a survey's column too, but then no other heading recurs below itself."""
    if table.lines is None or not (table.has_header and prose.are_prose([text.name])):
        return
    others = [column for column in columns if column is not text]
    if not others or any(x.series.name in x.sample for x in others):
        raise BnnoodError(
            f"The first row of {table.name} reads like a text and not like a header. Put a row of "
            "names above the texts, with `text` for their column."
        )


def _numbers(column: Column, spec: ColumnSpec, is_later: bool) -> np.ndarray:
    if spec.type == "date":
        return column.times(spec.unit)
    if spec.type == BARE_NUMBER:
        return column.bare_numbers()
    return column.numbers(spec.unit, spec.size if is_later else None)


def _times(table: Table, pairs: Sequence[tuple[Column, ColumnSpec]]) -> np.ndarray | None:
    clocks = [(column, spec) for column, spec in pairs if spec.gives_times]
    if dates.holds_dates(table.frame.index) and all(spec.role != "time" for _, spec in clocks):
        return dates.as_seconds(table.frame.index)
    return next((column.times(spec.unit) for column, spec in clocks), None)


def _ids(column: Column) -> list[Any]:
    """In a file they stay text, so that 007 keeps its zeros."""
    cells = column.series
    if column.table.lines is not None:
        return [str(cell).strip() for cell in cells.to_numpy(object, na_value="")]
    is_whole = cells.dtype.kind == "f" and keys.is_whole(column.rough_numbers)
    return (cells.astype(np.int64) if is_whole else cells).tolist()


def _classes(column: Column) -> list[Any] | None:
    """Labels or groups. In a file, those that are all integers become them."""
    if column.table.lines is None or column.is_native:
        return None if column.type == "empty" else column.series.tolist()
    cells = _ids(column)
    names = set(cells) - _NO_LABEL
    # Among EU and APAC, NA is North America.
    if "NA" in cells and all(re.fullmatch("[A-Z]{2,5}", name) for name in names):
        names.add("NA")
    are_integers = all(re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]0+)?", name) for name in names)
    classes = {x: int(re.split("[.,]", x)[0]) if are_integers else x for x in names}
    return [classes.get(cell) for cell in cells] if names else None
