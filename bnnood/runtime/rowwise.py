"""Row-wise functions that XLA or NumPy runs, whichever holds their state.

On a CPU, a table is scored by NumPy sooner than XLA has compiled for it. Such a function takes its
operations from `library_of`, and is jitted all the same on an accelerator.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime import backend
from bnnood.runtime.tiles import map_tiles

_MOST_THREADS = 8
"""More would only wait for the interpreter."""
_LARGE_STATE = 2**20
"""Numbers in a state. Past this, the time goes on matrix products, where XLA is no slower."""
_WORTH_COMPILING = 2**34
"""Those numbers, times the rows."""


def library_of(*arrays: Any) -> Any:
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def placed(state: Any, rows: float = math.inf) -> Any:
    """A pytree of arrays, all where a function of it is quickest for this many rows in all."""
    size = sum(np.size(leaf) for leaf in jax.tree.leaves(state))
    is_brief = size < _LARGE_STATE or size * rows < _WORTH_COMPILING
    return state if is_brief and _is_on_host(state) and backend.on_cpu() else jax.device_put(state)


def map_rows(function: Any, rows: Any, size: int = 256) -> Any:
    """As `map_tiles`, for a function that `bind` has given its state."""
    if not _is_on_host(function):
        return map_tiles(partial(_compiled, function), rows, size)
    threads = min(backend.usable_cores(), _MOST_THREADS)
    with backend.one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return map_tiles(partial(_silently, function), rows, size, pool.map)


def _is_on_host(state: Any) -> bool:
    return library_of(*jax.tree.leaves(state)) is np


@jax.jit
def _compiled(function: Any, tile: Any) -> Any:
    return function(tile)


def _silently(function: Callable[[Any], Any], tile: Any) -> Any:
    """As under XLA, an overflow shows in the result alone."""
    with np.errstate(all="ignore"):
        return function(tile)
