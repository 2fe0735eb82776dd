"""What a view is. It scores one vector an input, taken from outputs averaged over the draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.sampler import Output


class View(NamedTuple):
    vectors: Callable[[Output], np.ndarray]
    weight: Callable[[Output], float]
    """Its weight in the score of a model with such outputs. With 0 it is left out."""
    fit: Callable[[np.ndarray, np.ndarray], Any]
    """From reference vectors and their classes to a `state_type`; None if they tell nothing."""
    score: Callable[[Any, jax.Array], jax.Array]
    state_type: type
    floor: float = 0.0
    """Only the surprise above this counts."""


def unit_length(vectors: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(vectors.astype(np.float64), axis=-1, keepdims=True)
    return (vectors / np.maximum(length, 1e-30)).astype(np.float32)
