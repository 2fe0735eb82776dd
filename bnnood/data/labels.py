"""Each input's class, from an argument, a column or the folder that it is in."""

from typing import Any

import numpy as np

from bnnood.data.categories import index_categories, require_one_spelling
from bnnood.data.inputs import Inputs
from bnnood.runtime.errors import BnnoodError

_IGNORE = "--no-labels (labels=False)"


def labels_of(inputs: Inputs, given: Any) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """The classes and each input's index among them. One class is as good as none."""
    values = given
    if given is None:
        values = inputs.labels if inputs.folder is None else _subfolders(inputs)
    if values is None or values is False:
        return None, None
    classes, targets = index_categories(values, len(inputs), "the labels")
    if classes.dtype.kind == "f" and np.any(classes % 1):
        raise BnnoodError(f"Labels must be classes, not measurements. Leave them out: {_IGNORE}.")
    if given is None:
        require_one_spelling(classes, "labels")
    if len(classes) > max(20, len(inputs) // 2):
        raise BnnoodError(
            f"There are {len(classes):,} distinct labels for {len(inputs):,} inputs, too many to "
            f"be classes. Leave them out: {_IGNORE}."
        )
    return (classes, targets) if len(classes) > 1 else (None, None)


def _subfolders(inputs: Inputs) -> list[str] | None:
    loose = [name for name in inputs.ids if "/" not in name]
    if loose and len(loose) < len(inputs):
        raise BnnoodError(
            f"The subfolders of {inputs.name} name classes, but {loose[0]} is in none of them. "
            f"Move such images into one, or ignore the subfolders with {_IGNORE}."
        )
    return None if loose else [name.split("/")[0] for name in inputs.ids]
