"""Which inputs are related, from an argument, a column, a table or the folder that they are in."""

import os
import unicodedata
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.data.labels import index_categories, require_one_spelling
from bnnood.data.tables.delimited import read_rows
from bnnood.runtime.errors import BnnoodError


def groups_of(inputs: Inputs, given: Any, encoding: str | None = None) -> np.ndarray | None:
    values = inputs.groups if given is None else given
    if isinstance(values, str) and values == "folder":
        are_paths = inputs.array is None and isinstance(inputs.picture(0), Path)
        if inputs.folder is None and not are_paths:
            raise BnnoodError(
                "Grouping by folder needs a folder of inputs, or the paths of images."
            )
        values = [str(PurePosixPath(_plain_path(name)).parent) for name in inputs.ids]
    elif isinstance(values, str | os.PathLike):
        values = _groups_from_table(Path(values), inputs, encoding)
    if values is None:
        return None
    names, groups = index_categories(values, len(inputs), "the groups")
    require_one_spelling(names, "groups")
    return groups


def _groups_from_table(path: Path, inputs: Inputs, encoding: str | None) -> list[str]:
    rows = read_rows(path, encoding)
    headers = ([cell.lower() for cell in row.cells] for row in rows)
    header = next((cells for cells in headers if {"id", "group"} <= set(cells)), None)
    if header is None:
        raise BnnoodError(f"{path} needs a header row with the columns id and group.")
    group_of: dict[str, str] = {}
    for row in rows:
        cells = dict(zip(header, row.cells, strict=False))
        name = _plain_path(cells.get("id", ""))
        group = cells.get("group", "")
        if group and group_of.setdefault(name, group) != group:
            raise BnnoodError(f"Line {row.line} of {path} gives {name} a second group.")
    names = [_plain_path(str(name)) for name in inputs.ids]
    for name in names:
        if name not in group_of:
            raise BnnoodError(f"{path} gives no group for the id {name}. Add a row for it.")
    return [group_of[name] for name in names]


def _plain_path(name: str) -> str:
    """Windows has other separators, and macOS may store a letter and its accent apart."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")
