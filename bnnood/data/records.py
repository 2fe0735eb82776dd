"""Inputs that come with named parts: an `.npz`, a dictionary, or a `bnnood.Output`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from bnnood.nn.sampler import Output
from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError

Record = dict[str, Any]
"""`INPUT`, perhaps `OTHERS`, and any of `_ABOUT`."""
INPUT = "input"
OTHERS = "others"
_OWN_NAMES = ("image", "embedding")
_OTHER_NAMES = ("pixel_value", "input_id", INPUT)
_ABOUT = ("label", "group", "id", "logit", "feature")
_MOST_IN_A_TUPLE = 8


class OtherArrays(NamedTuple):
    """What came beside the inputs. Only the user's own model may have a use for it."""

    first: str
    """The name of the inputs themselves. In a tuple, names are places: "0", "1" and so on."""
    arrays: dict[str, Any]
    is_spare: bool
    """Whether the first is known to be the inputs, so that the rest can be ignored."""
    spellings: dict[str, str]
    """The user's own for each name, which is in lower case here."""

    def require_spare(self, name: str) -> None:
        if not self.is_spare:
            raise _not_one(name, [self.first, *self.arrays])


def is_record(data: Any) -> bool:
    return isinstance(data, Output | Mapping)


def is_tuple_of_arrays(data: Any) -> bool:
    """Whether it could hold several arrays, each with a row for every input."""
    if not isinstance(data, tuple) or not 2 <= len(data) <= _MOST_IN_A_TUPLE:
        return False
    lengths = {tuple(getattr(part, "shape", ()))[:1] for part in data}
    return len(lengths) == 1 and lengths != {()}


def tuple_record(arrays: Sequence[Any], is_spare: bool) -> Record:
    others = {str(place): array for place, array in enumerate(arrays) if place}
    return {INPUT: arrays[0]} | ({OTHERS: OtherArrays("0", others, is_spare, {})} if others else {})


def as_record(data: Output | Mapping[str, Any], name: str) -> Record:
    """Names count in any letter case, and in the plural too."""
    given = _averaged(data, name) if isinstance(data, Output) else data
    keys = {str(key).lower().removesuffix("s"): key for key in given}
    is_unnamed = keys.keys().isdisjoint(_OWN_NAMES + _OTHER_NAMES)
    if is_unnamed and "ids" in given and keys.keys() & {"mask", "attention_mask"}:
        keys["input_id"] = keys.pop("id")  # They are tokens.
    found = [key for key in _OWN_NAMES if key in keys]
    found = found or [key for key in _OTHER_NAMES if key in keys]
    found = found or [key for key in keys if key not in ("label", "group", "id")]
    found = found or list(keys)
    if not found or (len(found) > 1 and numbers_in(given[keys[found[0]]]) is None):
        raise _not_one(name, list(given))
    first = keys.pop(found[0])
    # On its own, `features` means too many things.
    has_outputs = "logit" in keys or isinstance(data, Output)
    about = [key for key in _ABOUT if key in keys and (key != "feature" or has_outputs)]
    record = {key: given[keys[key]] for key in about if given[keys[key]] is not None}
    others = {str(key).lower(): given[key] for short, key in keys.items() if short not in about}
    if others or len(found) > 1:
        spellings = {str(key).lower(): str(key) for key in given}
        record[OTHERS] = OtherArrays(str(first).lower(), others, len(found) == 1, spellings)
    return record | {INPUT: given[first]}


def numbers_in(values: Any) -> np.ndarray | None:
    """None for text, rows of unequal length and whatever else is no array of numbers."""
    try:
        return None if isinstance(values, Image.Image) else as_numbers(values, "")
    except BnnoodError:
        return None


def only_numbers(others: OtherArrays) -> OtherArrays:
    arrays = {name: numbers_in(values) for name, values in others.arrays.items()}
    return others._replace(arrays={name: x for name, x in arrays.items() if x is not None})


def _not_one(name: str, keys: list[Any]) -> BnnoodError:
    return BnnoodError(
        f"{name} holds the arrays {', '.join(map(str, keys)) or '(none)'}. Keep exactly one named "
        "`image` or `embedding`, and optionally `label`, `group`, `id` and `logits`. Several go "
        "only to your own model, if it takes them."
    )


def _averaged(output: Output, name: str) -> dict[str, np.ndarray]:
    """`nn.sample` gives each part an axis of draws."""
    parts = {key: as_numbers(x, name) for key, x in output._asdict().items() if x is not None}
    return {key: x.mean(axis=1) if x.ndim == 3 else x for key, x in parts.items()}
