"""A user's linen module, nnx module or function, as a model that the sampler can draw from.

A module runs in evaluation mode with only its dropout layers on, so batch statistics are read and
never updated. If it returns logits, its embedding is the input of its last dense layer.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx
from jax.tree_util import Partial

from bnnood.nn.layers import Conv, Dense
from bnnood.nn.pooling import channel_statistics
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.checks import MAX_WIDTH
from bnnood.runtime.errors import BnnoodError

_EVALUATION = {
    "train": False,
    "training": False,
    "is_training": False,
    "deterministic": True,
    "use_running_average": True,
}
_MOST_MAPS = 6
"""Early layers tell the most, and keep the feature vector short."""
_DROPOUTS = (nn.Dropout, nnx.Dropout)
_CONVOLUTIONS = (nn.Conv, nnx.Conv, Conv)
_DENSE_LAYERS = (nn.Dense, nnx.Linear, Dense)


class _Recorder:
    """Watches one forward pass, layer by layer."""

    def __init__(self) -> None:
        self.last_dense_input: jax.Array | None = None
        self.maps: list[jax.Array] = []

    def call(self, layer: Any, method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if isinstance(layer, _DROPOUTS):
            # linen refuses a setting made twice. The layer is this pass's own copy.
            object.__setattr__(layer, "deterministic", None)
            return method(*args[:1], **(kwargs | {"deterministic": False}))
        result = method(*args, **kwargs)
        if isinstance(layer, _CONVOLUTIONS):
            self.maps.append(nn.relu(result).reshape(1, -1, result.shape[-1]))
        elif isinstance(layer, _DENSE_LAYERS) and args:
            self.last_dense_input = args[0]
        return result

    def output(self, returned: Any) -> Output:
        if not isinstance(returned, jax.Array):
            return _as_output(returned)
        if self.last_dense_input is None or returned.ndim > 2:
            return _as_output(returned)
        features = channel_statistics(self.maps[:_MOST_MAPS])
        return _as_output(Output(self.last_dense_input, returned, features))


def adapt(user_model: Any) -> Model:
    if isinstance(user_model, nn.Module) and user_model.scope is not None:
        user_model = user_model.unbind()
    if isinstance(user_model, nnx.Module):
        return _from_nnx(user_model)
    if isinstance(user_model, tuple) and isinstance(user_model[0], nn.Module):
        return _from_linen(*user_model)
    if isinstance(user_model, nn.Module):
        raise BnnoodError("A linen module needs its weights: pass model=(module, variables).")
    if callable(user_model):
        function = user_model if isinstance(user_model, Partial) else Partial(user_model)
        return Model(bind(_call_function, function))
    raise BnnoodError(
        f"model is a {type(user_model).__name__}. Pass an nnx module, a linen "
        "(module, variables) pair, or a function f(key, x)."
    )


def _call_function(function: Callable[..., Any], key: jax.Array, x: jax.Array) -> Output:
    return _as_output(function(key, x))


def _from_linen(module: nn.Module, variables: Mapping[str, Any]) -> Model:
    complete = variables if "params" in variables else {"params": variables}
    try:
        hash(module)
    except TypeError:  # It holds a list or an array, so it cannot be told equal to another.
        return Model(bind(partial(_call_linen, module=module), complete))
    return Model(bind(_call_linen, complete, module=module))


def _call_linen(variables: Any, key: jax.Array, x: jax.Array, *, module: nn.Module) -> Output:
    recorder = _Recorder()

    def intercept(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module if context.method_name == "__call__" else None
        return recorder.call(layer, method, args, kwargs)

    params_key, dropout_key = jax.random.split(key)
    # Flax serves any stream that it was not given from "params".
    rngs = {"params": params_key, "dropout": dropout_key}
    with nn.intercept_methods(intercept):
        returned = module.apply(variables, x[None], rngs=rngs, **_arguments(module, _EVALUATION))
    return recorder.output(returned)


def _from_nnx(module: nnx.Module) -> Model:
    evaluated = nnx.clone(module)
    evaluated.eval()
    graph, state = nnx.split(evaluated)
    return Model(bind(_call_nnx, graph, state))


def _call_nnx(graph: Any, state: Any, key: jax.Array, x: jax.Array) -> Output:
    copy = nnx.merge(graph, state, copy=True)
    recorder = _Recorder()
    for index, (_, node) in enumerate(nnx.iter_graph(copy)):
        if isinstance(node, nnx.RngKey):
            node.set_value(jax.random.split(jax.random.fold_in(key, index), node.shape))
        elif isinstance(node, nnx.RngCount):
            node.set_value(jnp.zeros_like(node.get_value()))
        elif isinstance(node, _DROPOUTS + _CONVOLUTIONS + _DENSE_LAYERS):
            _watch(node, recorder)
    offered = _EVALUATION | {"rngs": nnx.Rngs(key)}
    return recorder.output(copy(x[None], **_arguments(copy, offered)))


def _watch(layer: Any, recorder: _Recorder) -> None:
    """nnx has no interceptors, so this throwaway copy of a layer gets a subclass that reports."""
    original = type(layer)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return recorder.call(self, original.__call__.__get__(self), args, kwargs)

    reporting = type(original.__name__, (original,), {"__call__": call})
    object.__setattr__(layer, "__class__", reporting)


def _arguments(module: Any, offered: Mapping[str, Any]) -> dict[str, Any]:
    accepted = inspect.signature(module.__call__).parameters
    return {name: value for name, value in offered.items() if name in accepted}


def _as_output(returned: Any) -> Output:
    fields = returned._asdict() if hasattr(returned, "_asdict") else returned
    if isinstance(fields, jax.Array):
        fields = {"embedding": fields}
    if not isinstance(fields, Mapping) or fields.get("embedding") is None:
        raise BnnoodError(
            f"The model returned a {type(returned).__name__} that does not name its parts. "
            "Return bnnood.Output(embedding, logits), or a dictionary with those keys."
        )
    output = Output(*(fields.get(name) for name in Output._fields))
    output = jax.tree.map(lambda leaf: jnp.ravel(leaf).astype(jnp.float32), output)
    width = max(map(len, jax.tree.leaves(output)))
    if width > MAX_WIDTH:
        raise BnnoodError(
            f"The model's embedding has width {width:,}, over the limit of {MAX_WIDTH:,}. Pool it, "
            "and return bnnood.Output(embedding, logits)."
        )
    if output.logits is not None and len(output.logits) == 1:
        # One logit is a binary classifier's log-odds.
        return output._replace(logits=jnp.pad(output.logits, (1, 0)))
    return output
