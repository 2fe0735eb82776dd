"""An input of several arrays, such as tokens and their mask, held as one row of numbers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bnnood.runtime.checks import require_finite
from bnnood.runtime.errors import BnnoodError

MASK = "attention_mask"


class Part(NamedTuple):
    name: str
    """Its key in a dictionary, in lower case, or its place in a tuple."""
    shape: tuple[int, ...]
    """For one input."""
    dtype: str
    is_sequence: bool
    """Whether its first axis is that of the mask, so that shorter ones can be padded."""
    is_mask: bool


class Layout(tuple[Part, ...]):
    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray], length: int | None = None) -> "Layout":
        """With `length`, sequences have room for that many places, and else for their own."""
        parts = []
        sequences, mask = sequences_among(arrays), mask_among(arrays)
        for name, array in arrays.items():
            shape = array.shape[1:]
            is_sequence = name in sequences
            shape = (length, *shape[1:]) if length and is_sequence else shape
            parts.append(Part(name, shape, _held_as(array.dtype), is_sequence, name == mask))
        return cls(parts)

    @classmethod
    def from_saved(cls, parts: Any) -> "Layout":
        return cls(Part(name, tuple(shape), *rest) for name, shape, *rest in parts)

    @property
    def width(self) -> int:
        return sum(math.prod(part.shape) for part in self)

    @property
    def dtype(self) -> str:
        return "float32" if any(part.dtype == "float32" for part in self) else "int32"

    @property
    def is_float(self) -> np.ndarray:
        """For each number of a row."""
        return np.concatenate([np.full(math.prod(x.shape), x.dtype == "float32") for x in self])

    def lengths(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of each input: up to the last place that its mask counts, and at least 1."""
        mask = next(arrays[part.name] for part in self if part.is_mask)
        return np.max((mask != 0) * np.arange(1, mask.shape[1] + 1), axis=1, initial=1)

    def cut(self, arrays: Mapping[str, np.ndarray], length: int) -> dict[str, np.ndarray]:
        sequences = {part.name: arrays[part.name][:, :length] for part in self if part.is_sequence}
        return dict(arrays) | sequences

    def pack(self, arrays: Mapping[str, np.ndarray], name: str, first_row: int = 0) -> np.ndarray:
        pieces = []
        for part in self:
            given = _in_shape(arrays[part.name], part, f"`{part.name}` of {name}")
            with np.errstate(over="ignore", invalid="ignore"):
                held = given.astype(part.dtype).astype(self.dtype)
            require_finite(held, f"`{part.name}` of {name}", first_row)
            is_lost = part.dtype != "float32" and not np.array_equal(held, given)
            if is_lost or (part.dtype == "float32" and given.dtype == np.uint8):
                raise BnnoodError(
                    f"`{part.name}` of {name} has {given.dtype} values from {given.min():g} to "
                    f"{given.max():g}, which cannot stand for {part.dtype} ones. Give it as for "
                    "fitting. Beside floats, whole numbers may go up to 16,777,216."
                )
            pieces.append(held.reshape(len(held), -1))
        return np.hstack(pieces)

    def unpack(self, rows: Any) -> dict[str, Any]:
        """From one row or a batch, in NumPy or in JAX."""
        arrays = {}
        start = 0
        for part in self:
            stop = start + math.prod(part.shape)
            shaped = rows[..., start:stop].reshape((*rows.shape[:-1], *part.shape))
            arrays[part.name] = shaped.astype(part.dtype)
            start = stop
        return arrays


def require_rows(arrays: Mapping[str, np.ndarray], count: int, name: str) -> None:
    for key, array in arrays.items():
        if array.shape[:1] != (count,):
            raise BnnoodError(
                f"There are {count:,} inputs in {name}, but `{key}` has the shape {array.shape}. "
                "Give each array a row for every input."
            )


def mask_among(arrays: Mapping[str, np.ndarray]) -> str | None:
    """By its name, or else as ones and then zeros beside tokens, which come first."""
    if MASK in arrays:
        return MASK if arrays[MASK].ndim == 2 else None
    tokens, *others = arrays
    if arrays[tokens].ndim != 2 or arrays[tokens].dtype.kind != "i":
        return None
    alike = (name for name in others if arrays[name].shape == arrays[tokens].shape)
    return next((name for name in alike if _is_ones_then_zeros(arrays[name])), None)


def sequences_among(arrays: Mapping[str, np.ndarray]) -> list[str]:
    """The names of a batch's mask and of the arrays that it is for."""
    mask = mask_among(arrays)
    alike = (name for name, x in arrays.items() if mask and x.shape[:2] == arrays[mask].shape)
    return [name for name in alike if not name.startswith("decoder")]


def _is_ones_then_zeros(rows: np.ndarray) -> bool:
    lengths = np.maximum(1, (rows != 0).sum(axis=1, keepdims=True))
    return np.array_equal(rows, np.arange(rows.shape[1]) < lengths)


def padded_to(sequences: np.ndarray, length: int) -> np.ndarray:
    """With zeros, which in a mask mean padding."""
    widths = [(0, 0), (0, length - sequences.shape[1])] + [(0, 0)] * (sequences.ndim - 2)
    return np.pad(sequences, widths)


def _in_shape(array: np.ndarray, part: Part, name: str) -> np.ndarray:
    if part.is_sequence and array.ndim > 1 and array.shape[1] <= part.shape[0]:
        array = padded_to(array, part.shape[0])
    if array.shape[1:] != part.shape:
        advice = "Truncate it to that length" if part.is_sequence else "Give it as for fitting"
        raise BnnoodError(
            f"The detector takes the shape {part.shape} for each input, but {name} has "
            f"{array.shape[1:]}. {advice}."
        )
    return array


def _held_as(dtype: np.dtype) -> str:
    if dtype.name in ("bool", "uint8"):
        return dtype.name
    return "float32" if dtype.kind == "f" else "int32"
