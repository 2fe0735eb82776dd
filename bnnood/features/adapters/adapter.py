"""What bnnood needs of a framework: one traced pass, and a `Model` that reads some layers."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.features.adapters.layers import (
    CONVOLUTIONS,
    RETURNED,
    Layers,
    Role,
    Trace,
    is_returned,
    read_layers,
)
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import row_count

_FOREIGN_ADVICE = (
    "Give inputs as the model took them in training. To have images resized and normalised for "
    "it, give --image-size, --mean and --std (image_size=, mean=, std=)."
)

Wanted = Callable[[str, Role], bool]
"""Whether to keep the value of this name, from a layer of this role."""


class ImageNeeds(NamedTuple):
    """What a model itself says about its images."""

    channels_first: bool = False
    channels: int | None = None
    size: tuple[int, int] | None = None
    takes_bytes: bool = False


class Arguments(NamedTuple):
    """For a model that takes more than one bare array."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, batch: Any) -> "Arguments":
        return batch if isinstance(batch, Arguments) else cls((batch,), {})


class Parameters(NamedTuple):
    """What a model can be given."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    takes_more: bool = False
    """As with `**kwargs`."""

    @classmethod
    def of(cls, function: Callable[..., Any], but: Collection[str] = ()) -> "Parameters":
        every = inspect.signature(function).parameters.values()
        variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        named = [x for x in every if x.kind not in variable and x.name not in but]
        required = tuple(x.name for x in named if x.default is x.empty)
        takes_more = any(x.kind in variable for x in every)
        return cls(tuple(x.name for x in named), required, takes_more)


Batch = np.ndarray | Arguments


class Adapter(ABC):
    given: Any
    """What `model=` must be to make this adapter again."""
    image_needs = ImageNeeds()
    path: str | None = None
    """Of a model that is a file."""
    parameters: Parameters

    def preprocessor(self) -> Any:
        """The image processor that was published with a `transformers` model, if there is one."""
        return None

    @abstractmethod
    def trace(self, batch: Batch, also: Collection[str]) -> Trace:
        """`also` names layers whose values are wanted whatever their role."""

    @abstractmethod
    def model(self, layers: Layers) -> Model: ...


class ForeignAdapter(Adapter):
    """For a framework that JAX cannot trace. It takes and gives NumPy batches."""

    @abstractmethod
    def run(self, key: np.ndarray | None, batch: Batch, wants: Wanted) -> Trace:
        """With no key, dropout is off."""

    def trace(self, batch: Batch, also: Collection[str]) -> Trace:
        def wants(name: str, role: Role) -> bool:
            return role != "other" or name in also or is_returned(name)

        with explained_failure(first_of(batch), _FOREIGN_ADVICE):
            return self.run(None, batch, wants)

    def model(self, layers: Layers) -> Model:
        return Model(bind(self._apply, layers=layers), is_foreign=True)

    def _apply(self, key: np.ndarray, batch: Batch, *, layers: Layers) -> Output:
        names = layers.names()
        with explained_failure(first_of(batch), _FOREIGN_ADVICE):
            trace = self.run(key, batch, lambda name, _: name in names)
        count = row_count(batch)
        values = trace.values if count > 1 else jax.tree.map(batch_of_one, trace.values)
        return read_layers(values, layers, count)


def first_of(batch: Batch) -> Any:
    return jax.tree.map(lambda array: array[0], batch)


def batch_of_one(value: Any) -> Any:
    """A model may squeeze the batch axis away."""
    return value if value.shape[:1] == (1,) else value[None]


def role_of(layer: Any, roles: Mapping[Role, tuple[type, ...]]) -> Role:
    role = next((role for role, kinds in roles.items() if isinstance(layer, kinds)), None)
    if role == "convolution" and math.prod(np.ravel(getattr(layer, "kernel_size", 3))) == 1:
        return "pointwise"
    return role or "other"


def returned_parts(returned: Any) -> dict[str, Any]:
    """The arrays in what a model returned, by name."""
    if hasattr(returned, "shape"):
        return {RETURNED: returned}
    fields = returned._asdict() if hasattr(returned, "_asdict") else returned
    if isinstance(fields, list | tuple):
        fields = dict(enumerate(fields))
    named = fields.items() if isinstance(fields, Mapping) else ()
    parts = {f"{RETURNED}.{name}": part for name, part in named if hasattr(part, "shape")}
    if not parts:
        raise BnnoodError(
            f"The model returned a {type(returned).__name__} with no array in it. Return the "
            "logits, an embedding, or bnnood.Output(embedding, logits)."
        )
    return parts


def channels_last(value: np.ndarray, role: Role) -> np.ndarray:
    """From PyTorch's and ONNX's layout. Three axes are tokens, unless the role says otherwise."""
    is_map = role in (*CONVOLUTIONS, "normalisation") or (role == "other" and value.ndim > 3)
    return np.moveaxis(value, 1, -1) if is_map and value.ndim > 2 else value


def dropout_mask(
    key: np.ndarray | None, number: int, shape: tuple[int, ...], rate: float
) -> np.ndarray:
    """For a pass's `number`th dropout. NumPy promises never to change this generator's stream."""
    if key is None:
        return np.ones(shape, np.float32)
    is_kept = np.random.RandomState([*key.tolist(), number]).random_sample(shape) >= rate
    return (is_kept / max(1 - rate, 1e-6)).astype(np.float32)


def shared_by_batch(shape: tuple[int, ...], batch_size: int) -> tuple[int, ...]:
    """The shape of a mask that is the same for every input."""
    return tuple(shape[1:] if shape[0] == batch_size else shape[-1:])


@contextmanager
def explained_failure(example: Any, advice: str) -> Iterator[None]:
    try:
        yield
    except (BnnoodError, MemoryError):
        raise
    except Exception as error:  # Whatever the user's code raises.
        arrays = (f"shape {x.shape} and type {x.dtype}" for x in jax.tree.leaves(example))
        raise BnnoodError(
            f"The model failed on an input of {', with '.join(arrays)}: {first_words(error)}. "
            f"{advice}"
        ) from error


def first_words(error: Exception) -> str:
    return (" ".join(str(error).split("\n\n")[0].split())[:300] or repr(error)).rstrip(".")
