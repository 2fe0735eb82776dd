"""Each input's class, from an argument, a column or the folder that it is in."""

import re
import unicodedata
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.runtime.checks import as_array
from bnnood.runtime.errors import BnnoodError

UNLABELLED = -1
_LONG_LABEL = 64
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
        loose = inputs.ids[int(targets.argmin())]
        raise BnnoodError(
            f"The subfolders of {inputs.name} name classes, but {loose} is "
            f"in none of them. Move such files into one, or ignore the subfolders with {_IGNORE}."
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


def label_array(labels: list[Any]) -> np.ndarray:
    """Long texts stay objects, or else each input's label would take the room of the longest."""
    is_long = any(isinstance(label, str) and len(label) > _LONG_LABEL for label in labels)
    return np.array(labels, object if is_long else None)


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
    cells = _as_cells(values, count, name)
    distinct = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
    spelled = _spelled_alike(distinct)
    classes = sorted(set(spelled))
    place = {label: number for number, label in enumerate(classes)}
    index = {cell: place[label] for cell, label in zip(distinct, spelled, strict=True)}
    return label_array(classes), np.array([index.get(x, UNLABELLED) for x in cells], np.int32)


def _as_cells(values: Any, count: int, name: str) -> list[Any]:
    """One Python value for each input. NumPy would pad each text to the longest."""
    is_plain = isinstance(values, list | tuple) and not all(hasattr(x, "shape") for x in values)
    try:
        array = np.array(values, object) if is_plain else as_array(values)
    except ValueError as error:  # Arrays of several lengths.
        raise _several_labels(name) from error
    if array.shape not in ((count,), (count, 1)):
        raise BnnoodError(
            f"There are {count:,} inputs, but the shape of {name} is {array.shape}. Give one "
            "number or string for each input. For one-hot rows, take the argmax; multi-label "
            "data are not supported."
        )
    cells = array.ravel().tolist()
    if array.dtype != object:
        return cells
    if any(
        isinstance(cell, list | tuple | set | dict) or getattr(cell, "ndim", 0) for cell in cells
    ):
        raise _several_labels(name)
    return [cell.item() if hasattr(cell, "item") else cell for cell in cells]


def _several_labels(name: str) -> BnnoodError:
    return BnnoodError(
        f"Some of {name} are lists, and multi-label data are not supported. Give one number or "
        "string for each input."
    )


def _spelled_alike(labels: list[Any]) -> list[Any]:
    """`1`, `1.0` and `"1"` are one label. So are names that differ only in what cannot be seen."""
    if all(isinstance(label, Real) for label in labels):
        return labels
    names = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
    visible = (unicodedata.normalize("NFC", name).translate(_INVISIBLE) for name in names)
    plain = [re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(name.split())) for name in visible]
    has_numbers = any(isinstance(label, Real) for label in labels)
    if has_numbers and all(re.fullmatch(r"-?(0|[1-9]\d{0,14})", name) for name in plain):
        return [int(name) for name in plain]
    return plain if len(set(plain)) < len(plain) else names


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or str(value) in ("nan", "<NA>", "NaT")


def _require_all(indices: np.ndarray, name: str) -> None:
    if UNLABELLED in indices:
        raise BnnoodError(
            f"Row {indices.argmin()} of {name} is missing. Fill it in, or drop the row."
        )
