"""What every source of features does, from a user's inputs to the draws that a method scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model
from bnnood.nn.trained import TrainedNetwork
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, Saved, Tree
from bnnood.training.job import Job
from bnnood.training.objective import Batch

MAX_FIT_BYTES = 8 * 2**30

Nature = Literal["network", "photographs", "embeddings", "table"]
"""The first stands for features that were learned from the ordinary inputs. The rest are frozen."""


class Request(NamedTuple):
    """What the user said about the source, to `fit` or to `load`."""

    encoder: PathLike | None = None
    model: Any = None
    as_given: bool = False
    """Leave numeric columns in their units, as the published baselines expect them."""


class Encoded(NamedTuple):
    """Some inputs, after all that is frozen. Each field has a row for each."""

    inputs: np.ndarray
    """What the source's model takes."""
    patches: np.ndarray | None = None
    """`(inputs, patches, width)`: for each part of a photograph, a vector of unit length."""
    unseen: np.ndarray | None = None
    """In a table, a column with a category or a gap that fitting never met, or else -1."""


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

    @property
    def nature(self) -> Nature:
        return "network"

    @property
    def column_origins(self) -> np.ndarray | None:
        """For a table, the user's column behind each encoded one."""
        return None

    def seen_once(self, inputs: Inputs) -> np.ndarray:
        """The fitted inputs that would be `Encoded.unseen`, had each been left out."""
        return np.zeros(len(inputs), bool)

    def encode(self, converted: np.ndarray) -> Encoded:
        return Encoded(converted)

    def chunks(self, inputs: Inputs) -> Iterator[Encoded]:
        """The encoded inputs, a bounded number at a time."""
        return map(self.encode, self.conversion.chunks(inputs))


def require_room(size: int, inputs: Inputs) -> None:
    if size > MAX_FIT_BYTES:
        raise BnnoodError(
            f"Fitting holds its inputs in memory, and {inputs.name} would take "
            f"{size / 2**30:,.0f} GiB; the limit is {MAX_FIT_BYTES // 2**30}. "
            "Fit on a random subset."
        )
