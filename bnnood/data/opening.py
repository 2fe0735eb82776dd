"""From each form in which users bring their data to `Inputs`."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.data import streams, texts
from bnnood.data.images import image_files
from bnnood.data.images.image_files import Picture
from bnnood.data.inputs import Inputs
from bnnood.data.npz import map_npy, read_npz
from bnnood.data.records import (
    INPUT,
    OTHERS,
    Record,
    as_record,
    is_record,
    is_tuple_of_arrays,
    only_numbers,
    tuple_record,
)
from bnnood.data.tables.files import read_table
from bnnood.data.tables.frames import Table, as_frame
from bnnood.data.tables.margins import without_row_of_units
from bnnood.data.tables.reading import TABLE_FILES, TableOptions, is_table, open_table, with_roles
from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar

_NO_OPTIONS = TableOptions()


def open_inputs(
    data: Any,
    name: str = "the data",
    skip_unreadable: bool = False,
    tables: TableOptions = _NO_OPTIONS,
) -> Inputs:
    """docs/files.md lists what `data` may be. An iterable is read to its end, and held."""
    return with_roles(_open(data, name, skip_unreadable, tables), tables)


def _open(data: Any, name: str, skip_unreadable: bool, tables: TableOptions) -> Inputs:
    if isinstance(data, Inputs):
        return data
    if isinstance(data, str | os.PathLike):
        return _from_path(Path(os.path.expanduser(data)), skip_unreadable, tables)  # noqa: PTH111
    if texts.are_texts(data, tables.fitted):
        return texts.from_list(data, name)
    if texts.are_document_paths(data):
        return texts.from_paths(data, name, tables.encoding)
    if image_files.is_picture(data):
        return _from_pictures([data], name, skip_unreadable)
    if image_files.are_pictures(data):
        return _from_pictures(list(data), name, skip_unreadable)
    if is_table(data):
        return _from_table(data, name, tables)
    if is_record(data):
        return _from_record(as_record(data, name), name, skip_unreadable, tables)
    if _is_one_batch(data):
        return _from_record(tuple_record(data, is_spare=False), name, skip_unreadable, tables)
    if is_stream_of_inputs(data):
        return _from_record(streams.whole(data, name), name, skip_unreadable, tables)
    return _from_array(as_numbers(data, name), name)


def is_stream_of_inputs(data: Any) -> bool:
    return not isinstance(data, Inputs) and not _is_one_batch(data) and streams.is_stream(data)


def _is_one_batch(data: Any) -> bool:
    return is_tuple_of_arrays(data) and not is_table(data[0]) and not is_record(data)


def open_pieces(
    stream: Any, name: str, skip_unreadable: bool, tables: TableOptions = _NO_OPTIONS
) -> Iterator[Inputs]:
    """An iterable's inputs, a bounded number at a time. Row numbers run on across the pieces."""
    start = 0
    for record in streams.pieces(stream, name):
        piece_name = f"{name} from input {start:,} on" if start else name
        piece = _from_record(record, piece_name, skip_unreadable, tables)
        if isinstance(piece.ids, range):
            piece = replace(piece, ids=range(start, start + len(piece)))
        start += len(piece)
        yield piece


def _from_path(path: Path, skip_unreadable: bool, tables: TableOptions) -> Inputs:
    if not os.path.exists(path):  # noqa: PTH110 - `Path.exists` raises for a long sentence.
        takes_text = tables.fitted is not None and tables.fitted.is_one_text
        advice = " To score one text, put it in a list." if takes_text else ""
        raise BnnoodError(f"There is no file or folder at {path}.{advice}")
    suffix = path.suffix.lower()
    if is_table(path):
        lines = None if path.is_dir() else texts.from_file(path, tables.fitted, tables.encoding)
        return lines or _from_table(path, str(path), tables)
    if path.is_dir():
        documents = texts.from_folder(path, tables.fitted, tables.encoding)
        return documents or _from_folder(path, path, image_files.find_images(path), skip_unreadable)
    if suffix in image_files.SUFFIXES:
        return _from_folder(path, path.parent, [path.name], skip_unreadable)
    if suffix == ".npy":
        mapped = map_npy(path)
        as_numbers(mapped, str(path))
        return _from_array(mapped, str(path), from_file=True)
    if suffix == ".npz":
        record = as_record(read_npz(path), str(path))
        return replace(_from_record(record, str(path), False, tables), from_file=True)
    raise BnnoodError(
        f"Cannot read {path}. Give a folder of images or of .txt files, one image, an .npz, "
        f"an .npy or {TABLE_FILES}."
    )


