"""Random numbers that do not depend on JAX's global settings.

A saved model keeps keys, not the weights and masks that they stand for. So the same key must give
the same numbers in every process, and a library whose numbers have changed must be noticed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike

GENERATOR = "threefry2x32"
VERSION_1_STREAMS = (0.198907, -0.770177, -1.258733, 3552963.0)
"""What `sample_streams` gave when files did not yet record it."""


@contextmanager
def pinned_settings() -> Iterator[None]:
    """JAX's defaults, in this thread, for every setting that changes a draw or a result.

    The precision of products is left alone, since the user's own model may need the one they set.
    It is also a decorator. It cannot be entered inside `jit`.
    """
    with (
        jax.enable_x64(False),
        jax.threefry_partitionable(True),
        jax.default_prng_impl(GENERATOR),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def key_of(seed: int) -> jax.Array:
    """What `jax.random.key` gives by default. That one obeys a global generator and seed offset."""
    return as_keys(np.array([0, seed], np.uint32))


def fixed_keys(count: int) -> jax.Array:
    """The same keys at every call."""
    return jax.random.split(key_of(0), count)


def as_keys(key_data: np.ndarray) -> jax.Array:
    """Keys from their saved form, `(..., 2)` unsigned integers."""
    return jax.random.wrap_key_data(jnp.asarray(key_data), impl=GENERATOR)


def sample_streams() -> list[float]:
    """A few numbers from each way in which a model turns its keys into draws."""
    with pinned_settings():
        return np.asarray(_draw_each_kind(key_of(0))).tolist()


def require_same_streams(saved: Sequence[float], path: PathLike) -> None:
    if not np.allclose(sample_streams(), saved, rtol=0, atol=1e-4):
        raise BnnoodError(
            f"This JAX or Flax draws other random numbers than the one that saved {path}, so its "
            "results would be wrong. Use the versions and Flax flags that saved it, or fit again."
        )


@jax.jit
def _draw_each_kind(key: jax.Array) -> jax.Array:
    weight_key, dropout_key = jax.random.split(jax.random.fold_in(key, 1))
    weights = jax.random.normal(weight_key, (3,))
    dropout = nn.Dropout(0.5, deterministic=False)
    mask = jnp.asarray(dropout.apply({}, jnp.ones(24), rngs={"dropout": dropout_key}))
    mask_as_number = jnp.sum(mask * 2.0 ** jnp.arange(-1, 23))
    return jnp.append(weights, mask_as_number)
