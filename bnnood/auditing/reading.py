"""One pass over the inputs, which turns each into a point whose distances mean something."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from bnnood.data import copies, survey
from bnnood.data.conversion import Conversion
from bnnood.data.images import pixels
from bnnood.data.inputs import Inputs
from bnnood.data.labels import UNLABELLED
from bnnood.data.tables.column import plain_names
from bnnood.data.tables.reading import without_features
from bnnood.features.columns import is_continuous
from bnnood.features.source import Source, SourceOptions
from bnnood.features.sources import SOURCES, choose_source
from bnnood.runtime.checks import require_room
from bnnood.runtime.errors import BnnoodError, listed, warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")

PIXELS = "pixels"
_PIXEL_SIDE = 32
_SKETCH_SIDE = 16
_LEAST_CONTRAST = 4.0
"""Of 255. A blank image's noise is not magnified beyond this."""
_SURVEYED_ROWS = 1000
_FEWEST_OTHERS = 5


class Reading(NamedTuple):
    """Each array has a row for each input."""

    kind: Literal["photographs", "pixels", "embeddings", "table"]
    points: np.ndarray
    fingerprints: np.ndarray | None
    """None if identical rows are chance, and not copies."""
    sketches: np.ndarray | None
    """In which near copies lie close together. None for a table of categories and counts."""
    conversion: Conversion
    column_origins: np.ndarray | None = None


def read_inputs(inputs: Inputs, encoder: PathLike | None) -> Reading:
    if not inputs.are_images:
        if encoder is not None:
            raise BnnoodError(f"{inputs.name} holds rows, which need no encoder. Leave it out.")
        return _read_rows(inputs)
    side, is_grey = survey.survey_images(inputs)
    # Small grey images are mostly characters, which pixels tell apart at far less cost.
    is_small = side < _PIXEL_SIDE or (is_grey and side <= survey.MAX_SIDE)
    wants_pixels = str(encoder).lower() == PIXELS
    if wants_pixels or (encoder is None and (is_small or _is_unscaled(inputs, side))):
        logger.info("Encoder: pixels. For photographs, however small, give --encoder dinov2.")
        side = int(np.clip(side, survey.MIN_SIDE, _PIXEL_SIDE))
        return _read_images(inputs, survey.for_network(inputs, side), None)
    source = SOURCES["pretrained"].choose(inputs, SourceOptions(encoder or "dinov2", as_given=True))
    if source is None:
        raise BnnoodError(f"An audit's encoders are dinov2, its folder, and pixels; not {encoder}.")
    return _read_images(inputs, source.conversion, source)


def without_copies_of_label(inputs: Inputs, targets: np.ndarray, chosen: Iterable[Any]) -> Inputs:
    """A column that was made from the labels, or they from it, vouches for each wrong one."""
    if inputs.array is None or inputs.array.ndim != 2 or inputs.logits is not None:
        return inputs
    rows = np.flatnonzero(targets != UNLABELLED)
    first_rows = rows[:_SURVEYED_ROWS]
    table = survey.for_embeddings(inputs).table
    kept = plain_names(chosen)
    repeats = {}
    for column, first_values in enumerate(inputs.array[first_rows].T):
        is_category = column in (inputs.levels or {})
        if not _go_together(first_values, targets[first_rows], is_category):
            continue
        values = inputs.array[rows, column]
        name = table.column_name(column).removeprefix("column ")
        if name not in kept and _repeats_label(values, targets[rows], is_category):
            repeats[column] = name
    if not 0 < len(repeats) < inputs.array.shape[1]:
        return inputs
    warn(
        f"Column {listed(list(repeats.values()))} repeats the label, and would vouch for every "
        "wrong one, so it is left out. To keep it, give --column NAME=feature (columns=)."
    )
    return without_features(inputs, repeats)


def _repeats_label(values: np.ndarray, targets: np.ndarray, is_category: bool) -> bool:
    """A column that is mostly empty, constant or new goes with any labels."""
    _, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < max(len(values) / 2, 3 * len(counts), 1):
        return False
    varies = counts.sum() - counts.max() >= _FEWEST_OTHERS and np.ptp(targets) > 0
    return bool(varies) and _go_together(values, targets, is_category)


def _go_together(values: np.ndarray, targets: np.ndarray, is_category: bool) -> bool:
    """Whether each label has just one value, or each category just one label."""
    is_present = ~np.isnan(values)
    distinct, codes = np.unique(values[is_present], return_inverse=True)
    pairs = len(np.unique(targets[is_present] * np.int64(len(distinct)) + codes))
    return pairs == len(np.unique(targets[is_present])) or (is_category and pairs == len(distinct))


def _is_unscaled(inputs: Inputs, side: int) -> bool:
    """DINOv2 cannot take values that do not say what white is, such as standardised ones."""
    return side <= survey.MAX_SIDE and survey.for_network(inputs).value_range is not None


def _read_images(inputs: Inputs, conversion: Conversion, source: Source | None) -> Reading:
    parts = []
    with progress_bar("Encoding" if source else "Reading", len(inputs), "image") as bar:
        for images in conversion.chunks(inputs):
            points = source.encode(images).inputs if source else images.reshape(len(images), -1)
            require_room(4 * points[0].size * len(inputs), inputs.name)
            sketches = _sketches(images, conversion)
            parts.append((points.astype(np.float32), copies.fingerprints(images), sketches))
            bar.update(len(images))
    points, fingerprints, sketches = join_rows(parts)
    if source is None:
        return Reading("pixels", points, fingerprints, sketches, conversion)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Reading("photographs", points, fingerprints, sketches, conversion)


def _sketches(images: np.ndarray, conversion: Conversion) -> np.ndarray:
    """So small that resizing and compression leave them alone, and all of one contrast."""
    if conversion.value_range:
        images = np.interp(images, conversion.value_range, (0, 255)).astype(np.float32)
    side = min(_SKETCH_SIDE, images.shape[1])
    small = pixels.conform(images, (side, side, images.shape[-1])).astype(np.float32)
    centred = small - small.mean(axis=(1, 2), keepdims=True)
    # A flat colour is all that tells some images apart, so a little of it is kept.
    flat = (centred + (small - centred) / 10).reshape(len(small), -1)
    return flat / (centred.std(axis=(1, 2, 3))[:, None] + _LEAST_CONTRAST)


def _read_rows(inputs: Inputs) -> Reading:
    if inputs.logits is not None:
        logger.info("The logits go unused, since their model may have learned these very labels.")
    inputs = replace(inputs, logits=None, features=None)
    source = choose_source(inputs, SourceOptions())
    chunks = list(source.conversion.chunks(inputs))
    points = np.concatenate([source.encode(chunk).inputs for chunk in chunks])
    rows = np.concatenate(chunks)
    if source.feature_kind == "embeddings":
        fingerprints = copies.fingerprints(rows)
        return Reading("embeddings", points, fingerprints, points, source.conversion)
    fingerprints = copies.fingerprints(rows)
    are_natural = copies.repeat_by_nature(rows, fingerprints)
    if are_natural:
        logger.info("These columns allow so few rows that identical ones do not count as copies.")
    is_measured = not are_natural and is_continuous(points[:_SURVEYED_ROWS])
    return Reading(
        "table",
        points,
        None if are_natural else fingerprints,
        points if is_measured else None,
        source.conversion,
        source.column_origins,
    )
