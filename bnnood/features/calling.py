"""How the arrays of a dictionary or a tuple reach the user's own model."""

import logging
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.data.layout import MASK, Layout, mask_among, require_rows
from bnnood.features.adapters.adapter import Adapter, Arguments, ForeignAdapter, Parameters
from bnnood.features.adapters.layers import is_returned
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")

_ABOUT_TOKENS = (MASK, "token_type_ids")
_MOST_TOKENS = 512
"""There is room for this many, or for as many as the fitted inputs have."""
_PADDING_EFFECT = 0.1
"""Relative to the answer. In a quantised model, padding changes the rounding."""


class Call(NamedTuple):
    style: Literal["names", "places", "dictionary", "tuple"]
    """The last two give the model one argument that holds all the arrays."""
    arrays: tuple[str, ...]
    keywords: tuple[str, ...] = ()
    """The model's name for each of `arrays`."""
    cuts_padding: bool = False

    def arguments(self, arrays: Mapping[str, Any]) -> Arguments:
        ordered = tuple(arrays[name] for name in self.arrays)
        if self.style == "names":
            return Arguments((), dict(zip(self.keywords, ordered, strict=True)))
        if self.style == "dictionary":
            return Arguments((dict(zip(self.keywords, ordered, strict=True)),), {})
        return Arguments(ordered if self.style == "places" else (ordered,), {})

    def batch(self, rows: np.ndarray, layout: Layout) -> Arguments:
        """From packed rows."""
        arrays = layout.unpack(rows)
        if self.cuts_padding:
            arrays = layout.cut(arrays, layout.lengths(arrays).max())
        return self.arguments(arrays)

    def before(self, model: Model, layout: Layout) -> Model:
        """The model for packed rows."""
        apply = _apply_by_length if self.cuts_padding else _apply
        bound = bind(apply, model.apply, call=self, layout=layout)
        return Model(bound, is_foreign=model.is_foreign)

    def of_one_length(self, rows: np.ndarray, layout: Layout) -> np.ndarray:
        """Cut so that the model would get them in one batch."""
        if not self.cuts_padding:
            return rows
        arrays = layout.unpack(rows)
        return layout.pack(layout.cut(arrays, layout.lengths(arrays).min()), "the data")


def choose_call(inputs: Inputs, adapter: Adapter) -> tuple[Call, Conversion] | None:
    """None if the model takes the inputs' main array alone."""
    if not inputs.arrays:
        return None
    assert inputs.others is not None
    find = _by_place if inputs.others.first == "0" else _by_name
    call = find(inputs.arrays, inputs.others.is_spare, adapter.parameters)
    call = call or _as_one_argument(inputs, adapter)
    used = call.arrays if call else (inputs.others.first,)
    for name in (name for name in _ABOUT_TOKENS if name in inputs.arrays and name not in used):
        warn(f"The model takes no argument named {name}, so that array goes unused.")
    if call is None:
        inputs.require_one_array()
        return None
    logger.info("The model gets the arrays %s.", ", ".join(call.arrays))
    arrays = {name: inputs.arrays[name] for name in call.arrays}
    require_rows(arrays, len(inputs), inputs.name)
    length = None
    mask = mask_among(arrays)
    if mask is not None and _ignores_padding(call, arrays, mask, adapter):
        call = call._replace(cuts_padding=True)
        length = max(_MOST_TOKENS, arrays[mask].shape[1])
    layout = Layout.of(arrays, length)
    return call, Conversion("array", (layout.width,), dtype=layout.dtype, parts=layout)


def _by_name(arrays: Mapping[str, Any], has_main: bool, parameters: Parameters) -> Call | None:
    given = {name: name.lower() for name in parameters.names if name.lower() in arrays}
    main = next(iter(arrays))
    if parameters.takes_more:
        extra = _ABOUT_TOKENS if parameters.names else arrays
        given |= {name: name for name in extra if name in arrays}
    if has_main and main not in given.values() and parameters.names:
        given.setdefault(parameters.names[0], main)  # As `image` is for `forward(x)`.
    missing = [name for name in parameters.required if name not in given]
    if missing and len(parameters.required) > 1:
        raise BnnoodError(
            f"The model takes {', '.join(parameters.required)}, and the data have "
            f"{', '.join(arrays)}. Give the arrays the model's names, or give them as a tuple."
        )
    if missing or not given or (has_main and list(given.values()) == [main]):
        return None
    return Call("names", tuple(given.values()), tuple(given))


