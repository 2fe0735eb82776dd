"""Global JAX settings for a program. A library must leave them alone, and the user's own win."""

import contextlib
import os
import re

import jax

from bnnood.runtime.backend import usable_cores
from bnnood.runtime.cache import cache_folder, drop_oldest, private_folder

_MOST_CPU_DEVICES = 8
_COMPILED = "compiled"
MAX_CACHE_BYTES = 2**29
_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(.+?)':")


def configure_program() -> None:
    _use_each_core_as_a_device()
    _keep_compiled_code()


def heal_compiled_code(warning: str) -> bool:
    """If JAX warns of a damaged entry in our cache, remove it, so that JAX writes it anew."""
    damaged = _DAMAGED_ENTRY.match(warning)
    if not damaged or not _cache_is_ours():
        return False
    with contextlib.suppress(OSError):
        for entry in cache_folder(_COMPILED).iterdir():
            if entry.name.startswith(f"{damaged[1]}-"):
                entry.unlink(missing_ok=True)
    return True


def _cache_is_ours() -> bool:
    """Whether it was `configure_program` that chose where compiled code is kept."""
    with contextlib.suppress(RuntimeError):  # There may be no home.
        return jax.config.values["jax_compilation_cache_dir"] == str(cache_folder(_COMPILED))
    return False


def _use_each_core_as_a_device() -> None:
    """Small operations then run side by side."""
    if jax.config.values["jax_num_cpu_devices"] >= 0 or "XLA_FLAGS" in os.environ:
        return
    with contextlib.suppress(RuntimeError):  # Too late once JAX has run anything.
        jax.config.update("jax_num_cpu_devices", min(usable_cores(), _MOST_CPU_DEVICES))


def _keep_compiled_code() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(OSError, RuntimeError):  # A read-only home only costs time.
        folder = private_folder(_COMPILED)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        # JAX's own limit locks the folder, and fails on entries that were written without it.
        drop_oldest(folder, MAX_CACHE_BYTES)
