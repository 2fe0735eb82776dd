"""What examples from the user change in the default's score. docs/inspection.md has the formulae.

A known outlier can only raise a score, and an added ordinary input can only lower it.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.ood.views.view import OddParts
from bnnood.runtime.tiles import map_tiles, pad_to_common_size
from bnnood.stats.nearest import closest
from bnnood.stats.precision import Array
from bnnood.stats.surprise import SurpriseScale, fit_surprise, surprise

KNOWN = "known outliers"
"""The name of the part of a score that they add."""
_KEPT_PARTS = 3
_PATCH_DISCOUNT = 1.0
"""In surprise. Some of a defective image's oddest patches are not its defect."""
_LONE_FACTOR = 3.0
"""One known outlier counts as two would at this many times its distance."""
_SOFTENING = 0.05
"""Of the median ordinary distance. It keeps the ratio finite where inputs repeat."""


class Examples(NamedTuple):
    """Vectors in the space of a view's `OddParts`."""

    vectors: Array
    """Padded with rows of zeros."""
    is_real: Array

    def distances(self, queries: np.ndarray, count: int) -> np.ndarray:
        """`(queries, count)`, to the nearest. Of too few examples, the last is repeated."""
        found = map_tiles(partial(_distances, self, count=count), queries.astype(np.float32))
        return found[:, np.minimum(np.arange(count), np.sum(self.is_real) - 1)]


def extended(examples: Examples | None, vectors: np.ndarray) -> Examples:
    earlier = [] if examples is None else [examples.vectors[examples.is_real]]
    joined = np.concatenate([*earlier, vectors], dtype=np.float32)
    distinct = np.unique(joined, axis=0)
    return Examples(pad_to_common_size(distinct), pad_to_common_size(np.ones(len(distinct), bool)))


@partial(jax.jit, static_argnames="count")
def _distances(examples: Examples, queries: jax.Array, count: int) -> jax.Array:
    vectors = jnp.asarray(examples.vectors)
    lengths = jnp.where(examples.is_real, jnp.sum(vectors**2, axis=-1), jnp.inf)
    _, nearest = closest(queries, vectors, lengths, count)
    return jnp.linalg.norm(queries[:, None] - vectors[nearest], axis=-1)


class KnownOutliers(NamedTuple):
    """An input scores at least as high as ordinary inputs do that are as rare as its likeness.

    In effect it gets the lesser of two p-values, which is Tippett's combination. Outliers of other
    kinds keep their scores, and so lose little whatever the known ones are.
    """

    examples: Examples
    softening: np.ndarray
    discount: np.ndarray
    likeness: SurpriseScale
    """These three are of the calibration inputs."""
    scores: SurpriseScale
    peaks: SurpriseScale

    def surprises(self, parts: OddParts) -> np.ndarray:
        """`(inputs, parts)`: of each part's likeness to the known outliers."""
        likeness = _likeness(self.examples, self.softening, parts)
        return surprise(self.likeness, likeness) - self.discount

    def added_score(self, surprises: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.maximum(_score_at(self.scores, surprises.max(axis=1)) - scores, 0)

    def raised_distances(self, surprises: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Likewise for each part, so that a mask shows what made the score rise."""
        return np.maximum(distances, _score_at(self.peaks, surprises))


def fit_known(
    earlier: KnownOutliers | None, outliers: OddParts, ordinary: OddParts, scores: np.ndarray
) -> KnownOutliers:
    """`ordinary` and `scores` are the calibration inputs', without any known outliers."""
    oddest = outliers.vectors[:, :_KEPT_PARTS]
    examples = extended(earlier and earlier.examples, oddest.reshape(-1, oddest.shape[-1]))
    distances = ordinary.distances
    usual = np.median(distances) or distances.mean() or 1.0
    softening = np.asarray(_SOFTENING * usual, np.float64)
    likeness = _likeness(examples, softening, ordinary).max(axis=1)
    discount = np.asarray(_PATCH_DISCOUNT * (distances.shape[1] > 1))
    scales = map(fit_surprise, (likeness, scores, distances[:, 0]))
    return KnownOutliers(examples, softening, discount, *scales)


def _score_at(scale: SurpriseScale, surprises: np.ndarray) -> np.ndarray:
    """The inverse of `surprise`. It is minus infinity below the least ordinary score's."""
    beyond = np.maximum(surprises - scale.levels[-1], 0)
    return np.interp(surprises, scale.levels, scale.knots, -np.inf) + beyond * scale.tail_scale


def _likeness(examples: Examples, softening: np.ndarray, parts: OddParts) -> np.ndarray:
    """log(d / k), for the distances d from the ordinary inputs and k from the known outliers."""
    flat = parts.vectors.reshape(-1, parts.vectors.shape[-1])
    nearest = examples.distances(flat, 2).reshape(*parts.distances.shape, 2)
    from_known = np.minimum(nearest.mean(axis=-1), _LONE_FACTOR * nearest[..., 0])
    return np.log((parts.distances + softening) / (from_known + softening), dtype=np.float64)
