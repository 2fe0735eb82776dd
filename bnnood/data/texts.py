"""Texts that come on their own: in a list, as a file's lines, or as a folder of documents.

They become a table of one column.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnood.data import prose
from bnnood.data.images import image_files
from bnnood.data.inputs import Inputs
from bnnood.data.tables.delimited import SAMPLE_ROWS, read_text
from bnnood.data.tables.fitted import FittedTable
from bnnood.data.tables.schema import ColumnSpec
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.folders import files_below
from bnnood.runtime.progress import progress_bar

SUFFIX = ".txt"
DOCUMENT = "document"
"""The type of a text that is a whole file."""
_EXCERPT = 400


def are_strings(items: Any) -> bool:
    """A list, an array or a series of them, perhaps with gaps."""
    kind = getattr(getattr(items, "dtype", None), "kind", "f")
    is_text_array = getattr(items, "ndim", 0) == 1 and kind in "OUT"
    if not (isinstance(items, list | tuple) or is_text_array):
        return False
    present = (item for item in items if not _is_gap(item))
    return isinstance(next(present, None), str) and all(isinstance(x, str) for x in present)


def are_texts(items: Any, fitted: FittedTable | None) -> bool:
    """Rather than the paths of images, or one row of a table."""
    if not are_strings(items):
        return False
    is_series = hasattr(items, "iloc")
    if fitted is not None and fitted.is_one_text:
        names = [str(name).strip().lower() for name in items.index] if is_series else []
        return not set(names) & set(fitted.columns or ())
    if fitted is not None:
        return not (is_series or image_files.are_pictures(items))
    return 2 * sum(map(image_files.is_picture, items)) < len(items)


def from_list(items: Any, name: str) -> Inputs:
    """A gap is an empty text."""
    texts = ["" if _is_gap(item) else str(item) for item in items]
    if all(text.lower().endswith(SUFFIX) and os.path.isfile(text) for text in texts):  # noqa: PTH113
        raise BnnoodError(
            f"The strings in {name} are the names of files, and would be read as texts. Give "
            "them as pathlib.Path objects, or give their folder."
        )
    ids = items.index.tolist() if hasattr(items, "iloc") else range(len(texts))
    return _as_inputs(texts, name, ids, "text")


def are_document_paths(items: Any) -> bool:
    if not (isinstance(items, list | tuple) and items):
        return False
    return all(isinstance(x, os.PathLike) and Path(x).suffix.lower() == SUFFIX for x in items)


def from_paths(paths: Sequence[Any], name: str, encoding: str | None) -> Inputs:
    texts = _read_documents([Path(path).expanduser() for path in paths], encoding)
    return _as_inputs(texts, name, list(map(os.fspath, paths)), DOCUMENT)


def from_folder(folder: Path, fitted: FittedTable | None, encoding: str | None) -> Inputs | None:
    """None unless it holds texts. Beside images, such files are notes."""
    if fitted is not None and not fitted.is_one_text:
        return None
    names = []
    for path in files_below(folder, lambda name: name.startswith((".", "__MACOSX"))):
        if fitted is None and path.suffix.lower() in image_files.SUFFIXES:
            return None
        if path.suffix.lower() == SUFFIX and not path.name.startswith("."):
            names.append(path.relative_to(folder).as_posix())
    if not names and fitted is not None:
        raise BnnoodError(f"There are no {SUFFIX} files in {folder}, and the detector takes text.")
    if not names:
        return None
    names.sort()
    texts = _read_documents([folder / name for name in names], encoding)
    return _as_inputs(texts, str(folder), names, DOCUMENT, folder=folder)


def from_file(path: Path, fitted: FittedTable | None, encoding: str | None) -> Inputs | None:
    """A text on each line; or one in all, for a detector of documents. None if it is a table."""
    if path.suffix.lower() != SUFFIX or (fitted is not None and not fitted.is_one_text):
        return None
    content = read_text(path, encoding)
    if fitted is not None and any(spec.type == DOCUMENT for spec in fitted.specs):
        return _as_inputs([content], str(path), [path.name], DOCUMENT)
    lines = [line for line in content.split("\n") if line.strip()]
    if not lines or "\0" in content:
        return None
    sample = lines[:SAMPLE_ROWS]
    is_text = not prose.has_separator(sample, "\t") if fitted else prose.are_lines_of_text(sample)
    headings = (fitted and fitted.columns) or ()
    first_cells = lines[0].lower().replace(";", ",").split(",")
    if not is_text or (len(first_cells) > 1 and set(map(str.strip, first_cells)) & set(headings)):
        return None
    heading = lines[0].strip().lower()
    lines = lines[1:] if prose.TEXT_NAMES.fullmatch(heading) or heading in headings else lines
    return _as_inputs(lines, str(path), range(len(lines)), "text", file=path) if lines else None


def excerpt(inputs: Inputs, row: int) -> str | None:
    """The start of an input's text, or None if it has none."""
    if not inputs.text_columns:
        return None
    whole = " | ".join(str(inputs.cell(row, column)) for column in inputs.text_columns)
    start = " ".join(whole[: 2 * _EXCERPT].split())
    return start if len(start) <= _EXCERPT else f"{start[:_EXCERPT]}\N{HORIZONTAL ELLIPSIS}"


def _as_inputs(texts: list[str], name: str, ids: Sequence[Any], kind: str, **place: Any) -> Inputs:
    codes, levels = prose.coded(texts)
    schema = (ColumnSpec("text", "text", kind)._asdict(),)
    return Inputs(name, ids, codes[:, None], levels={0: levels}, schema=schema, **place)


def _read_documents(paths: list[Path], encoding: str | None) -> list[str]:
    texts = []
    with progress_bar("Reading", len(paths), "file") as bar:
        for path in paths:
            texts.append(read_text(path, encoding))
            bar.update()
    return texts


def _is_gap(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (type(item) is float and item != item)
