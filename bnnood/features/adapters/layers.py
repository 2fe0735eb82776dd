"""Which of a model's layers give the embedding, the logits and the early features, and how.

One rule serves every framework, so that the same network gives the same result in each. How the
chosen layers are read is part of the saved format.
"""

import difflib
import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # Its parts load on first use.

from bnnood.nn.pooling import channel_statistics
from bnnood.nn.sampler import Output
from bnnood.runtime.checks import MAX_WIDTH
from bnnood.runtime.errors import BnnoodError

RETURNED = "return"
"""The name of what the model returns. Named parts of that are `return.logits` and the like."""

Role = Literal["convolution", "pointwise", "dense", "general dense", "normalisation", "other"]
"""A "pointwise" layer is a 1 x 1 convolution. "normalisation" is by batch statistics."""
CONVOLUTIONS = ("convolution", "pointwise")
HEADS = ("pointwise", "dense", "general dense")
MOST_MAPS = 6
"""Early layers tell the most, and keep the feature vector short."""
_HEADLESS_PARTS = ("pooler_output", "last_hidden_state")
_MOST_LISTED = 12
_NAMED_PARTS = tuple(f"{RETURNED}.{part}" for part in Output._fields)
_MOST_DOUBLED = 2048


class Layer(NamedTuple):
    name: str
    role: Role


class Trace(NamedTuple):
    layers: list[Layer]
    """In the order in which they ran."""
    values: dict[str, Any]
    """Batches with their channels last: what was returned, what each layer of a known role gave,
    and under `input_of` what each possible head took.
    """


class Layers(NamedTuple):
    """Names of values in a `Trace`."""

    embedding: str
    logits: str | None
    features: tuple[str, ...]
    transposed: tuple[str, ...] = ()
    """Those among them whose channels are on the last axis but one, against the framework's use."""

    def names(self) -> set[str]:
        return {self.embedding, self.logits or self.embedding, *self.features}


def input_of(name: str) -> str:
    return f"{name}:input"


def numbered(name: str, taken: Collection[str]) -> str:
    """A layer that runs again in one pass is `NAME#2`, and so on."""
    count = 1
    while (found := name if count == 1 else f"{name}#{count}") in taken:
        count += 1
    return found


def is_returned(name: str) -> bool:
    return name.split(".")[0] == RETURNED


def checked_names(named: Any) -> dict[str, Any]:
    """The user's `layers=`, with the features as a tuple."""
    if named is None:
        return {}
    if not isinstance(named, Mapping) or not set(named) <= set(Output._fields):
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
    return _default_layers(trace, class_count)._replace(**named)


def with_channel_axes(layers: Layers, trace: Trace) -> Layers:
    """PyTorch and ONNX mostly have channels first in a map and last in tokens, but not always.

    There are as many channels as the latest layer with weights gave.
    """
    widths: dict[str, int | None] = {}
    width = None
    for layer in trace.layers:
        if layer.role == "other":
            widths[layer.name] = width
        elif np.ndim(trace.values.get(layer.name, 0)) > 1:
            width = trace.values[layer.name].shape[-1]
    widths |= {name: width for name in trace.values if is_returned(name)}
    unsure = sorted((layers.names() & widths.keys()) - set(_NAMED_PARTS))
    found = (name for name in unsure if _is_transposed(trace.values[name], widths[name]))
    return layers._replace(transposed=tuple(found))


def _is_transposed(value: np.ndarray, channels: int | None) -> bool:
    if value.ndim < 3 or value.shape[-2] != channels:
        return False
    if value.shape[1:].count(channels) == 1:
        return True
    # Channels differ in their means, and places hardly do.
    means = np.asarray(value, np.float64).reshape(-1, *value.shape[-2:]).mean(axis=0)
    return bool(means.mean(axis=1).var() > means.mean(axis=0).var())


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


def _default_layers(trace: Trace, class_count: int | None) -> Layers:
    own = {part: f"{RETURNED}.{part}" for part in Output._fields}
    own = {part: name for part, name in own.items() if name in trace.values}
    if "embedding" in own:
        features = (own["features"],) if "features" in own else ()
        return Layers(own["embedding"], own.get("logits"), features)
    output = _main_output(trace)
    returned = _pooled(trace.values[output])
    heads = [layer.name for layer in trace.layers if layer.role in HEADS]
    for head in reversed(heads):
        if _is_head(_pooled(trace.values[head]), returned):
            return Layers(input_of(head), head, _early_maps(trace.layers, head))
    has_a_value_a_class = class_count is not None and len(returned) == class_count
    if "logits" in own or has_a_value_a_class:
        last = heads[-1] if heads else None
        embedding = input_of(last) if last else output
        return Layers(embedding, output, _early_maps(trace.layers, last))
    return Layers(output, None, _early_maps(trace.layers, None))