def _from_table(table: Any, name: str, options: TableOptions) -> Inputs:
    frame = partial(_users_frame, table, options.encoding)
    return replace(open_table(table, name, options), frame=frame)


def _users_frame(table: Any, encoding: str | None) -> Any:
    import pandas

    is_file = isinstance(table, Path)
    found = read_table(table, encoding) if is_file else Table(as_frame(table), "the data")
    frame = without_row_of_units(found).frame
    if found.lines is None:
        return frame
    # Cells that were left as text get the types that pandas would give them.
    return pandas.read_csv(io.StringIO(frame.to_csv(index=False)), skip_blank_lines=False)


def _from_array(array: np.ndarray, name: str, from_file: bool = False) -> Inputs:
    if array.ndim == 0 or array.size == 0:
        raise BnnoodError(f"There are no inputs in {name}: its shape is {array.shape}.")
    return Inputs(name, range(len(array)), array, from_file=from_file)


def _from_record(record: Record, name: str, skip_unreadable: bool, tables: TableOptions) -> Inputs:
    about = {f"{part}s": record[part] for part in ("label", "group", "id") if part in record}
    if "ids" in about:
        if np.shape(about["ids"]) != (len(record[INPUT]),):
            raise BnnoodError(f"`id` in {name} must have one entry for each input.")
        about["ids"] = np.asarray(about["ids"]).astype(str)
    is_text = texts.are_texts(record[INPUT], tables.fitted)
    if not is_text and image_files.are_pictures(record[INPUT]):
        return _from_pictures(list(record[INPUT]), name, skip_unreadable, **about)
    inputs = replace(_open(record[INPUT], name, False, tables), **about)
    if OTHERS in record:
        inputs = replace(inputs, others=only_numbers(record[OTHERS]))
    parts = {f"{part}s": record[part] for part in ("logit", "feature") if part in record}
    if not parts or inputs.array is None or inputs.array.ndim > 2:
        return inputs
    rows = np.atleast_2d(inputs.array)
    outputs: dict[str, Any] = {
        part: _beside(inputs.array, values, f"the {part} of {name}")
        for part, values in parts.items()
    }
    ids = inputs.ids if inputs.array.ndim == 2 else range(1)
    return replace(inputs, array=rows, ids=ids, **outputs)


def _beside(embeddings: np.ndarray, values: Any, name: str) -> np.ndarray:
    """A row for each embedding."""
    array = as_numbers(values, name)
    if embeddings.ndim == 1:
        return array.reshape(1, -1)
    if array.ndim not in (1, 2) or len(array) != len(embeddings) or not array.size:
        raise BnnoodError(
            f"There are {len(embeddings):,} embeddings, but {name} have the shape {array.shape}. "
            "Give one row for each embedding."
        )
    return array.reshape(len(array), -1)


def _from_folder(path: Path, folder: Path, ids: list[str], skip_unreadable: bool) -> Inputs:
    kept = _readable([folder / name for name in ids], str(path), skip_unreadable)
    return Inputs(str(path), [ids[row] for row in kept], folder=folder, from_file=True)


def _from_pictures(given: list[Any], name: str, skip_unreadable: bool, **about: Any) -> Inputs:
    """A path is its own id, and an image in memory has its row number."""
    pictures = [image_files.as_picture(x, f"Image {row} of {name}") for row, x in enumerate(given)]
    if all(isinstance(picture, Path) for picture in pictures):
        about.setdefault("ids", [os.fspath(item) for item in given])
    about.setdefault("ids", range(len(given)))
    kept = _readable(pictures, name, skip_unreadable)
    if len(kept) < len(given):
        about = {part: [values[row] for row in kept] for part, values in about.items()}
    return Inputs(name, pictures=[pictures[row] for row in kept], from_file=True, **about)


def _readable(pictures: Sequence[Picture], name: str, skip_unreadable: bool) -> list[int]:
    kept = []
    with progress_bar("Checking images", len(pictures), "image") as bar:
        for row, picture in enumerate(pictures):
            try:
                # Headers alone expose most bad files, before any slow work begins.
                if skip_unreadable:
                    image_files.read_image(picture, 8)
                else:
                    image_files.read_header(picture)
                kept.append(row)
            except BnnoodError as error:
                if not skip_unreadable:
                    raise
                reason = str(error).split(". Remove or replace")[0]
                warn(f"Skipped: {reason}")
            bar.update()
    if not kept:
        raise BnnoodError(f"No image in {name} is readable.")
    return kept
