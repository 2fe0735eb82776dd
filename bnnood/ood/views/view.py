"""What a view is. It scores one vector an input, taken from outputs averaged over the draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.features.source import FeatureKind
from bnnood.nn.sampler import Output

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


class Share(NamedTuple):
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


class View(NamedTuple):
    reason: str
    """What a high score means, in plain words."""
    vectors: Callable[[Output], np.ndarray]
    share: Callable[[Setting], Share]
    fit: Callable[[np.ndarray, np.ndarray, Any], Any]
    """`(vectors, classes, whole)` to a `state_type`, or to None if they tell nothing.

    When a fold is left out, `whole` is the state that all the data gave. Take any size or ridge
    from it, so that the two score on one scale. Otherwise it is None.
    """
    score: Callable[[Any, jax.Array], Finding]
    state_type: type
    tile: int = 256
    """How many inputs are scored together."""
    prepare: Callable[[Any], Any] = jax.device_put
    """From the state to what `score` takes: on the device, with any work done that all share."""


def unit_length(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors.astype(np.float64), axis=-1, keepdims=True)
    return (vectors / np.maximum(length, 1e-30)).astype(np.float32)