def _by_place(arrays: Mapping[str, Any], has_main: bool, parameters: Parameters) -> Call | None:
    names = list(arrays)
    if not has_main:
        has_room = parameters.takes_more or len(parameters.names) >= len(names)
        return Call("places", tuple(names)) if has_room else None
    # After the inputs, an item of a loader may hold targets, which no model should get.
    count = max(1, len(parameters.required))
    for name, array in zip(parameters.names[count:], list(arrays.values())[count:], strict=False):
        if not name.endswith(("mask", "_ids")) or array.shape != arrays["0"].shape[:2]:
            break
        count += 1
    return Call("places", tuple(names[:count])) if count > 1 else None


def _as_one_argument(inputs: Inputs, adapter: Adapter) -> Call | None:
    """Only trying tells whether a model's one argument is an array or holds several."""
    assert inputs.others is not None
    arrays = {name: x for name, x in inputs.arrays.items() if x.shape[:1] == (len(inputs),)}
    names = tuple(arrays)
    keys = tuple(inputs.others.spellings.get(name, name) for name in names)
    whole = Call("tuple" if names[0] == "0" else "dictionary", names, keys)
    if not inputs.others.is_spare:
        return whole
    pair = _first_two(arrays)
    if MASK not in arrays and _runs(adapter, pair[names[0]]):
        return None
    return whole if _runs(adapter, whole.arguments(pair)) else None


def _ignores_padding(
    call: Call, arrays: Mapping[str, np.ndarray], mask: str, adapter: Adapter
) -> bool:
    """If so, it is given none. An input's score is then the same however it was padded."""
    if not isinstance(adapter, ForeignAdapter):  # JAX would compile for each length.
        return False
    layout = Layout.of(arrays)
    lengths = layout.lengths(arrays)
    padded = _first_two({name: x[[lengths.argmin()] * 2] for name, x in arrays.items()})
    length = min(lengths.min(), max(1, arrays[mask].shape[1] - 1))
    padded[mask][:, length:] = 0
    expected = adapter.trace(call.arguments(padded), ()).values
    try:
        found = adapter.trace(call.arguments(layout.cut(padded, length)), ()).values
    except BnnoodError:
        return False
    for name in filter(is_returned, found):
        whole = expected[name][tuple(map(slice, found[name].shape))]
        error = np.linalg.norm(np.float64(found[name]) - whole)
        if not error <= _PADDING_EFFECT * np.linalg.norm(np.float64(whole)):
            return False
    return True


def _first_two(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """In the types that the model will get."""
    return {part.name: arrays[part.name][:2].astype(part.dtype) for part in Layout.of(arrays)}


def _runs(adapter: Adapter, batch: Any) -> bool:
    try:
        adapter.trace(batch, ())
    except BnnoodError:
        return False
    return True


def _apply(apply: Callable[..., Any], draw: Any, x: Any, *, call: Call, layout: Layout) -> Output:
    return apply(draw, call.batch(x, layout))


def _apply_by_length(
    apply: Callable[..., Any], key: np.ndarray, rows: np.ndarray, *, call: Call, layout: Layout
) -> Output:
    lengths = layout.lengths(layout.unpack(rows))
    outputs = []
    for length in np.unique(lengths):
        chosen = rows[lengths == length]
        size = max(len(chosen), min(2, len(rows)))
        size += size == length > 1  # Dropout could not tell the batch's axis from the sequence's.
        output = apply(key, call.batch(np.resize(chosen, (size, rows.shape[1])), layout))
        outputs.append(jax.tree.map(itemgetter(slice(len(chosen))), output))
    places = np.argsort(np.argsort(lengths, kind="stable"))
    return jax.tree.map(itemgetter(places), join_rows(outputs))
