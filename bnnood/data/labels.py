"""Each input's class, from an argument, a column or the folder that it is in."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.runtime.checks import as_array
from bnnood.runtime.errors import BnnoodError

UNLABELLED = -1
_IGNORE = "--no-labels (labels=False)"
_INVISIBLE = dict.fromkeys(
    map(ord, "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}")
)


class GivenLabels(NamedTuple):
    classes: np.ndarray
    targets: np.ndarray
    """Each input's index among the classes, or `UNLABELLED`."""

    def names(self, indices: np.ndarray) -> np.ndarray:
        """The user's labels. With any that are missing, these are objects, and those are None."""
        if np.all(indices != UNLABELLED):
            return self.classes[indices]
        return np.array([*self.classes.tolist(), None], object)[indices]


def given_labels(inputs: Inputs, given: Any) -> GivenLabels:
    """Some or all of them may be missing."""
    values = _own_labels(inputs) if given is None else given
    if values is None or values is False:
        values = [None] * len(inputs)
    classes, targets = _index(values, len(inputs), "the labels")
    if classes.dtype.kind == "f":
        if np.any(classes % 1):
            raise BnnoodError("Labels must be classes, not measurements. Give names or integers.")
        classes = classes.astype(np.int64)  # A gap makes pandas hold integers as floats.
    return GivenLabels(classes, targets)


def labels_of(inputs: Inputs, given: Any) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """The classes to fit on, and each input's index among them. One class is as good as none."""
    classes, targets = given_labels(inputs, given)
    if not len(classes):
        return None, None
    if given is None and inputs.folder is not None and UNLABELLED in targets:
        raise BnnoodError(
            f"The subfolders of {inputs.name} name classes, but {inputs.ids[targets.argmin()]} is "
            f"in none of them. Move such images into one, or ignore the subfolders with {_IGNORE}."
        )
    _require_all(targets, "the labels")
    if given is None:
        require_one_spelling(classes, "labels")
    if len(classes) > max(20, len(inputs) // 2):
        raise BnnoodError(
            f"There are {len(classes):,} distinct labels for {len(inputs):,} inputs, too many to "
            f"be classes. Leave them out: {_IGNORE}."
        )
    return (classes, targets) if len(classes) > 1 else (None, None)


def index_categories(values: Any, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, sorted, and each row's index among them. None may be missing."""
    distinct, indices = _index(values, count, name)
    _require_all(indices, name)
    return distinct, indices


def require_one_spelling(names: np.ndarray, what: str) -> None:
    first_spellings: dict[str, str] = {}
    for name in map(str, names):
        first = first_spellings.setdefault(name.casefold(), name)
        if first != name and len(name) > 1:
            raise BnnoodError(
                f"The {what} {first!r} and {name!r} differ only in letter case. Spell them alike "
                "if they are the same, or rename one."
            )


def _own_labels(inputs: Inputs) -> Any:
    if inputs.folder is None:
        return inputs.labels
    return [name.split("/")[0] if "/" in name else None for name in inputs.ids]


def _index(values: Any, count: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    # NumPy would turn a NaN in a list of text into the label "nan".
    has_text = isinstance(values, list | tuple) and any(isinstance(x, str) for x in values)
    array = np.array(values, object) if has_text else as_array(values)
    if array.shape not in ((count,), (count, 1)):
        raise BnnoodError(
            f"There are {count:,} inputs, but the shape of {name} is {array.shape}. Give one "
            "number or string for each input (for one-hot rows, take the argmax)."
        )
    is_present = np.array([not _is_missing(value) for value in array.ravel().tolist()], bool)
    present = array.ravel()[is_present]
    if present.dtype.kind in "Of":
        present = np.asarray(present.tolist())
    if present.dtype.kind not in "biuf":
        present = present.astype(str)
    distinct, found = np.unique(present, return_inverse=True)
    if distinct.dtype.kind == "U":
        distinct, found = _merge_look_alikes(distinct, found)
    indices = np.full(count, UNLABELLED, np.int32)
    indices[is_present] = found
    return distinct, indices


def _merge_look_alikes(names: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Kinds of space, invisible marks and ways to store an accent do not make another name."""
    visible = (unicodedata.normalize("NFC", name).translate(_INVISIBLE) for name in names)
    merged, merged_index = np.unique([" ".join(x.split()) for x in visible], return_inverse=True)
    return (names, indices) if len(merged) == len(names) else (merged, merged_index[indices])


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def _require_all(indices: np.ndarray, name: str) -> None:
    if UNLABELLED in indices:
        raise BnnoodError(
            f"Row {indices.argmin()} of {name} is missing. Fill it in, or drop the row."
        )
