"""What every source of features does, from a user's inputs to the draws that a method scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model
from bnnood.nn.trained import TrainedNetwork
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike, Saved, Tree
from bnnood.training.job import Job
from bnnood.training.objective import Batch

MAX_FIT_BYTES = 8 * 2**30


class Request(NamedTuple):
    """What the user said about the source, to `fit` or to `load`."""

    encoder: PathLike | None = None
    model: Any = None


class Lesson(NamedTuple):
    """What a source may learn from. Its inputs have been through `Source.encode`."""

    key: jax.Array
    training: Batch
    validation: Batch
    classes: np.ndarray | None
    """The user's label for each target."""
    epochs: int | None
    checkpoint: PathLike | None
    train: Callable[[Job], TrainedNetwork]
    """A method may need its own kind of classifier."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(ABC):
    """An input is converted, then encoded by whatever is frozen, then given to a random model.

    `choose` makes a source that can do the first two, and `fit` completes it.
    """

    kind: ClassVar[str]
    """Its name in `SOURCES` and in saved files."""
    conversion: Conversion
    classes: np.ndarray | None = None
    """The user's label for each logit."""

    @classmethod
    @abstractmethod
    def choose(cls, inputs: Inputs, request: Request) -> Self | None:
        """None if these inputs, or this request, are for another source."""

    @abstractmethod
    def fit(self, lesson: Lesson) -> Self: ...

    @property
    @abstractmethod
    def name(self) -> str:
        """What `Detector.encoder` shows."""

    @property
    @abstractmethod
    def model(self) -> Model:
        """From encoded inputs to `Output`s."""

    @abstractmethod
    def describe(self) -> tuple[dict[str, Any], Tree]:
        """The header entries and the arrays that `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, saved: Saved, request: Request, **common: Any) -> Self:
        """`common` holds the fields that every source has."""

    @property
    def learned(self) -> Params | None:
        """What a method's own task learned beside the network."""
        return None

    def predicted_labels(self, encoded: np.ndarray) -> np.ndarray | None:
        """Class indices to group the reference by, when the user gave none."""
        return None

    def encode(self, converted: np.ndarray) -> np.ndarray:
        return converted

    def chunks(self, inputs: Inputs) -> Iterator[np.ndarray]:
        """The encoded inputs, a bounded number at a time."""
        return map(self.encode, self.conversion.chunks(inputs))

    def read_all(self, inputs: Inputs) -> np.ndarray:
        pieces = []
        with progress_bar("Reading", len(inputs)) as bar:
            for chunk in self.chunks(inputs):
                _require_room(chunk[0].nbytes * len(inputs), inputs)
                pieces.append(chunk)
                bar.update(len(chunk))
        return np.concatenate(pieces)


def _require_room(size: int, inputs: Inputs) -> None:
    if size > MAX_FIT_BYTES:
        raise BnnoodError(
            f"Fitting holds its inputs in memory, and {inputs.name} would take "
            f"{size / 2**30:,.0f} GiB; the limit is {MAX_FIT_BYTES // 2**30}. "
            "Fit on a random subset."
        )
