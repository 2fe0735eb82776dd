"""The one place that knows how a CPU and an accelerator want their work arranged.

XLA's CPU convolution is slow, above all inside a loop, and large temporaries miss the cache. So a
CPU gets matrix products over patches, a few inputs at a time. An accelerator gets `lax.conv` and
everything at once. Both give the same numbers, up to rounding.
"""

import contextlib
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from threadpoolctl import ThreadpoolController

from bnnood.runtime.tiles import power_of_two_below

_CACHED_NUMBERS = 2**16
_BYTES_A_NUMBER = 2**12
"""Room for the feature maps, patches and draws that one number of an input turns into."""
_ASSUMED_MEMORY = 2**32
_BFLOAT16_FLAGS = frozenset({"avx512_bf16", "amx_bf16"})
_FIRST_BFLOAT16_GPU = 8.0
"""As a compute capability."""
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def materialise(x: jax.Array) -> jax.Array:
    """Compute `x` once. XLA's CPU fusion would redo it in every slice or transposed copy of it."""
    if not on_cpu():
        return x
    # Fusion ignores a plain barrier, but cannot see into a branch.
    return jax.lax.cond(jax.lax.optimization_barrier(True), lambda x: x, jnp.zeros_like, x)


def top_k(x: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """As `lax.top_k`. If its result is sliced, XLA on a CPU sorts each whole row instead."""
    return jax.lax.optimization_barrier(tuple(jax.lax.top_k(x, count)))


def sum_over_first_axis(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sum of `function` over slices of its arguments: in turn on a CPU, else all at once."""
    if not on_cpu():
        return jax.tree.map(lambda leaf: leaf.sum(axis=0), jax.vmap(function)(*arguments))

    def add(total: Any, piece: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(*piece)), None

    first_piece = jax.tree.map(lambda leaf: leaf[0], arguments)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *first_piece))
    total, _ = jax.lax.scan(add, zeros, arguments)
    return total


def tile_size(input_size: int) -> int:
    """How many inputs of this many numbers the sampler evaluates together."""
    most_numbers = _CACHED_NUMBERS if on_cpu() else device_memory() // _BYTES_A_NUMBER
    most_inputs = 256 if on_cpu() else 1024
    return min(most_inputs, power_of_two_below(most_numbers // input_size))


def round_size(shape: tuple[int, ...]) -> int:
    """How many inputs of this shape give every device a tile."""
    return tile_size(math.prod(shape)) * jax.device_count()


def device_memory() -> int:
    """The bytes that JAX may use on an accelerator. Free ones would vary from call to call."""
    statistics = jax.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit", _ASSUMED_MEMORY)


def multiplies_bfloat16() -> bool:
    """Whether the hardware has instructions for it. A timing would not give one answer each run."""
    if on_cpu():
        return not _BFLOAT16_FLAGS.isdisjoint(processor_listing().split())
    capability = getattr(jax.local_devices()[0], "compute_capability", "")
    return capability[:1].isdigit() and float(capability) >= _FIRST_BFLOAT16_GPU


def draws_per_tile() -> int:
    """The most draws that the sampler evaluates together."""
    return 4 if on_cpu() else 10


def matrices_per_tile(width: int) -> int:
    """How many covariance matrices of this width are factorised together."""
    return tile_size(width**2)


def lapack_per_device() -> contextlib.AbstractContextManager:
    """With a CPU device on each core, LAPACK's own threads would only fight them."""
    import_module("scipy.linalg")  # JAX uses SciPy's LAPACK, which must be loaded to be found.
    return one_blas_thread() if jax.local_device_count() > 1 else contextlib.nullcontext()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work with a thread on each core. The limit is global: the last to leave lifts it."""
    with _blas_lock:
        _blas_limits.append(_thread_pools("scipy.linalg" in sys.modules).limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


@cache
def _thread_pools(has_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, so they are looked for again once it is loaded."""
    return ThreadpoolController().select(user_api="blas")


def usable_cores() -> int:
    """A batch job or a container may have fewer than the machine."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def processor_listing() -> str:
    """Linux's description of the cores, with their name and flags. It is empty elsewhere."""
    listing = Path("/proc/cpuinfo")
    return listing.read_text(encoding="utf-8") if listing.exists() else ""
