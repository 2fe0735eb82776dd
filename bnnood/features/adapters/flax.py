"""A user's linen module, nnx module or JAX function, as a model that the sampler can draw from.

A module runs in evaluation mode with only its dropout layers on, so batch statistics are read and
never updated.

A Python variable cannot carry a value out of `jit` or `remat`. So each layer's output is tagged in
the traced program, which is then run with those two transformations opened up.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core
from jax.tree_util import Partial

from bnnood.features.adapters.adapter import (
    Adapter,
    Arguments,
    Batch,
    Parameters,
    batch_of_one,
    explained_failure,
    first_of,
    returned_parts,
    role_of,
)
from bnnood.features.adapters.layers import (
    CONVOLUTIONS,
    HEADS,
    RETURNED,
    Layer,
    Layers,
    Role,
    Trace,
    checked_output,
    input_of,
    numbered,
    read_layers,
)
from bnnood.nn.layers import Conv, Dense
from bnnood.nn.pooling import channel_statistics
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import Bound, bind
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import key_of

_ADVICE = "A module takes a batch; f(key, x) takes one example and must work under jax.jit."
_EVALUATION = {
    "train": False,
    "training": False,
    "is_training": False,
    "deterministic": True,
    "use_running_average": True,
}
_DROPOUTS = (nn.Dropout, nnx.Dropout)
_ROLES: dict[Role, tuple[type, ...]] = {
    "convolution": (nn.Conv, nnx.Conv, Conv),
    "dense": (nn.Dense, nnx.Linear, Dense),
    "general dense": (nn.DenseGeneral, nn.Einsum, nnx.LinearGeneral, nnx.Einsum),
    "normalisation": (nn.BatchNorm, nnx.BatchNorm),
}
_VERSION_1_MAPS = 6
_TAG_PREFIX = "bnnood "
_OPENED = ("jit", "pjit", "remat2", "checkpoint")
_trace_identity = jax.make_user_context(None)
"""While it is set, `jit` cannot reuse a trace that was made without the tags."""

Tagged = list[tuple[str, jax.Array]]


class JaxAdapter(Adapter):
    def __init__(self, given: Any, traced: Bound, module: Any = None) -> None:
        self.given = given
        self.parameters = Parameters(("x",), ("x",))
        if module is not None:
            self.parameters = Parameters.of(module.__call__, but=[*_EVALUATION, "rngs"])
        self.traced = traced
        """From a key and one example to a `Trace`."""

    def trace(self, batch: Batch, also: Collection[str]) -> Trace:
        layers: list[Layer] = []

        def values_of(traced: Bound, key: jax.Array, example: jax.Array) -> dict[str, Any]:
            found = traced(key, example)
            layers.extend(found.layers)
            unwanted = {layer.name for layer in layers if layer.role == "other"} - set(also)
            return {name: x for name, x in found.values.items() if name not in unwanted}

        with explained_failure(first_of(batch), _ADVICE):
            return Trace(layers, jax.jit(values_of)(self.traced, key_of(0), first_of(batch)))

    def model(self, layers: Layers | None) -> Model:
        """With None, the layers are those that a version 1 detector read."""
        return Model(bind(_apply, self.traced, layers=layers))


def adapt_jax(model: Any) -> JaxAdapter:
    if isinstance(model, nn.Module) and model.scope is not None:
        model = model.unbind()
    if isinstance(model, nnx.Module):
        evaluated = nnx.clone(model)
        evaluated.eval()
        return JaxAdapter(evaluated, bind(_trace_nnx, *nnx.split(evaluated)), evaluated)
    if isinstance(model, tuple) and isinstance(model[0], nn.Module):
        return JaxAdapter(model, _bind_linen(*model), model[0])
    if isinstance(model, nn.Module | tuple):
        raise BnnoodError("A linen module needs its weights: pass model=(module, variables).")
    function = model if isinstance(model, Partial) else Partial(model)
    return JaxAdapter(model, bind(_trace_function, function))


def _apply(traced: Bound, key: jax.Array, x: jax.Array, *, layers: Layers | None) -> Output:
    with explained_failure(x, _ADVICE):
        trace = traced(key, x)
    if layers is None:
        return checked_output(_as_version_1_read(trace))
    output = read_layers(trace.values, layers, count=1)
    return jax.tree.map(lambda leaf: leaf[0], output)


def _as_version_1_read(trace: Trace) -> Output:
    values = trace.values
    dense = [layer.name for layer in trace.layers if layer.role == "dense"]
    if RETURNED not in values:
        output = Output(*(values.get(f"{RETURNED}.{part}") for part in Output._fields))
    elif not dense or values[RETURNED].ndim > 2:
        output = Output(values[RETURNED])
    else:
        maps = [values[layer.name] for layer in trace.layers if layer.role in CONVOLUTIONS]
        active = [nn.relu(x).reshape(1, -1, x.shape[-1]) for x in maps[:_VERSION_1_MAPS]]
        output = Output(values[input_of(dense[-1])], values[RETURNED], channel_statistics(active))
    return jax.tree.map(lambda leaf: jnp.ravel(leaf).astype(jnp.float32), output)


def _trace_function(function: Callable[..., Any], key: jax.Array, x: jax.Array) -> Trace:
    returned = function(key, *Arguments.of(x).args)
    parts = returned_parts(Output(returned) if hasattr(returned, "shape") else returned)
    return Trace([], {name: jnp.ravel(part)[None] for name, part in parts.items()})


def _bind_linen(module: nn.Module, variables: Mapping[str, Any]) -> Bound:
    complete = variables if "params" in variables else {"params": variables}
    try:
        hash(module)
    except TypeError:  # It holds a list or an array, so it cannot be told equal to another.
        return bind(partial(_trace_linen, module=module), complete)
    return bind(_trace_linen, complete, module=module)


def _trace_linen(variables: Any, key: jax.Array, x: jax.Array, *, module: nn.Module) -> Trace:
    running = [()]

    def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        path = context.module.path if context.method_name == "__call__" else running[-1]
        if path == running[-1]:  # A transformed layer is called twice, one call within the other.
            return method(*args, **kwargs)
        running.append(path)
        result = _call_layer(context.module, "/".join(path), method, args, kwargs)
        running.pop()
        return result

    params_key, dropout_key = jax.random.split(key)
    # Flax serves any stream that it was not given from "params".
    rngs = {"params": params_key, "dropout": dropout_key}
    args, kwargs = _as_batch(x)
    kwargs |= _arguments(module, _EVALUATION)
    with nn.intercept_methods(intercept):
        return _traced(lambda: module.apply(variables, *args, rngs=rngs, **kwargs))


def _trace_nnx(graph: Any, state: Any, key: jax.Array, x: jax.Array) -> Trace:
    def call() -> Any:
        copy = nnx.merge(graph, state, copy=True)
        for index, (path, node) in enumerate(nnx.iter_graph(copy)):
            if isinstance(node, nnx.RngKey):
                node.set_value(jax.random.split(jax.random.fold_in(key, index), node.shape))
            elif isinstance(node, nnx.RngCount):
                node.set_value(jnp.zeros_like(node.get_value()))
            elif isinstance(node, nnx.Module) and callable(node) and path:
                _watch(node, ".".join(map(str, path)))
        args, kwargs = _as_batch(x)
        return copy(*args, **kwargs, **_arguments(copy, _EVALUATION | {"rngs": nnx.Rngs(key)}))

    return _traced(call)


def _watch(layer: Any, name: str) -> None:
    """nnx has no interceptors, so this throwaway copy of a layer gets a subclass that reports."""
    original = type(layer)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _call_layer(self, name, original.__call__.__get__(self), args, kwargs)

    call.__signature__ = inspect.signature(original.__call__)  # type: ignore[attr-defined]
    reporting = type(original.__name__, (original,), {"__call__": call})
    object.__setattr__(layer, "__class__", reporting)


def _call_layer(layer: Any, name: str, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if isinstance(layer, _DROPOUTS):
        # linen refuses a setting made twice. The layer is this pass's own copy.
        object.__setattr__(layer, "deterministic", None)
        args, kwargs = args[:1], kwargs | {"deterministic": False}
    result = method(*args, **kwargs)
    if not isinstance(result, jax.Array):
        return result
    role = role_of(layer, _ROLES) if args else "other"
    if role in HEADS:
        is_flattening = role == "general dense" and result.ndim == 2
        _tag(args[0].reshape(len(result), -1) if is_flattening else args[0], f"input|{name}")
    _tag(result, f"{role}|{name}")
    return result


def _traced(call: Callable[[], Any]) -> Trace:
    with _trace_identity(object()):
        program, shapes = jax.make_jaxpr(lambda: returned_parts(call()), return_shape=True)()
    tagged: Tagged = []
    returned = jax.tree.unflatten(jax.tree.structure(shapes), _interpret(program, [], tagged))
    layers = []
    values: dict[str, jax.Array] = {}
    for label, value in tagged:
        role, _, path = label.partition("|")
        name = numbered(path, values)
        values[input_of(name) if role == "input" else name] = batch_of_one(jnp.asarray(value))
        layers += [] if role == "input" else [Layer(name, cast(Role, role))]
    values |= {name: batch_of_one(jnp.asarray(x)) for name, x in returned.items()}
    return Trace(layers, values)


def _as_batch(example: Any) -> Arguments:
    return jax.tree.map(lambda array: array[None], Arguments.of(example))


def _arguments(module: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    accepted = inspect.signature(module.__call__).parameters
    return {name: value for name, value in offered.items() if name in accepted}


def _tag(value: jax.Array, label: str) -> None:
    checkpoint_name(value, _TAG_PREFIX + label)


def _interpret(program: Any, arguments: Sequence[Any], tagged: Tagged) -> list[Any]:
    """The program's results. Each tagged value is added to `tagged`, in order."""
    jaxpr = getattr(program, "jaxpr", program)
    known = dict(zip(jaxpr.constvars, getattr(program, "consts", ()), strict=True))
    known |= zip(jaxpr.invars, arguments, strict=True)

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        values = [read(atom) for atom in equation.invars]
        if _is_tag(equation):
            tagged.append((equation.params["name"].removeprefix(_TAG_PREFIX), values[0]))
            results = values
        elif _holds_tags(equation):
            results = _interpret(equation.params["jaxpr"], values, tagged)
        else:
            variables = list({x: None for x in equation.invars if not isinstance(x, core.Literal)})
            alone = jaxpr.replace(
                constvars=[], invars=variables, outvars=equation.outvars, eqns=[equation]
            )
            results = core.jaxpr_as_fun(core.ClosedJaxpr(alone, []))(*map(read, variables))
        known |= zip(equation.outvars, results, strict=True)
    return [read(atom) for atom in jaxpr.outvars]


def _is_tag(equation: Any) -> bool:
    return equation.primitive.name == "name" and equation.params["name"].startswith(_TAG_PREFIX)


def _holds_tags(equation: Any) -> bool:
    if equation.primitive.name not in _OPENED:
        return False
    return any(_is_tag(inner) or _holds_tags(inner) for inner in equation.params["jaxpr"].eqns)
