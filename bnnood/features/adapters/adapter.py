"""What bnnood needs of a framework: one traced pass, and a `Model` that reads some layers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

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


class Adapter(ABC):
    given: Any
    """What `model=` must be to make this adapter again."""
    image_needs = ImageNeeds()
    path: str | None = None
    """Of a model that is a file."""

    @abstractmethod
    def trace(self, batch: np.ndarray, also: Collection[str]) -> Trace:
        """`also` names layers whose values are wanted whatever their role."""

    @abstractmethod
    def model(self, layers: Layers) -> Model: ...


class ForeignAdapter(Adapter):
    """For a framework that JAX cannot trace. It takes and gives NumPy batches."""

    @abstractmethod
    def run(self, key: np.ndarray, batch: np.ndarray, wants: Wanted) -> Trace: ...

    def trace(self, batch: np.ndarray, also: Collection[str]) -> Trace:
        def wants(name: str, role: Role) -> bool:
            return role != "other" or name in also or is_returned(name)

        with explained_failure(batch[0], _FOREIGN_ADVICE):
            return self.run(np.zeros(2, np.uint32), batch, wants)

    def model(self, layers: Layers) -> Model:
        return Model(bind(self._apply, layers=layers), is_foreign=True)

    def _apply(self, key: np.ndarray, batch: np.ndarray, *, layers: Layers) -> Output:
        names = layers.names()
        with explained_failure(batch[0], _FOREIGN_ADVICE):
            trace = self.run(key, batch, lambda name, _: name in names)
        return read_layers(trace.values, layers, len(batch))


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


def dropout_mask(key: np.ndarray, number: int, shape: tuple[int, ...], rate: float) -> np.ndarray:
    """For a pass's `number`th dropout. NumPy promises never to change this generator's stream."""
    is_kept = np.random.RandomState([*key.tolist(), number]).random_sample(shape) >= rate
    return (is_kept / max(1 - rate, 1e-6)).astype(np.float32)


def shared_by_batch(shape: tuple[int, ...], batch_size: int) -> tuple[int, ...]:
    """The shape of a mask that is the same for every input."""
    return tuple(shape[1:] if shape[0] == batch_size else shape[-1:])


@contextmanager
def explained_failure(example: np.ndarray, advice: str) -> Iterator[None]:
    try:
        yield
    except (BnnoodError, MemoryError):
        raise
    except Exception as error:  # Whatever the user's code raises.
        said = " ".join(str(error).split("\n\n")[0].split())[:300] or repr(error)
        raise BnnoodError(
            f"The model failed on an input of shape {example.shape} and type {example.dtype}: "
            f"{said.rstrip('.')}. {advice}"
        ) from error
