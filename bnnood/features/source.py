"""What every source of features does, from a user's inputs to the draws that a method scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, sample_chunks
from bnnood.nn.trained import TrainedNetwork
from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import fixed_keys, pinned_settings
from bnnood.runtime.storage import PathLike, Saved, Tree
from bnnood.training.job import Job, as_it_is
from bnnood.training.objective import Batch

FeatureKind = Literal["network", "photographs", "embeddings", "table", "table_with_text"]
"""The first stands for features that were learned from the ordinary inputs. The rest are frozen."""


class SourceOptions(NamedTuple):
    """What the user said about the source, to `fit` or to `load`."""

    encoder: PathLike | None = None
    model: Any = None
    as_given: bool = False
    """Leave numeric columns in their units, as the published baselines expect them."""
    trains_a_network: bool = False
    """Whether the method needs a classifier of its own."""
    image_network: str = "cnn"
    """The one that the method wants for small images, unless `encoder` names another."""
    layers: Mapping[str, Any] | None = None
    """Which of the model's layers give the "embedding", the "logits" and the "features"."""
    image_size: int | Sequence[int] | None = None
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None

    def require_no(self, saved: Saved, *names: str) -> None:
        """For what a saved detector has no use for."""
        for name in names:
            if getattr(self, name) is not None:
                raise BnnoodError(f"{saved.path} takes no {name}. Load it without {name}=.")

    def own_model(self, saved: Saved) -> Any:
        """The one that the user passed again, or else the file that the detector names."""
        self.require_no(saved, "encoder")
        if self.model is not None:
            return self.model
        if saved.header.get("model_file"):
            return places.find(saved.header["model_file"], saved.path)
        raise BnnoodError(
            f"{saved.path} was fitted on your own model, which it does not hold. "
            "In Python, pass the model again: bnnood.load(path, model=...)."
        )


def other_model(saved: Saved) -> BnnoodError:
    return BnnoodError(
        f"This model does not give the outputs that {saved.path} was calibrated on. Pass the "
        "model with the same weights, or fit again."
    )


class Encoded(NamedTuple):
    """Some inputs, after all that is frozen. Each field has a row for each."""

    inputs: np.ndarray
    """What the source's model takes."""
    patches: np.ndarray | None = None
    """`(inputs, patches, width)`: for each part of a photograph, a vector of unit length."""
    unseen: np.ndarray | None = None
    """In a table, a column with a category or a gap that fitting never met, or else -1."""
    details: np.ndarray | None = None
    """As `patches`, at a higher resolution."""


class TrainingData(NamedTuple):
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
    tailor: Callable[[Job], Job] = as_it_is
    """Or it may want changes to the usual one."""
    image_steps: int | None = None
    """Or another length of training, unless `epochs` is given."""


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
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        """None if these inputs, or these options, are for another source."""

    @abstractmethod
    def fit(self, data: TrainingData) -> Self: ...

    @property
    def name(self) -> str:
        """What `Detector.encoder` shows."""
        return self.kind

    @property
    @abstractmethod
    def model(self) -> Model:
        """From encoded inputs to `Output`s."""

    def describe(self) -> tuple[dict[str, Any], Tree]:
        """The header entries and the arrays that `restore` needs."""
        return {}, {}

    @classmethod
    @abstractmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        """`common` holds the fields that every source has."""

    @property
    def options(self) -> SourceOptions:
        """What `restore` needs besides the saved parts."""
        return SourceOptions()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process gets what a file would hold, since devices do not pickle."""
        header, arrays = self.describe()
        saved = Saved("the pickled detector", 0, header, jax.device_get(arrays))
        common = {"conversion": self.conversion, "classes": self.classes}
        return _unpickled, (type(self), saved, self.options, common)

    @property
    def learned(self) -> Params | None:
        """What a method's own task learned beside the network."""
        return None

    def predicted_labels(self, encoded: np.ndarray) -> np.ndarray | None:
        """Class indices to group the reference by, when the user gave none."""
        if self.classes is None:
            return None
        chunks = sample_chunks(self.model, fixed_keys(1), encoded, "Predicting")
        return np.concatenate([chunk.logits[:, 0].argmax(axis=-1) for chunk in chunks])

    @property
    def feature_kind(self) -> FeatureKind:
        return "network"

    @property
    def column_origins(self) -> np.ndarray | None:
        """For a table, the user's column behind each encoded one."""
        return None

    @property
    def comparable_columns(self) -> np.ndarray | None:
        """For a table, the encoded columns that treat fitted and new rows alike."""
        return None

    @property
    def text_width(self) -> int:
        """How many of the encoded columns, at their end, stand for text."""
        return 0

    def seen_once(self, inputs: Inputs) -> np.ndarray:
        """The fitted inputs that would be `Encoded.unseen`, had each been left out."""
        return np.zeros(len(inputs), bool)

    def encode(self, converted: np.ndarray) -> Encoded:
        return Encoded(converted)

    def converted_and_encoded(self, inputs: Inputs) -> Iterator[tuple[np.ndarray, Encoded]]:
        """The inputs in both forms, a bounded number at a time."""
        for converted in self.conversion.chunks(inputs):
            yield converted, self.encode(converted)

    def accepting(self, inputs: Inputs) -> Self:
        """A source to which nothing in these ordinary inputs is `Encoded.unseen`."""
        return self

    def chunks(self, inputs: Inputs) -> Iterator[Encoded]:
        return (encoded for _, encoded in self.converted_and_encoded(inputs))


def _unpickled(kind: type[Source], saved: Saved, options: SourceOptions, common: Any) -> Source:
    with pinned_settings():
        return kind.restore(saved, options, **common)
