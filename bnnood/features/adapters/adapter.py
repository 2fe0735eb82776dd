"""What bnnood needs of a framework: one traced pass, and a `Model` that reads some layers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from bnnood.nn.sampler import Model
from bnnood.runtime.errors import BnnoodError

RETURNED = "return"
"""The name of what the model returns. Named parts of that are `return.logits` and the like."""

Role = Literal["convolution", "pointwise", "dense", "general dense", "normalisation", "other"]
"""A "pointwise" layer is a 1 x 1 convolution. "normalisation" is by batch statistics."""
CONVOLUTIONS = ("convolution", "pointwise")
HEADS = ("pointwise", "dense", "general dense")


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

    def names(self) -> set[str]:
        return {self.embedding, self.logits or self.embedding, *self.features}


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


def input_of(name: str) -> str:
    return f"{name}:input"


def numbered(name: str, taken: Collection[str]) -> str:
    """A layer that runs again in one pass is `NAME#2`, and so on."""
    count = 1
    while (found := name if count == 1 else f"{name}#{count}") in taken:
        count += 1
    return found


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
