"""Checks on the arrays and numbers that users hand in."""

import math
import sys
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.runtime.errors import BnnoodError

MAX_WIDTH = 8192
"""A covariance matrix of this width takes 0.5 GB, and minutes to diagonalise."""
MAX_FIT_BYTES = 8 * 2**30


def as_array(values: Any) -> np.ndarray:
    """As `np.asarray`, but also for PyTorch's tensors on any device and of any precision."""
    torch = sys.modules.get("torch")  # Whoever has a tensor has imported it.
    if torch is not None and isinstance(values, torch.Tensor):
        is_narrow = values.is_floating_point() and values.itemsize < 4
        return (values.float() if is_narrow else values).numpy(force=True)
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if torch is not None and is_list and isinstance(values[0], torch.Tensor):
        return np.asarray([as_array(value) for value in values])
    return np.asarray(values)


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = as_array(values)
        if array.dtype == object:  # What a frame of mixed types gives.
            array = np.asarray(array.tolist())
    except ValueError as error:
        raise BnnoodError(f"The entries of {name} differ in shape. Give them one shape.") from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise BnnoodError(f"Expected real numbers in {name}, but found {array.dtype} values.")
    return array


def sizes_apart(size: float, limit: float) -> tuple[str, str]:
    """Two numbers of bytes in words. The first is rounded up, so that it reads as the larger."""
    return f"{math.ceil(100 * size / 2**30) / 100:,g} GiB", f"{limit / 2**30:,g} GiB"


def require_room(size: int, name: str) -> None:
    if size > MAX_FIT_BYTES:
        found, limit = sizes_apart(size, MAX_FIT_BYTES)
        raise BnnoodError(
            f"Fitting holds its inputs in memory, and {name} would take {found}; the limit is "
            f"{limit}. Fit on a random subset."
        )


def require_whole(name: str, value: Any, least: int, most: int | None = None) -> None:
    is_whole = isinstance(value, Integral)
    if is_whole and value >= least and (most is None or value <= most):
        return
    allowed = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise BnnoodError(f"{name} is {value!r}. Give a whole number {allowed}.")


def require_choice(what: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise BnnoodError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices)}.")


def require_seed(seed: Any) -> None:
    require_whole("seed", seed, 0, 2**32 - 1)


def require_finite(array: np.ndarray, name: str, first_row: int = 0) -> None:
    if array.dtype.kind != "f":
        return
    bad = np.flatnonzero(~np.isfinite(array).all(axis=tuple(range(1, array.ndim))))
    if len(bad):
        raise BnnoodError(
            f"NaN or infinity in row {bad[0] + first_row} of {name} (counting from 0), or a "
            "number beyond 3e38, which is infinite in float32. Repair or remove every such row."
        )
