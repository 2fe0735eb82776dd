"""The fixed conversion from a user's inputs to an encoder's, decided once and saved."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from bnnood.data import image_files, pixels
from bnnood.data.cells import is_date, is_number, level_of
from bnnood.data.inputs import Inputs, as_single
from bnnood.runtime.checks import MAX_WIDTH, require_finite
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import power_of_two_below

MIN_SIDE, MAX_SIDE = 8, 64
"""The range of sides that a network trained here works at."""
_CHUNK_NUMBERS = 2**22
_CHUNK_ROWS = 4096
_SURVEYED_FILES = 500
_FEW_LEVELS = 10
_LARGEST = float(np.finfo(np.float32).max)


class Conversion(NamedTuple):
    kind: Literal["image", "embedding", "table", "array"]
    """A "table" may hold gaps and categories. An "array" goes to the user's own model as it is."""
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
    """For each column of a table, its categories if it holds text."""
    takes_gaps: bool = False
    """Whether NaN in an array is a gap. In a CSV or a frame it always is."""

    def batched(self, inputs: Inputs) -> Inputs:
        """Add the batch axis to a lone input, and refuse inputs of the wrong kind or shape."""
        if inputs.array is None:
            if self.kind != "image":
                raise BnnoodError(
                    f"This detector takes arrays of shape {_batch_of(self.shape)}, not image "
                    "files. Convert them as you did for fitting."
                )
            return inputs
        shape = inputs.array.shape
        if self._is_single(inputs):
            inputs, shape = as_single(inputs), (1, *shape)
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
            self._column_order(inputs)  # It names the columns that differ, if they have names.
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
        given = 0 if inputs.array is None else inputs.array[0].size
        numbers_in_one = max(given, int(np.prod(self.shape)))
        size = min(power_of_two_below(_CHUNK_NUMBERS // numbers_in_one), _CHUNK_ROWS)
        for start in range(0, len(inputs), size):
            yield self.convert(inputs, start, min(start + size, len(inputs)))

    def convert(self, inputs: Inputs, start: int, stop: int) -> np.ndarray:
        if inputs.array is None:
            self._require_own_scale(np.zeros(1, np.uint8), inputs)
            paths = map(inputs.path, range(start, stop))
            images = (image_files.read_image(path, self.shape[0])[None] for path in paths)
            return np.concatenate([pixels.conform(image, self.shape) for image in images])
        rows = inputs.rows(start, stop)
        if self.kind == "table":
            return self._table_rows(rows, inputs, start)
        _require_no_text(inputs, range(rows.shape[-1]))
        with np.errstate(over="ignore"):  # The next check names a row that overflows.
            rows = rows.astype(np.float32) if rows.dtype.kind == "f" else rows
        require_finite(rows, inputs.name, start)
        if self.kind == "embedding":
            return rows[:, self._column_order(inputs)].astype(np.float32)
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
        return pixels.conform(scaled, self.shape)

    def _table_rows(self, rows: np.ndarray, inputs: Inputs, start: int) -> np.ndarray:
        """In float64, and with each category as its index among the fitted ones, or as -1."""
        order = np.arange(self.shape[0])[self._column_order(inputs)]
        values = rows[:, order].astype(np.float64)
        may_have_gaps = self.takes_gaps or inputs.levels is not None
        is_refused = np.abs(values) > _LARGEST if may_have_gaps else ~(np.abs(values) <= _LARGEST)
        if is_refused.any():
            require_finite(np.where(is_refused, np.nan, 0), inputs.name, start)
        fitted_levels = self.levels or (None,) * len(order)
        numeric = [given for given, own in zip(order, fitted_levels, strict=True) if own is None]
        _require_no_text(inputs, numeric)
        for place, own in enumerate(fitted_levels):
            if own is not None:
                given = (inputs.levels or {}).get(order[place])
                values[:, place] = _recoded(values[:, place], given, own)
        return values

    def cell(self, inputs: Inputs, row: int, column: int) -> str | None:
        """What the user's table holds in a fitted column, or None for a gap."""
        given = np.arange(self.shape[0])[self._column_order(inputs)][column]
        value = inputs.rows(row, row + 1)[0, given]
        if np.isnan(value):
            return None
        levels = (inputs.levels or {}).get(given)
        return level_of(value) if levels is None else levels[int(value)]

    def column_name(self, column: int) -> str:
        return self.columns[column] if self.columns else f"column {column}"

    def _is_single(self, inputs: Inputs) -> bool:
        assert inputs.array is not None
        shape = inputs.array.shape
        if self.kind != "image":
            return shape == self.shape
        if len(shape) == 2:
            # A table of embeddings has two axes too, so it takes more to pass for a grey image.
            is_bytes = self.given_shape is None and inputs.array.dtype == np.uint8
            return is_bytes or shape == (self.given_shape or self.shape)[:2]
        return len(shape) == 3 and shape[-1] in pixels.CHANNEL_COUNTS

    def _column_order(self, inputs: Inputs) -> slice | list[int]:
        fitted = self.columns
        given = inputs.columns
        if not fitted or not given or tuple(given) == fitted or not set(fitted) & set(given):
            return slice(None)
        if sorted(fitted) != sorted(given) or len(set(fitted)) < len(fitted):
            differing = ", ".join(sorted(set(fitted) ^ set(given))[:4]) or "repeated names"
            raise BnnoodError(
                f"The columns of {inputs.name} differ from the fitted ones ({differing}). "
                "Use the same names."
            )
        place = {name: index for index, name in enumerate(given)}
        return [place[name] for name in fitted]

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


def _require_no_text(inputs: Inputs, columns: Iterable[int]) -> None:
    if not inputs.levels:
        return
    assert inputs.columns is not None
    for column in inputs.levels.keys() & set(columns):
        text = next(level for level in inputs.levels[column] if not is_number(level))
        raise BnnoodError(
            f"Column {inputs.columns[column]} of {inputs.name} holds {text[:40]!r}, where the "
            "detector takes numbers. Correct it, or fit again on a table like this one."
        )


def _recoded(codes: np.ndarray, given: Sequence[str] | None, fitted: Sequence[str]) -> np.ndarray:
    index = {level: number for number, level in enumerate(fitted)}
    is_present = ~np.isnan(codes)
    distinct, position = np.unique(codes[is_present], return_inverse=True)
    names = [level_of(code) if given is None else given[int(code)] for code in distinct]
    recoded = codes.copy()
    recoded[is_present] = np.array([index.get(name, -1) for name in names])[position]
    return recoded


def _within_limits(rows: np.ndarray, dtype: str) -> bool:
    limits = np.iinfo(dtype)
    return bool(limits.min <= rows.min() and rows.max() <= limits.max)


def _batch_of(shape: tuple[int, ...]) -> str:
    return f"(N, {', '.join(map(str, shape))})"


def for_embeddings(inputs: Inputs) -> Conversion:
    assert inputs.array is not None
    width = inputs.array.shape[1]
    if width > MAX_WIDTH:
        raise BnnoodError(
            f"Embeddings of width {width:,} are over the limit of {MAX_WIDTH:,}. Pool them, or "
            "if they are flattened images, give them the shape (N, height, width, channels)."
        )
    return Conversion("embedding", (width,), columns=tuple(inputs.columns or ()) or None)


def for_table(inputs: Inputs) -> Conversion:
    """Categories that are dates, or that mostly occur once, are left out by being given none."""
    plain = for_embeddings(inputs)
    levels: list[Sequence[str] | None] = [None] * plain.shape[0]
    for column, found in (inputs.levels or {}).items():
        is_identifier = len(found) > max(_FEW_LEVELS, len(inputs) / 2)
        levels[column] = () if is_identifier or all(map(is_date, found)) else found
    has_gaps = any(np.isnan(rows).any() for _, rows in _pieces(inputs))
    return plain._replace(
        kind="table", levels=tuple(levels) if inputs.levels else None, takes_gaps=has_gaps
    )


def for_own_model(inputs: Inputs) -> Conversion:
    if inputs.array is None:
        raise BnnoodError("Your own model needs arrays, preprocessed as for its training.")
    dtype = "float32" if inputs.array.dtype.kind == "f" else inputs.array.dtype.name
    return Conversion("array", inputs.array.shape[1:], None, _value_range(inputs), dtype)


def for_network(inputs: Inputs, side: int | None = None) -> Conversion:
    """For a network trained here: square images, near their own size unless `side` is given."""
    own_side, is_grey = survey_images(inputs)
    side = side or int(np.clip(own_side, MIN_SIDE, MAX_SIDE))
    shape = (side, side, 1 if is_grey else 3)
    if inputs.array is None:
        return Conversion("image", shape)
    given_shape = pixels.with_channel_axis(inputs.rows(0, 1)).shape[1:]
    value_range = _value_range(inputs)
    if pixels.to_byte_scale(np.array(value_range, inputs.array.dtype)) is not None:
        return Conversion("image", shape, given_shape)
    if given_shape[-1] == 4:
        raise BnnoodError("Four channels are read as RGBA: give uint8, or floats from 0 to 1.")
    return Conversion("image", shape, given_shape, value_range)


def survey_images(inputs: Inputs) -> tuple[int, bool]:
    """The typical longer side, and whether the images are grey."""
    if inputs.array is not None:
        _, height, width, channels = pixels.with_channel_axis(inputs.rows(0, 1)).shape
        return max(height, width), channels == 1
    rows = range(0, len(inputs), max(1, len(inputs) // _SURVEYED_FILES))
    headers = [image_files.read_header(inputs.path(row)) for row in rows]
    return int(np.median([h.side for h in headers])), all(h.is_grey for h in headers)


def _value_range(inputs: Inputs) -> tuple[float, float]:
    extremes = []
    for start, rows in _pieces(inputs):
        require_finite(rows, inputs.name, start)
        extremes += [rows.min(), rows.max()]
    return float(min(extremes)), float(max(extremes))


def _pieces(inputs: Inputs) -> Iterator[tuple[int, np.ndarray]]:
    """An array's rows, a bounded number at a time, each piece with its first row's number."""
    assert inputs.array is not None
    size = max(1, _CHUNK_NUMBERS // inputs.array[0].size)
    for start in range(0, len(inputs), size):
        yield start, inputs.rows(start, start + size)
