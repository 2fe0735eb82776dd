"""Inputs that come with named parts: an `.npz`, a dictionary, or a `bnnood.Output`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnnood.nn.sampler import Output
from bnnood.runtime.checks import as_numbers
from bnnood.runtime.errors import BnnoodError

Record = dict[str, Any]
"""`INPUT`, and any of `_ABOUT`."""
INPUT = "input"
_OWN_NAMES = ("image", "embedding")
_OTHER_NAMES = ("pixel_value", "input_id", INPUT)
_ABOUT = ("label", "group", "id", "logit", "feature")


def is_record(data: Any) -> bool:
    return isinstance(data, Output | Mapping)


def as_record(data: Output | Mapping[str, Any], name: str) -> Record:
    """Names count in any letter case, and in the plural too."""
    given = _averaged(data, name) if isinstance(data, Output) else data
    named = {str(key).lower().removesuffix("s"): value for key, value in given.items()}
    found = [key for key in _OWN_NAMES if key in named]
    found = found or [key for key in _OTHER_NAMES if key in named]
    found = found or [key for key in named if key not in ("label", "group", "id")]
    found = found or list(named)
    if len(found) != 1:
        raise BnnoodError(
            f"{name} holds the arrays {', '.join(map(str, given)) or '(none)'}. Keep exactly one "
            "named `image` or `embedding`, and optionally `label`, `group`, `id` and `logits`."
        )
    inputs = named.pop(found[0])
    if "logit" not in named and not isinstance(data, Output):
        named.pop("feature", None)  # On its own, the name means too many things.
    return {INPUT: inputs} | {key: named[key] for key in _ABOUT if named.get(key) is not None}


def _averaged(output: Output, name: str) -> dict[str, np.ndarray]:
    """`nn.sample` gives each part an axis of draws."""
    parts = {key: as_numbers(x, name) for key, x in output._asdict().items() if x is not None}
    return {key: x.mean(axis=1) if x.ndim == 3 else x for key, x in parts.items()}
