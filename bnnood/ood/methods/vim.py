"""Virtual-logit matching (arXiv 2203.10807): energy, plus what the main directions leave out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, reference_outputs
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys, logit_count
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.precision import exact_matmul
from bnnood.stats.uncertainty import free_energy

_NEGLIGIBLE = 1e-4
"""A direction with this share of the largest one's spread counts as unused."""


class VimState(NamedTuple):
    keys: np.ndarray
    origin: np.ndarray
    """The embedding at which the head gives zero."""
    residual: np.ndarray
    """The minor directions as columns, scaled so that a length along them rivals a logit."""


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> VimState:
    drawn = DrawKeys(fix_keys(key, model, draws))
    logit_count(model, drawn, reference)  # It refuses a model without logits.
    mean, _ = reference_outputs(model, drawn, reference)
    vectors = mean.embedding.astype(np.float64)
    logits = mean.logits.mean(axis=1, dtype=np.float64)
    origin = _origin(vectors, logits)
    moved = vectors - origin
    variances, axes = np.linalg.eigh(moved.T @ moved)
    rank = np.sum(variances > _NEGLIGIBLE**2 * variances[-1])
    residual = axes[:, : len(axes) - rank // 2]
    scale = abs(logits.max(axis=1).mean()) / np.linalg.norm(moved @ residual, axis=1).mean()
    return VimState(drawn.keys, origin.astype(np.float32), (scale * residual).astype(np.float32))


def score(state: VimState, draws: Output) -> np.ndarray:
    return map_tiles(lambda tile: _score(state, tile), average(draws))


def _origin(vectors: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Where the head gives zero. It is found by regression, since a model shows only outputs."""
    centre = vectors.mean(axis=0)
    kernel = np.linalg.lstsq(vectors - centre, logits, rcond=_NEGLIGIBLE)[0]
    return (centre @ kernel - logits.mean(axis=0)) @ np.linalg.pinv(kernel, _NEGLIGIBLE)


@jax.jit
def _score(state: VimState, mean: Output) -> jax.Array:
    left_out = exact_matmul(mean.embedding - state.origin, state.residual)
    return jnp.linalg.norm(left_out, axis=-1) + free_energy(mean.logits)


METHOD = Method(fit, score, state_type=VimState, place=jax.device_put)
