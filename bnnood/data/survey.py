"""A look at the ordinary inputs, which decides their `Conversion`."""

from collections.abc import Iterator

import numpy as np

from bnnood.data.conversion import CHUNK_NUMBERS, Conversion
from bnnood.data.images import image_files, pixels
from bnnood.data.inputs import Inputs
from bnnood.runtime.checks import MAX_WIDTH, require_finite
from bnnood.runtime.errors import BnnoodError

MIN_SIDE, MAX_SIDE = 8, 64
"""The range of sides that a network trained here works at."""
_SURVEYED_FILES = 500
_MEASURED_FILES = 21


def for_embeddings(inputs: Inputs) -> Conversion:
    assert inputs.array is not None
    width = inputs.array.shape[1]
    if width > MAX_WIDTH:
        raise BnnoodError(
            f"Embeddings of width {width:,} are over the limit of {MAX_WIDTH:,}. Pool them, or "
            "if they are flattened images, give them the shape (N, height, width, channels)."
        )
    columns = tuple(inputs.columns or ()) or None
    return Conversion("embedding", (width,), columns=columns, schema=inputs.schema)


def for_own_model(inputs: Inputs) -> Conversion:
    assert inputs.array is not None
    dtype = "float32" if inputs.array.dtype.kind == "f" else inputs.array.dtype.name
    columns = tuple(inputs.columns or ()) or None
    shape = inputs.array.shape[1:]
    return Conversion(
        "array", shape, None, _value_range(inputs), dtype, columns, schema=inputs.schema
    )


def for_outputs(inputs: Inputs) -> Conversion:
    widths = inputs.output_widths
    if max(widths) > MAX_WIDTH:
        raise BnnoodError(
            f"Outputs of width {max(widths):,} are over the limit of {MAX_WIDTH:,}. Pool them."
        )
    return Conversion("outputs", (sum(widths),), output_widths=widths)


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
    headers = [image_files.read_header(inputs.picture(row)) for row in rows]
    return int(np.median([h.side for h in headers])), all(h.is_grey for h in headers)


def image_sizes(inputs: Inputs) -> list[tuple[int, int]]:
    """Of some of the images, evenly spread."""
    rows = np.unique(np.linspace(0, len(inputs) - 1, _MEASURED_FILES).astype(int))
    return [image_size(inputs, row) for row in rows.tolist()]


def image_size(inputs: Inputs, row: int) -> tuple[int, int]:
    """The height and the width, when it is upright."""
    if inputs.array is None:
        return image_files.upright_size(inputs.picture(row))
    _, height, width, _ = pixels.with_channel_axis(inputs.rows(row, row + 1)).shape
    return height, width


def _value_range(inputs: Inputs) -> tuple[float, float]:
    extremes = []
    for start, rows in _pieces(inputs):
        require_finite(rows, inputs.name, start)
        extremes += [rows.min(), rows.max()]
    return float(min(extremes)), float(max(extremes))


def _pieces(inputs: Inputs) -> Iterator[tuple[int, np.ndarray]]:
    """An array's rows, a bounded number at a time, each piece with its first row's number."""
    assert inputs.array is not None
    size = max(1, CHUNK_NUMBERS // inputs.array[0].size)
    for start in range(0, len(inputs), size):
        yield start, inputs.rows(start, start + size)
