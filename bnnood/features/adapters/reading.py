"""From the values of a model's chosen layers to an `Output`. It is part of the saved format."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.features.adapters.adapter import RETURNED, Layers, explained_failure
from bnnood.nn.pooling import channel_statistics
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.checks import MAX_WIDTH
from bnnood.runtime.errors import BnnoodError

_NAMED_PARTS = tuple(f"{RETURNED}.{part}" for part in Output._fields)
_MOST_DOUBLED = 2048
_FOREIGN_ADVICE = (
    "Give inputs as the model took them in training. To have images resized and normalised for "
    "it, give --image-size, --mean and --std (image_size=, mean=, std=)."
)


@partial(jax.jit, static_argnames=("layers", "count"))
def read_layers(values: Mapping[str, Any], layers: Layers, count: int) -> Output:
    """For a batch of `count` inputs."""

    def as_rows(name: str) -> jax.Array:
        value = values[name].astype(jnp.float32)
        if name in _NAMED_PARTS and name != f"{RETURNED}.logits":
            return value.reshape(count, -1)
        width = value.shape[-1] if value.ndim > 1 else 1
        return value.reshape(count, -1, width).mean(axis=1)

    for name in layers.names():
        _require_batch(name, values[name].shape, count)
    summaries = [as_rows(name) for name in layers.features if name in _NAMED_PARTS]
    maps = [values[name] for name in layers.features if name not in _NAMED_PARTS]
    summaries += [_summarise(maps, count)] if maps else []
    output = Output(
        embedding=as_rows(layers.embedding),
        logits=as_rows(layers.logits) if layers.logits else None,
        features=jnp.concatenate(summaries, axis=-1) if summaries else None,
    )
    return checked_output(output)


def _summarise(maps: list[jax.Array], count: int) -> jax.Array:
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
        both = jnp.concatenate([jnp.zeros_like(output.logits), output.logits], axis=-1)
        return output._replace(logits=both)
    return output


def foreign_model(run: Callable[..., Mapping[str, np.ndarray]], layers: Layers) -> Model:
    """`run(key, batch, names)` gives those values, from another framework."""
    return Model(bind(_apply_foreign, run=run, layers=layers), is_foreign=True)


def foreign_failure(batch: np.ndarray) -> Any:
    return explained_failure(batch[0], _FOREIGN_ADVICE)


def _apply_foreign(key: np.ndarray, batch: np.ndarray, *, run: Any, layers: Layers) -> Output:
    with foreign_failure(batch):
        values = run(key, batch, layers.names())
    return read_layers(require_layers(values, layers), layers, len(batch))


def require_layers(values: Mapping[str, Any], layers: Layers) -> dict[str, Any]:
    missing = sorted(layers.names() - values.keys())
    if missing:
        raise BnnoodError(
            f"The model has no layer {missing[0]}, which the detector reads. Pass the model that "
            "it was fitted on, in the same framework, or fit again."
        )
    return {name: values[name] for name in layers.names()}


def _require_batch(name: str, shape: tuple[int, ...], count: int) -> None:
    is_returned = name.split(".")[0] == RETURNED
    has_rows = bool(shape) and math.prod(shape) > 0 and shape[0] % count == 0
    if not has_rows or (is_returned and shape[0] != count):
        subject = "The model returned" if is_returned else f"The layer {name} gave"
        raise BnnoodError(
            f"{subject} an array of shape {shape} for a batch of {count}. Expected a row for each "
            f"input, as in ({count}, classes)."
        )
