"""Dealing work to every device of every host, and collecting the results.

Under `jax.distributed`, each host makes the same calls on the same data, computes its share, and
ends with the whole result.
"""

import math
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import padded_tiles

AXIS = "devices"


def replicate(tree: Any) -> Any:
    """Place arrays as `pmap` wants and returns them, so that it neither copies nor recompiles."""
    mesh = Mesh(jax.local_devices(), (AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


@cache
def on_local_devices(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`function(shared, tile)`, for a tile on each device."""
    return jax.pmap(function, AXIS, in_axes=(None, 0), devices=jax.local_devices())


@cache
def on_each_device(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """`function(tile)`. If the shared argument above is empty, `pmap` can mismatch the axes."""
    return jax.pmap(function, AXIS, devices=jax.local_devices())


def own_share(tree: Any) -> Any:
    """This host's part of arrays that have an entry for every device."""
    first = jax.process_index() * jax.local_device_count()
    return jax.tree.map(lambda leaf: leaf[first : first + jax.local_device_count()], tree)


def deal(rows: np.ndarray, tile: int) -> list[np.ndarray]:
    """Rounds of `(local devices, tile, ...)`, the last of them padded."""
    rounds = padded_tiles(rows, tile * jax.device_count())
    return [own_share(x.reshape(-1, tile, *x.shape[1:])) for x in rounds]


def collect(results: list[Any], count: int) -> Any:
    """Undo `deal` on the rounds' results: the first `count` rows, from all hosts."""

    def join(*rounds: jax.Array) -> np.ndarray:
        whole = np.stack(rounds)  # (rounds, local devices, tile, ...)
        row_shape = whole.shape[3:]
        if jax.process_count() > 1:
            whole = np.stack(process_allgather(whole), axis=1)  # The hosts' axis follows the first.
        padded_count = len(rounds) * jax.process_count() * math.prod(rounds[0].shape[:2])
        return whole.reshape(padded_count, *row_shape)[:count]

    return jax.tree.map(join, *results)


def require_same_on_hosts(*arrays: Any) -> None:
    """Hosts with different data would silently mix their results."""
    if jax.process_count() == 1:
        return
    digest = jax.local_device_count()
    for leaf in jax.tree.leaves(arrays):
        digest = zlib.crc32(np.ascontiguousarray(leaf).data, digest)
    if np.ptp(process_allgather(np.uint32(digest))):
        raise BnnoodError(
            "The hosts differ in their data, seed, checkpoint or number of devices. Under "
            "jax.distributed, give every host the same call on all of the data."
        )
