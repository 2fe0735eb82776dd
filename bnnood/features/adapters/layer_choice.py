"""Which of a model's layers give the embedding, the logits and the early features.

One rule serves every framework, so that the same network gives the same result in each.
"""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.features.adapters.adapter import (
    CONVOLUTIONS,
    HEADS,
    RETURNED,
    Layer,
    Layers,
    Trace,
    input_of,
)
from bnnood.runtime.errors import BnnoodError

MOST_MAPS = 6
"""Early layers tell the most, and keep the feature vector short."""
_HEADLESS_PARTS = ("pooler_output", "last_hidden_state")
_MOST_LISTED = 12


def checked_names(named: Any) -> dict[str, Any]:
    """The user's `layers=`, with the features as a tuple."""
    if named is None:
        return {}
    if not isinstance(named, Mapping) or not set(named) <= set(Layers._fields):
        raise BnnoodError(
            f'layers is {named!r}. Give a dictionary with any of "embedding", "logits" and '
            '"features", such as {"embedding": "avgpool", "features": ["layer1", "layer2"]}.'
        )
    features = named.get("features") or ()
    as_tuple = (features,) if isinstance(features, str) else tuple(features)
    return dict(named) | ({"features": as_tuple} if "features" in named else {})


def names_in(named: Mapping[str, Any]) -> list[str]:
    return [
        *filter(None, (named.get("embedding"), named.get("logits"))),
        *named.get("features", ()),
    ]


def choose_layers(trace: Trace, named: Mapping[str, Any], class_count: int | None) -> Layers:
    """`named` holds the user's own choices, and the rest are found."""
    for name in names_in(named):
        _require_known(name, trace)
    named = dict(named)
    is_encoder = "logits" in named and named["logits"] is None
    if is_encoder and "embedding" not in named:
        named["embedding"] = _main_output(trace)
    if named.get("embedding") == RETURNED:
        named.setdefault("logits", None)
    if input_of(named.get("logits") or "") in trace.values:
        named.setdefault("embedding", input_of(named["logits"]))
    if {"embedding", "logits"} <= named.keys():
        named.setdefault("features", _early_maps(trace.layers, named["logits"]))
        return Layers(**named)
    return _found(trace, class_count)._replace(**named)


def describe(layers: Layers) -> str:
    def words(name: str) -> str:
        if name.endswith(input_of("")):
            return f"the input of {name.removesuffix(input_of(''))}"
        return "what it returns" if name == RETURNED else name

    return (
        f"the embedding is {words(layers.embedding)}; "
        + (f"the logits are {words(layers.logits)}; " if layers.logits else "there is no head; ")
        + (f"early features are from {', '.join(layers.features)}" if layers.features else "")
    ).removesuffix("; ")


def _found(trace: Trace, class_count: int | None) -> Layers:
    own = {part: f"{RETURNED}.{part}" for part in Layers._fields}
    own = {part: name for part, name in own.items() if name in trace.values}
    if "embedding" in own:
        features = (own["features"],) if "features" in own else ()
        return Layers(own["embedding"], own.get("logits"), features)
    output = _main_output(trace)
    returned = _pooled(trace.values[output])
    heads = [layer.name for layer in trace.layers if layer.role in HEADS]
    for head in reversed(heads):
        if _leads_to(_pooled(trace.values[head]), returned):
            return Layers(input_of(head), head, _early_maps(trace.layers, head))
    has_a_value_a_class = class_count is not None and len(returned) == class_count
    if "logits" in own or has_a_value_a_class:
        last = heads[-1] if heads else None
        embedding = input_of(last) if last else output
        return Layers(embedding, output, _early_maps(trace.layers, last))
    return Layers(output, None, _early_maps(trace.layers, None))


def _main_output(trace: Trace) -> str:
    parts = [name for name in trace.values if name.split(".")[0] == RETURNED]
    known = (f"{RETURNED}.{part}" for part in ("logits", *_HEADLESS_PARTS))
    chosen = parts[0] if len(parts) == 1 else next((x for x in known if x in parts), None)
    if chosen is None:
        shapes = ", ".join(f"{name} of shape {trace.values[name].shape[1:]}" for name in parts)
        raise BnnoodError(
            f"The model returned {shapes}, and nothing says which is which. Return "
            'bnnood.Output(embedding, logits), or name both in layers={"embedding": ..., '
            '"logits": ...}.'
        )
    return chosen


def _leads_to(head: np.ndarray, returned: np.ndarray) -> bool:
    """Whether a model returns this layer's output as it is, or as probabilities."""
    if head.shape != returned.shape:
        return False
    forms = [head, scipy.special.expit(head)]
    forms += [scipy.special.softmax(head), scipy.special.log_softmax(head)] if len(head) > 1 else []
    return any(
        np.allclose(form, returned, rtol=1e-2, atol=1e-4 * np.abs(form).max()) for form in forms
    )


def _early_maps(layers: list[Layer], head: str | None) -> tuple[str, ...]:
    """A convolution counts after its batch norm, since an exported graph has the two as one."""
    known = [layer for layer in layers if layer.role != "other" and layer.name != head]
    maps = []
    for layer, following in zip(known, [*known[1:], None], strict=False):
        if layer.role in CONVOLUTIONS:
            is_normalised = following is not None and following.role == "normalisation"
            maps.append(following.name if following and is_normalised else layer.name)
    return tuple(maps[:MOST_MAPS])


def _pooled(batch: Any) -> np.ndarray:
    first = np.atleast_1d(np.asarray(batch[0], np.float64))
    return first.reshape(-1, first.shape[-1]).mean(axis=0)


def _require_known(name: Any, trace: Trace) -> None:
    if isinstance(name, str) and name in trace.values:
        return
    known = list(dict.fromkeys([*(layer.name for layer in trace.layers), *trace.values]))
    similar = difflib.get_close_matches(str(name), known, _MOST_LISTED)
    listed = ", ".join(similar or known[-_MOST_LISTED:])
    raise BnnoodError(f"The model has no layer {name!r} that gives an array. It has {listed}.")
