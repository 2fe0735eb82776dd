"""The labels to audit. Unlike those of a detector, some may be missing."""

from typing import Any, NamedTuple

import numpy as np

from bnnood.data.categories import index_categories, is_missing, require_one_spelling
from bnnood.data.inputs import Inputs
from bnnood.runtime.checks import as_array
from bnnood.runtime.errors import BnnoodError

UNLABELLED = -1
MAX_CLASSES = 2000
MAX_INPUTS_TIMES_CLASSES = 100_000_000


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
    values = _own_labels(inputs) if given is None else given
    targets = np.full(len(inputs), UNLABELLED, np.int32)
    if values is None or values is False:
        return GivenLabels(np.empty(0, object), targets)
    # NumPy would turn a NaN in a list of text into the label "nan".
    array = np.array(values, object) if isinstance(values, list | tuple) else as_array(values)
    if array.shape not in ((len(inputs),), (len(inputs), 1)):
        index_categories(array, len(inputs), "the labels")  # It names the fault.
    array = array.ravel()
    present = np.array([not _is_blank(value) for value in array.tolist()])
    if not present.any():
        return GivenLabels(np.empty(0, object), targets)
    classes, targets[present] = index_categories(array[present], int(present.sum()), "the labels")
    require_one_spelling(classes, "labels")
    if classes.dtype.kind == "f":
        if np.any(classes % 1):
            raise BnnoodError("Labels must be classes, not measurements. Give names or integers.")
        classes = classes.astype(np.int64)  # A gap makes pandas hold integers as floats.
    _require_room(len(classes), len(inputs))
    return GivenLabels(classes, targets)


def _own_labels(inputs: Inputs) -> Any:
    if inputs.folder is None:
        return inputs.labels
    return [name.split("/")[0] if "/" in name else None for name in inputs.ids]


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _require_room(classes: int, inputs: int) -> None:
    if classes > MAX_CLASSES:
        raise BnnoodError(
            f"There are {classes:,} distinct labels, and the limit is {MAX_CLASSES:,}. Check that "
            "they are classes and not names, or audit some of the classes at a time."
        )
    if classes * inputs > MAX_INPUTS_TIMES_CLASSES:
        raise BnnoodError(
            f"With {classes:,} classes, the limit is {MAX_INPUTS_TIMES_CLASSES // classes:,} "
            f"inputs, and there are {inputs:,}. Audit a part at a time."
        )
