"""Double precision for the statistics, without touching JAX's global flag."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime.rowwise import library_of

Result = TypeVar("Result")
Array = jax.Array | np.ndarray


def in_float64(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a JAX function on float64 copies of its arguments, and return NumPy arrays.

    This must be the outermost layer: it cannot run inside `jit`, and it would change random draws.
    """
    with jax.enable_x64(True):
        widened = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), arguments)
        return jax.tree.map(np.asarray, function(*widened))


def exact_matmul(left: Array, right: Array) -> Any:
    """A matrix product that a GPU may not round to TF32.

    That of NumPy's arrays is summed in float64, since BLAS rounds a row by its place in the matrix.
    """
    if library_of(left, right) is np:
        return np.matmul(left, right, dtype=np.float64).astype(np.result_type(left, right))
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)


def squared_length(vectors: Array) -> Any:
    """Along the last axis."""
    if library_of(vectors) is np:
        return np.vecdot(vectors, vectors)
    return jnp.sum(jnp.square(vectors), axis=-1)