def _main_output(trace: Trace) -> str:
    returned = [name for name in trace.values if is_returned(name)]
    parts = [name for name in returned if trace.values[name].dtype.kind not in "biu"]
    if not parts:
        raise BnnoodError(
            f"The model returned {trace.values[returned[0]].dtype} values. Expected its logits or "
            "an embedding, and not only its decisions."
        )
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


def _is_head(head: np.ndarray, returned: np.ndarray) -> bool:
    """Whether a model returns this layer's output, or its probabilities, if only to 8 bits."""
    if head.shape != returned.shape:
        return False
    forms = [head, scipy.special.expit(head)]
    forms += [scipy.special.softmax(head), scipy.special.log_softmax(head)] if len(head) > 1 else []
    return any(
        np.allclose(form, returned, rtol=1e-2, atol=1e-2 * np.abs(form).max()) for form in forms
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


def read_layers(values: Mapping[str, Any], layers: Layers, count: int) -> Output:
    """For a batch of `count` inputs."""
    for name in sorted(layers.names()):
        if name not in values:
            raise BnnoodError(
                f"The model has no layer {name}, which the detector reads. Pass the model that "
                "it was fitted on, in the same framework, or fit again."
            )
        _require_batch(name, values[name].shape, count)
    read = {name: values[name] for name in layers.names()}
    read |= {name: read[name].swapaxes(-1, -2) for name in layers.transposed}
    with np.errstate(over="ignore", invalid="ignore"):  # The scorer names such an input.
        return _pool_layers(read, layers, count)


def _pool_layers(values: Mapping[str, Any], layers: Layers, count: int) -> Output:
    """NumPy's arrays stay NumPy's, so that nothing is compiled for each length of a sequence."""

    def as_rows(name: str) -> Any:
        value = values[name].astype(np.float32)
        if name in _NAMED_PARTS and name != f"{RETURNED}.logits":
            return value.reshape(count, -1)
        width = value.shape[-1] if value.ndim > 1 else 1
        return value.reshape(count, -1, width).mean(axis=1)

    summaries = [as_rows(name) for name in layers.features if name in _NAMED_PARTS]
    maps = [values[name] for name in layers.features if name not in _NAMED_PARTS]
    summaries += [_channel_summary(maps, count)] if maps else []
    output = Output(
        embedding=as_rows(layers.embedding),
        logits=as_rows(layers.logits) if layers.logits else None,
        features=jnp.concatenate(summaries, axis=-1) if summaries else None,
    )
    return checked_output(output)


@partial(jax.jit, static_argnames="count")
def _channel_summary(maps: list[jax.Array], count: int) -> jax.Array:
    """A channel that is too loud shows in its statistics, and one too quiet in their cube roots."""
    active = [jax.nn.relu(x.astype(jnp.float32)).reshape(count, 1, -1, x.shape[-1]) for x in maps]
    statistics = jnp.asarray(channel_statistics(active))
    if statistics.shape[-1] > _MOST_DOUBLED:
        return jnp.cbrt(statistics)
    return jnp.concatenate([statistics, jnp.cbrt(statistics)], axis=-1)


def checked_output(output: Output) -> Output:
    for part, value in output._asdict().items():
        if value is not None and not 0 < value.shape[-1] <= MAX_WIDTH:
            raise BnnoodError(
                f"The model's {part} has width {value.shape[-1]:,}, and the limit is 1 to "
                f"{MAX_WIDTH:,}. Name other layers, or pool it and return "
                "bnnood.Output(embedding, logits)."
            )
    if output.logits is not None and output.logits.shape[-1] == 1:
        # One logit is a binary classifier's log-odds.
        library = np if isinstance(output.logits, np.ndarray) else jnp
        both = library.concatenate([library.zeros_like(output.logits), output.logits], axis=-1)
        return output._replace(logits=both)
    return output


def _require_batch(name: str, shape: tuple[int, ...], count: int) -> None:
    has_rows = bool(shape) and math.prod(shape) > 0 and shape[0] % count == 0
    if not has_rows or (is_returned(name) and shape[0] != count):
        subject = "The model returned" if is_returned(name) else f"The layer {name} gave"
        raise BnnoodError(
            f"{subject} an array of shape {shape} for a batch of {count}. Expected a row for each "
            f"input, as in ({count}, classes)."
        )
