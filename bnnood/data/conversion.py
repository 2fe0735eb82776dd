"""The fixed conversion from a user's inputs to an encoder's, decided once and saved."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from bnnood.data import copies
from bnnood.data.images import image_files, pixels
from bnnood.data.inputs import Inputs
from bnnood.data.layout import Layout, require_rows
from bnnood.data.records import OtherArrays
from bnnood.data.tables.fitted import FittedTable, require_no_text
from bnnood.runtime import backend
from bnnood.runtime.checks import require_finite
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import power_of_two_below

CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = 4096
_TABLE_NUMBERS = 2**21
"""They are float64, and an array of 32 MB would be mapped afresh each time."""


class Conversion(NamedTuple):
    kind: Literal["image", "embedding", "table", "array", "outputs"]
    """A "table" may hold gaps and categories. An "array" goes to the user's own model as it is.

    "outputs" are embeddings with their logits and features, joined into one row.
    """
    shape: tuple[int, ...]
    """Of one input, as the encoder takes it."""
    given_shape: tuple[int, ...] | None = None
    """What an array in memory must have. Images from files are resized whatever their size."""
    value_range: tuple[float, float] | None = None
    """Of the fitted values, when they are used unconverted."""
    dtype: str = "float32"
    """What the user's own model is given."""
    columns: tuple[str, ...] | None = None
    """The fitted table's header, by which later tables are put in order."""
    levels: tuple[Sequence[str] | None, ...] | None = None
    """For each column of a table, its categories if it holds words. Free text has none."""
    takes_gaps: bool = False
    """Whether NaN in an array is a gap. In a CSV or a frame it always is."""
    output_widths: tuple[int, ...] | None = None
    """Of the embedding, the logits and the features. A part that is absent has 0."""
    jpeg_oversampling: int = image_files.JPEG_OVERSAMPLING
    """A large JPEG is decoded at a fraction of its size, but at least this many times `shape`."""
    schema: tuple[dict[str, Any], ...] | None = None
    """The role and type of each column of the fitted table, also of those that are no features."""
    parts: Sequence[Any] | None = None
    """If the user's own model takes several arrays, the `Layout` in which they make one row."""
    resizing: Sequence[Any] | None = None
    """The `Resizing` that a model's own preprocessor does. By default, the whole image is kept."""

    @property
    def layout(self) -> Layout | None:
        return None if self.parts is None else Layout.from_saved(self.parts)

    @property
    def table(self) -> FittedTable:
        return FittedTable(self.columns, self.levels, self.takes_gaps, self.schema)

    def batched(self, inputs: Inputs) -> Inputs:
        """With a batch axis and the fitted order of columns. Other kinds and shapes are refused."""
        self._require_text_alike(inputs)
        if inputs.array is None:
            if self.kind != "image":
                raise BnnoodError(
                    f"This detector takes arrays of shape {_batch_of(self.shape)}, not image "
                    "files. Convert them as you did for fitting."
                )
            return inputs
        if self.layout is not None:
            return _with_parts(inputs, self.layout)
        inputs = _as_one_array(inputs)
        if self.kind == "outputs":
            if inputs.are_images or inputs.output_widths != self.output_widths:
                raise BnnoodError(
                    f"The detector was fitted on {_parts(self.output_widths or ())}, but "
                    f"{inputs.name} has {_parts(inputs.output_widths)}. Give the same parts, as a "
                    "bnnood.Output or in an .npz."
                )
            return inputs
        inputs = self.table.matched(inputs)
        assert inputs.array is not None
        shape = inputs.array.shape
        if self._is_single(inputs.array):
            inputs = replace(
                inputs, array=np.asarray(inputs.array)[None], ids=range(1), labels=None
            )
            shape = (1, *shape)
        if self.kind == "image" and len(shape) <= 2:
            raise BnnoodError(
                f"The detector was fitted on images, but {inputs.name} has the shape {shape} of a "
                "table. Give images as (N, height, width[, channels]), or fit on embeddings."
            )
        if self.kind == "image":
            shape = pixels.with_channel_axis(inputs.rows(0, 1)).shape
            if self.given_shape is None or inputs.from_file:
                return inputs
        expected = self.given_shape or self.shape
        if shape[1:] == expected:
            return inputs
        if self.kind in ("embedding", "table") and len(shape) <= 2:
            raise BnnoodError(
                f"The detector was fitted on width {expected[0]}, but got width {shape[-1]} in "
                f"{inputs.name}. Use the same model and layer as for fitting."
            )
        raise BnnoodError(
            f"The detector was fitted on {self.kind}s of shape {expected}, but got a batch of "
            f"shape {shape} in {inputs.name}. Convert it to {_batch_of(expected)}."
        )

    def chunks(self, inputs: Inputs) -> Iterator[np.ndarray]:
        """The converted inputs, a bounded number at a time."""
        if inputs.array is None:
            yield from self.chosen_chunks(inputs, range(len(inputs)))
            return
        size = self._chunk_size(inputs)
        for start in range(0, len(inputs), size):
            yield self._convert_rows(inputs, start, min(start + size, len(inputs)))

    def chosen_chunks(self, inputs: Inputs, rows: Iterable[int]) -> Iterator[np.ndarray]:
        """Likewise, of rows in any order. Image files are decoded while the caller works."""
        if inputs.array is None:
            converted = self._convert_pictures(inputs, rows)
        else:
            converted = (self._convert_rows(inputs, row, row + 1) for row in rows)
        while chunk := list(islice(converted, self._chunk_size(inputs))):
            yield np.concatenate(chunk)

    def convert(self, inputs: Inputs, rows: Iterable[int]) -> np.ndarray:
        return np.concatenate(list(self.chosen_chunks(inputs, rows)))

    def whole_table(self, inputs: Inputs) -> np.ndarray:
        """Converted, except that plain floats are only checked: a copy might not fit in memory."""
        assert inputs.array is not None
        if self.levels or inputs.array.dtype not in (np.float32, np.float64):
            return np.concatenate(list(self.chunks(inputs)))
        for _ in self.chunks(inputs):
            pass
        return inputs.rows(0, len(inputs))

    def fingerprints(self, inputs: Inputs) -> np.ndarray:
        return np.concatenate([copies.fingerprints(chunk) for chunk in self.chunks(inputs)])

    def _require_text_alike(self, inputs: Inputs) -> None:
        is_text = bool(inputs.text_columns) and inputs.columns is None
        if self.table.is_one_text and not inputs.text_columns:
            raise BnnoodError(
                f"The detector was fitted on text, and {inputs.name} holds none. Give a list of "
                "strings, a folder of .txt files or a table like the fitted one."
            )
        if is_text and not self.table.text_columns:
            raise BnnoodError(
                f"There are texts in {inputs.name}, but the detector was fitted on {self.kind}s. "
                "Give it those, or fit on texts."
            )
        if is_text and inputs.output_widths[0] < self.shape[0]:
            raise BnnoodError(
                f"The detector was fitted on a table with other columns beside its text, and "
                f"{inputs.name} has only texts. Give a table like the fitted one."
            )

    def _chunk_size(self, inputs: Inputs) -> int:
        given = 0 if inputs.array is None else inputs.array[0].size
        numbers_in_one = max(given, math.prod(self.shape))
        most = _TABLE_NUMBERS if self.kind == "table" else CHUNK_NUMBERS
        size = min(power_of_two_below(most // numbers_in_one), _CHUNK_ROWS)
        if given > math.prod(self.shape):  # Arrays that are still to be shrunk must stay few.
            return size
        return max(size, backend.round_size(self.shape))

    def _convert_pictures(self, inputs: Inputs, rows: Iterable[int]) -> Iterator[np.ndarray]:
        self._require_own_scale(np.zeros(1, np.uint8), inputs)
        return image_files.read_images(
            map(inputs.picture, rows),
            self.jpeg_oversampling * max(self.shape[:2]),
            lambda image: self._conform(image[None]),
            math.prod(self.shape[:2]),
        )

    def _convert_rows(self, inputs: Inputs, start: int, stop: int) -> np.ndarray:
        if self.layout is not None:
            arrays = {part.name: inputs.arrays[part.name][start:stop] for part in self.layout}
            return self.layout.pack(arrays, inputs.name, start)
        inputs.require_one_array()
        rows = inputs.rows(start, stop)
        if self.kind == "table":
            return self.table.coded(rows, inputs, start)
        require_no_text(inputs)
        if self.kind == "outputs":
            parts = (part for part in (inputs.logits, inputs.features) if part is not None)
            rows = np.hstack([rows, *(part[start:stop] for part in parts)], dtype=np.float64)
        with np.errstate(over="ignore"):  # The next check names a row that overflows.
            rows = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        require_finite(rows, inputs.name, start)
        if self.kind in ("embedding", "outputs"):
            return rows.astype(np.float32)
        self._require_own_scale(rows, inputs)
        if self.kind == "array":
            return rows.astype(self.dtype)
        rows = pixels.with_channel_axis(rows)
        scaled = rows.astype(np.float32) if self.value_range else pixels.to_byte_scale(rows)
        if scaled is None:
            raise BnnoodError(
                f"Found {rows.dtype} pixels from {rows.min():g} to {rows.max():g} in "
                f"{inputs.name}. Give uint8 from 0 to 255, uint16, or floats from 0 to 1."
            )
        return self._conform(scaled)

    def _conform(self, images: np.ndarray) -> np.ndarray:
        if self.resizing is not None:
            images = pixels.Resizing(*self.resizing)(images, self.shape)
        return pixels.conform(images, self.shape)

    def column_name(self, column: int) -> str:
        return self.table.column_name(column)

    def _is_single(self, array: np.ndarray) -> bool:
        shape = array.shape
        if self.kind != "image":
            return shape == self.shape
        if len(shape) == 2:
            # A table of embeddings has two axes too, so it takes more to pass for a grey image.
            is_bytes = self.given_shape is None and array.dtype == np.uint8
            return is_bytes or shape == (self.given_shape or self.shape)[:2]
        return len(shape) == 3 and shape[-1] in pixels.CHANNEL_COUNTS

    def _require_own_scale(self, rows: np.ndarray, inputs: Inputs) -> None:
        """Catch bytes given for fractions or the reverse, where there is no rule to convert."""
        if self.value_range is None:
            return
        low, high = self.value_range
        fitted_on_bytes = low >= 0 and 2 < high <= 255
        fitted_kind = np.dtype(self.dtype).kind
        has_fractions = rows.dtype.kind == "f" and np.any(rows % 1)
        in_unit_range = rows.min() >= 0 and rows.max() <= 1
        fractions_for_bytes = fitted_on_bytes and high > 100 and has_fractions and in_unit_range
        fractions_for_integers = fitted_kind != "f" and has_fractions
        bytes_for_floats = rows.dtype == np.uint8 and fitted_kind == "f" and not fitted_on_bytes
        overflows = fitted_kind in "iu" and not _within_limits(rows, self.dtype)
        if fractions_for_bytes or fractions_for_integers or bytes_for_floats or overflows:
            raise BnnoodError(
                f"The detector was fitted on {self.dtype} values from {low:g} to {high:g}, but got "
                f"{rows.dtype} values on another scale in {inputs.name}. Scale them as for fitting."
            )


def _with_parts(inputs: Inputs, layout: Layout) -> Inputs:
    """With a batch axis. The shapes of the rows are checked as they are packed."""
    names = [part.name for part in layout]
    if not set(names) <= inputs.arrays.keys():
        raise BnnoodError(
            f"The detector was fitted on the arrays {', '.join(names)}, but {inputs.name} has "
            f"{', '.join(inputs.arrays) or 'only one'}. Give the same dictionary or tuple."
        )
    arrays = {name: inputs.arrays[name] for name in names}
    if all(arrays[part.name].ndim == len(part.shape) for part in layout):
        arrays = {name: array[None] for name, array in arrays.items()}
        inputs = replace(inputs, ids=range(1), labels=None)
    require_rows(arrays, len(inputs), inputs.name)
    first = arrays.pop(names[0])
    return replace(inputs, array=first, others=OtherArrays(names[0], arrays, False, {}))


def _as_one_array(inputs: Inputs) -> Inputs:
    """Where no model takes several arrays, a tuple of one shape is a stack of examples."""
    others = inputs.others
    is_tuple = others is not None and others.first == "0" and not others.is_spare
    if is_tuple and len({array.shape for array in inputs.arrays.values()}) == 1:
        return Inputs(inputs.name, range(len(inputs.arrays)), np.stack([*inputs.arrays.values()]))
    inputs.require_one_array()
    return inputs


def _parts(widths: tuple[int, ...]) -> str:
    named = zip(("embeddings", "logits", "features"), widths, strict=True)
    return " and ".join(f"{name} of width {width}" for name, width in named if width)


def _within_limits(rows: np.ndarray, dtype: str) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= rows.min() and rows.max() <= limits.max)


def _batch_of(shape: tuple[int, ...]) -> str:
    return f"(N, {', '.join(map(str, shape))})"
