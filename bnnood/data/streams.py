"""Iterables of batches or of examples, such as a `DataLoader`, regrouped into even pieces."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image

from bnnood.data.images.image_files import are_pictures, is_picture
from bnnood.data.images.pixels import CHANNEL_COUNTS
from bnnood.data.layout import padded_to, sequences_among
from bnnood.data.loaders import in_order, is_iterable_data_set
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
from bnnood.data.tables.frames import is_frame, join_frames
from bnnood.data.texts import are_strings
from bnnood.runtime.checks import as_array, as_numbers, require_room
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar

_PIECE_INPUTS = 1024
_PIECE_BYTES = 2**26


def is_stream(data: Any) -> bool:
    """A list is one only if its items would not stack into an array."""
    if isinstance(data, list | tuple):
        return not are_pictures(data) and _is_uneven(data)
    if isinstance(data, str | bytes | range | Mapping) or hasattr(data, "__array__"):
        return False
    return not is_picture(data) and (isinstance(data, Iterable) or _is_data_set(data))


def pieces(stream: Any, name: str) -> Iterator[Record]:
    waiting: list[Record] = []
    count = 0
    size = 0
    is_empty = True
    are_examples = True if _is_data_set(stream) else None
    for item in _items(stream):
        record = _as_parts(item, bool(are_examples), name)
        if are_examples is None:  # The first item decides, since a last batch may be any size.
            are_examples = _is_example(record, name)
        batch = _as_batch(record, are_examples, name)
        if not len(batch[INPUT]):
            continue
        is_empty = False
        waiting.append(batch)
        count += len(batch[INPUT])
        size += _size(batch)
        if count >= _PIECE_INPUTS or size >= _PIECE_BYTES:
            yield _join(waiting, name)
            waiting, count, size = [], 0, 0
    if is_empty:
        raise BnnoodError(f"There are no inputs in {name}. A generator can be read only once.")
    if waiting:
        yield _join(waiting, name)


def whole(stream: Any, name: str) -> Record:
    held = []
    size = 0
    with progress_bar("Reading", None) as bar:
        for piece in pieces(stream, name):
            size += _size(piece)
            require_room(size, f"the start of {name}")
            held.append(piece)
            bar.update(len(piece[INPUT]))
    return _join(held, name)


def _is_listed(items: Any) -> bool:
    """A batch of pictures or of texts, which no array holds."""
    return are_pictures(items) or are_strings(items)


def _is_one_listed(item: Any) -> bool:
    return is_picture(item) or isinstance(item, str)


def _is_uneven(items: list | tuple) -> bool:
    if not items or is_record(items):
        return False
    if is_record(items[0]) or is_frame(items[0]) or _is_pair(items[0]) or _is_listed(items[0]):
        return True
    shapes = {tuple(item.shape) if hasattr(item, "shape") else () for item in items}
    return len(shapes) > 1 and min(map(len, shapes)) > 1


def _is_pair(item: Any) -> bool:
    """Inputs and their labels."""
    if not isinstance(item, list | tuple) or len(item) < 2 or are_pictures(item):
        return False
    inputs, labels = item[:2]
    if is_picture(inputs) or _is_listed(inputs) or (isinstance(inputs, str) and len(item) == 2):
        return True
    return hasattr(inputs, "shape") and tuple(inputs.shape) != tuple(np.shape(labels))


def _is_data_set(data: Any) -> bool:
    """What has numbered items holds examples, and not batches."""
    is_numbered = hasattr(data, "__getitem__") and hasattr(data, "__len__")
    return is_numbered and not isinstance(data, list | tuple) and not is_iterable_data_set(data)


def _items(stream: Any) -> Iterable[Any]:
    if _is_data_set(stream):
        return (stream[row] for row in range(len(stream)))
    return in_order(stream)


def _is_example(record: Record, name: str) -> bool:
    inputs = record[INPUT]
    if is_frame(inputs) or _is_listed(inputs) or _is_one_listed(inputs):
        return _is_one_listed(inputs)
    if "label" in record:
        return as_array(record["label"]).ndim == 0
    shape = as_numbers(inputs, name).shape
    is_image = len(shape) == 3 and (shape[0] in (1, 3) or shape[-1] in CHANNEL_COUNTS)
    return is_image or len(shape) <= 1


def _as_batch(record: Record, is_example: bool, name: str) -> Record:
    """Arrays are copied, since a loader may fill the same memory again."""
    inputs = record.pop(INPUT)
    others = record.pop(OTHERS, None)
    about = {part: as_array(values).copy() for part, values in record.items()}
    if is_frame(inputs) or _is_listed(inputs):
        return about | {INPUT: inputs if is_frame(inputs) else list(inputs)}
    if _is_one_listed(inputs):
        return {part: values[None] for part, values in about.items()} | {INPUT: [inputs]}
    parts = about | {INPUT: as_numbers(inputs, name).copy()}
    batch = {part: values[None] for part, values in parts.items()} if is_example else parts
    if others is None:
        return batch
    arrays = only_numbers(others).arrays.items()
    copied = {key: (values[None] if is_example else values).copy() for key, values in arrays}
    return batch | {OTHERS: others._replace(arrays=copied)}


def _as_parts(item: Any, is_known_example: bool, name: str) -> Record:
    if is_record(item):
        return as_record(item, f"An item of {name}")
    is_sequence = isinstance(item, list | tuple) and len(item) > 0
    is_text_and_label = isinstance(item, tuple) and len(item) == 2
    are_inputs = are_pictures(item) or (are_strings(item) and not is_text_and_label)
    if not is_sequence or isinstance(item[0], Number) or are_inputs:
        return {INPUT: item}
    if isinstance(item[0], list | tuple) and isinstance(item[0][0], Number) and not _is_row(item):
        return {INPUT: item}  # Rows as plain lists.

    # The label is the first entry that has one value for each input.
    first, *rest = item
    axes = [_axis_count(entry) for entry in rest]
    is_example = is_known_example or 0 in axes or getattr(first, "ndim", 2) < 2
    arrays = rest[: len(list(takewhile(lambda count: count > (0 if is_example else 1), axes)))]
    about = {"label": rest[len(arrays)]} if len(arrays) < len(rest) else {}
    if is_record(first):
        return as_record(first, name) | about
    if _are_parts(first, about.get("label")):
        return tuple_record(first, is_spare=False) | about
    return tuple_record([first, *arrays], is_spare=True) | about


def _axis_count(entry: Any) -> float:
    """What cannot be a label has infinitely many."""
    try:
        return math.inf if is_record(entry) else as_array(entry).ndim
    except ValueError:
        return math.inf


def _are_parts(arrays: Any, labels: Any) -> bool:
    """Whether they are those of `((a, b), labels)`, and not a batch as a list of its examples."""
    if not isinstance(arrays, list | tuple) or not all(hasattr(x, "shape") for x in arrays):
        return False
    if labels is not None and _axis_count(labels) == 0:
        return len(arrays) > 1 and len(arrays[0].shape) > 0
    are_images = all(len(x.shape) == 3 and x.shape[0] in (1, 3) for x in arrays)
    has_their_rows = labels is None or len(labels) == len(arrays[0])
    is_list_of_images = are_images and (labels is None or len(labels) == len(arrays))
    return is_tuple_of_arrays(tuple(arrays)) and has_their_rows and not is_list_of_images


def _is_row(item: list | tuple) -> bool:
    """One row as a plain list, with its label."""
    return len(item) == 2 and not isinstance(item[1], list | tuple)


def _is_byte_image(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.ndim == 3 and array.shape[-1] in CHANNEL_COUNTS


def _size(batch: Record) -> int:
    inputs = batch[INPUT]
    if OTHERS in batch:
        return inputs.nbytes + sum(array.nbytes for array in batch[OTHERS].arrays.values())
    if isinstance(inputs, list):
        decoded = sum(3 * math.prod(x.size) for x in inputs if isinstance(x, Image.Image))
        return decoded + sum(len(x) for x in inputs if isinstance(x, bytes | str))
    return 8 * inputs.size if is_frame(inputs) else inputs.nbytes


def _join(batches: list[Record], name: str) -> Record:
    if any(batch.keys() != batches[0].keys() for batch in batches):
        raise BnnoodError(f"Only some batches of {name} have labels or ids. Make them alike.")
    about = batches[0].keys() - {INPUT, OTHERS}
    joined = {part: np.concatenate([batch[part] for batch in batches]) for part in about}
    if OTHERS not in batches[0]:
        return joined | {INPUT: _join_inputs([batch[INPUT] for batch in batches], name)}
    others = batches[0][OTHERS]
    named = _of_one_length([{others.first: x[INPUT]} | x[OTHERS].arrays for x in batches])
    arrays = {}
    for key in others.arrays:
        pieces: list[Any] = [batch.get(key) for batch in named]
        # What does not join, such as each image's boxes, is missed only by a model that takes it.
        if all(x is not None and x.ndim and x.shape[1:] == pieces[0].shape[1:] for x in pieces):
            arrays[key] = np.concatenate(pieces)
    inputs = _join_inputs([batch[others.first] for batch in named], name)
    return joined | {INPUT: inputs, OTHERS: others._replace(arrays=arrays)}


def _of_one_length(batches: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A tokeniser pads each batch to its own longest sequence."""
    lengths = [batch[key].shape[1] for batch in batches for key in sequences_among(batch)]
    longest = max(lengths, default=0)
    return [
        batch | {key: padded_to(batch[key], longest) for key in sequences_among(batch)}
        for batch in batches
    ]


def _join_inputs(batches: list[Any], name: str) -> Any:
    if all(map(is_frame, batches)):
        return join_frames(batches, name)
    shapes = {batch.shape[1:] for batch in batches if not isinstance(batch, list)}
    if len(shapes) == 1 and all(isinstance(batch, np.ndarray) for batch in batches):
        return np.concatenate(batches)
    if all(isinstance(batch, list) or _is_byte_image(np.asarray(batch)[0]) for batch in batches):
        return [_as_picture(image) for batch in batches for image in batch]
    shown = " and ".join(map(str, sorted(shapes)[:2]))
    raise BnnoodError(f"The inputs in {name} differ in shape: {shown}. Give them one shape.")


def _as_picture(image: Any) -> Any:
    if not isinstance(image, np.ndarray):
        return image
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
