"""Users' class labels and groups, as indices."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnnood.runtime.checks import as_array
from bnnood.runtime.errors import BnnoodError

_INVISIBLE = dict.fromkeys(
    map(ord, "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}")
)


def index_categories(values: ArrayLike, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, sorted, and each row's index among them."""
    array: Any = as_array(values)
    if array.shape not in ((count,), (count, 1)):
        raise BnnoodError(
            f"There are {count:,} inputs, but the shape of {name} is {array.shape}. Give one "
            "number or string for each input (for one-hot rows, take the argmax)."
        )
    array = array.ravel()
    if array.dtype.kind in "Of":
        missing = [row for row, value in enumerate(array) if is_missing(value)]
        if missing:
            raise BnnoodError(
                f"Row {missing[0]} of {name} is missing. Fill it in, or drop the row."
            )
        array = np.asarray(array.tolist())
    if array.dtype.kind not in "biuf":
        array = array.astype(str)
    distinct, indices = np.unique(array, return_inverse=True)
    if distinct.dtype.kind == "U":
        distinct, indices = _merge_look_alikes(distinct, indices)
    return distinct, indices.astype(np.int32)


def _merge_look_alikes(names: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kinds of space, invisible marks and ways to store an accent do not make another name."""
    visible = (unicodedata.normalize("NFC", name).translate(_INVISIBLE) for name in names)
    merged, merged_index = np.unique([" ".join(x.split()) for x in visible], return_inverse=True)
    return (names, indices) if len(merged) == len(names) else (merged, merged_index[indices])


def require_one_spelling(names: np.ndarray, what: str) -> None:
    first_spellings: dict[str, str] = {}
    for name in map(str, names):
        first = first_spellings.setdefault(name.casefold(), name)
        if first != name and len(name) > 1:
            raise BnnoodError(
                f"The {what} {first!r} and {name!r} differ only in letter case. Spell them alike "
                "if they are the same, or rename one."
            )


def is_missing(value: Any) -> bool:
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))
