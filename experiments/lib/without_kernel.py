"""Given `KERNEL ARGUMENT ...`, it is `bnnood ARGUMENT ...` without that kernel."""

import sys
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap

from bnnood.cli.main import main
from bnnood.stats.arht import arht, compare
from bnnood.stats.moments import Moments


@sequential_vmap  # As in the kernel, or LAPACK deadlocks XLA's thread pool.
def _by_eigenvalues(first: Moments, second: Moments, ridges: jax.Array) -> jax.Array:
    return arht(compare(first, second), ridges, jnp.ones(3)).statistic


REPLACEMENTS: dict[str, tuple[str, Any]] = {
    "winograd": ("bnnood.nn.winograd.gains", lambda *_: False),
    "lenet_draws": ("bnnood.nn.lenet_draws.suits", lambda _: False),
    "tridiagonal": ("bnnood.ood.methods.arht_paper.tridiagonal_statistic", _by_eigenvalues),
    "traced_code": ("bnnood.nn.sampler.traced_once", lambda function, *_: jax.jit(function)),
}

if __name__ == "__main__":
    kernel = sys.argv.pop(1)
    with nullcontext() if kernel == "none" else patch(*REPLACEMENTS[kernel]):
        main()
