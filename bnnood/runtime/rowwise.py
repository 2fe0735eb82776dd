"""Row-wise functions that XLA or NumPy runs, whichever holds their state.

On a CPU, a table is scored by NumPy sooner than XLA has compiled for it. Such a function takes its
operations from `library_of`, and is jitted all the same on an accelerator.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime import backend
from bnnood.runtime.tiles import TILE_ROWS, join_rows, map_tiles, row_count

_MOST_THREADS = 8
"""More would only wait for the interpreter."""
_HOST_TILE_NUMBERS = 2**16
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
    return state if is_brief and is_on_host(state) and backend.on_cpu() else jax.device_put(state)


def map_rows(function: Any, rows: Any, size: int | None = None) -> Any:
    """As `map_tiles`, for a function that `bind` has given its state.

    NumPy's tiles are not padded, so there a row's result must not depend on their size.
    """
    if not is_on_host(function):
        return map_tiles(partial(_compiled, function), rows, size or TILE_ROWS, _one_ahead)
    threads = min(backend.usable_cores(), _MOST_THREADS)
    size = size or _host_tile_size(rows, threads)
    starts = range(0, row_count(rows), size)
    tiles = [jax.tree.map(itemgetter(slice(start, start + size)), rows) for start in starts]
    # Even for one tile: BLAS's threads would go on spinning, on cores that an encoder needs.
    with backend.one_blas_thread():
        if len(tiles) == 1:
            return _on_host(function, rows)
        with ThreadPoolExecutor(threads) as pool:
            return join_rows(pool.map(partial(_on_host, function), tiles))


def _host_tile_size(rows: Any, threads: int) -> int:
    """Threads that make short calls mostly wait for each other, so narrow rows get long tiles."""
    width = max(leaf[0].size for leaf in jax.tree.leaves(rows))
    return max(TILE_ROWS, min(_HOST_TILE_NUMBERS // width, math.ceil(row_count(rows) / threads)))


def is_on_host(state: Any) -> bool:
    return library_of(*jax.tree.leaves(state)) is np


def _one_ahead(function: Callable[[Any], Any], tiles: Iterable[Any]) -> Iterator[Any]:
    """As `map`. If all were queued at once, the device would hold a copy of each."""
    latest = None
    for tile in tiles:
        earlier, latest = latest, function(tile)
        jax.block_until_ready(earlier)
        yield latest


@jax.jit
def _compiled(function: Any, tile: Any) -> Any:
    return function(tile)


def _on_host(function: Callable[[Any], Any], tile: Any) -> Any:
    with np.errstate(all="ignore"):  # As under XLA, an overflow shows in the result alone.
        return function(jax.tree.map(np.ascontiguousarray, tile))
