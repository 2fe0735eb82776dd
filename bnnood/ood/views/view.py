"""What a view is. It scores one vector an input, taken from outputs averaged over the draws."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bnnood.data.dependence import Dependence, Fold
from bnnood.features.source import FeatureKind
from bnnood.nn.sampler import Output
from bnnood.stats.precision import squared_length

BANK_SIZE = 5000
"""The most ordinary inputs that a new one is compared with."""
NEAREST = 3
"""How many ordinary inputs, and how many columns, a finding names."""


class Setting(NamedTuple):
    """What the ordinary data show at fit time. It decides how much each view counts."""

    feature_kind: FeatureKind
    has_classes: bool
    has_features: bool = False
    """Whether a network's early layers can be seen."""
    variety: float = 1.0
    """For photographs: 0 if each has near twins, as parts on a line do, and 1 if none has."""
    class_size: float = 0.0
    """The number of reference inputs in the median class."""
    has_detail: bool = False
    """Whether photographs are also seen at a higher resolution."""
    layout: float = 1.0
    """With detail: near 0 for a surface, and near 1 for an object that is always in one place."""


class ViewWeight(NamedTuple):
    weight: float
    """With 0 the view is left out."""
    floor: float = 0.0
    """Only the surprise above this counts."""


class Finding(NamedTuple):
    """Each field has a row for each input."""

    score: Any
    nearest: Any = None
    """The rows of the reference that are most like it, nearest first."""
    columns: Any = None
    """The encoded columns in which it differs most from those, or -1."""
    patches: Any = None
    """In a photograph, the oddest patches, oddest first."""
    distances: Any = None
    """Theirs from the bank."""


class Patches(NamedTuple):
    """The `features` of photographs. Each is indexed by input, and gives `(patches, width)`."""

    overview: Any
    detail: Any = None


class OddParts(NamedTuple):
    """What makes each input unusual to a view: its oddest patches, or the whole as one part."""

    vectors: np.ndarray
    """`(inputs, parts, width)`."""
    distances: np.ndarray
    """`(inputs, parts)`: Euclidean, from the ordinary inputs, in the space of `vectors`."""


class Context(NamedTuple):
    """What is known of the rows that a view is fitted on, beside their vectors."""

    classes: np.ndarray
    dependence: Dependence | None = None
    is_wild: np.ndarray | None = None
    """In a table, the cells that must not set their column's scale."""
    column_weights: np.ndarray | float = 1.0
    text_width: int = 0
    """In a table, how many of the last columns stand for text."""

    def of(self, rows: np.ndarray) -> Self:
        return self._replace(
            classes=self.classes[rows],
            dependence=self.dependence and self.dependence.of(rows),
            is_wild=None if self.is_wild is None else self.is_wild[rows],
        )


class Folds(NamedTuple):
    """How the ordinary inputs are cross-fitted."""

    folds: list[Fold]
    reference: np.ndarray
    """The rows that a view learns from, in random order."""
    context: Context
    """Of those rows."""
    dependence: Dependence
    seed: int


class View(NamedTuple):
    reason: str
    """What a high score means, in plain words."""
    score: Callable[[Any, Any], Finding]
    """From the prepared state, and what `measure` gives for some inputs."""
    state_type: type
    fit: Callable[[np.ndarray, Context, Any], Any] = lambda vectors, context, whole: {}
    """`(vectors, context, whole)` to a `state_type`, or to None if they tell nothing.

    When a fold is left out, `whole` is the state that all the data gave. Take any size or ridge
    from it, so that the two score on one scale. Otherwise it is None.
    """
    vectors: Callable[[Output], Any] = lambda mean: mean.embedding
    measure: Callable[[Any, Any], Any] = lambda prepared, vectors: vectors
    basis: str | None = None
    """Views that name the same one would `measure` the same, so only the first of them does."""
    cross_fit: Callable[[Any, Folds], tuple[Any, Finding]] | None = None
    """For a view of patches: the state, and each input's finding when it is left out."""
    remoteness: Callable[[Any, np.ndarray, Dependence], np.ndarray] | None = None
    """`(vectors, rows in random order, dependence)` to how far each input is from most others.

    Where the view outweighs the others, this finds the strangers, and the embeddings do not.
    """
    odd_parts: Callable[[Any, Any, np.ndarray, Finding], OddParts] | None = None
    """`(state, vectors, rows, the finding of those rows)`, if examples can be compared here."""
    score_at: Callable[[np.ndarray], np.ndarray] = lambda distance: distance
    """For such a view of whole inputs, the score at a Euclidean distance from the reference."""
    prepare: Callable[[Any], Any] = jax.device_put
    """From the state to what `score` takes, with any work done that all inputs share.

    If it gives NumPy's arrays, `measure` and `score` must take those as well as JAX's.
    """
    weights: Mapping[str, Any] = {}

    def weighted(self, **by_kind: float | ViewWeight | Callable[[Setting], ViewWeight]) -> Self:
        """With a weight for each `FeatureKind` in which it counts."""
        return self._replace(weights=by_kind)

    def weight_in(self, setting: Setting) -> ViewWeight:
        weight = self.weights.get(setting.feature_kind, 0)
        weight = weight(setting) if callable(weight) else weight
        return weight if isinstance(weight, ViewWeight) else ViewWeight(weight)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    exact = vectors.astype(np.float64)
    exact /= np.maximum(np.sqrt(squared_length(exact)), 1e-30)[..., None]
    return exact.astype(np.float32)
