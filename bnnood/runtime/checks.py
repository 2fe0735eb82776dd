"""Checks on the arrays and numbers that users hand in."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.runtime.errors import BnnoodError

MAX_WIDTH = 8192
"""A covariance matrix of this width takes 0.5 GB, and minutes to diagonalise."""


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise BnnoodError(f"The entries of {name} differ in shape. Give them one shape.") from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise BnnoodError(f"Expected real numbers in {name}, but found {array.dtype} values.")
    return array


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
            f"NaN or infinity in row {bad[0] + first_row} of {name} (counting from 0). "
            "Repair or remove every such row."
        )
