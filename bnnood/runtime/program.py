"""Global JAX settings for a program. A library must leave them alone, and the user's own win."""

import contextlib
import os
from pathlib import Path

import jax

_MOST_CPU_DEVICES = 8


def configure_program() -> None:
    _use_each_core_as_a_device()
    _keep_compiled_code()


def _use_each_core_as_a_device() -> None:
    """Small operations then run side by side."""
    if jax.config.values["jax_num_cpu_devices"] >= 0 or "XLA_FLAGS" in os.environ:
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(RuntimeError):  # Too late once JAX has run anything.
        jax.config.update("jax_num_cpu_devices", min(cores or 1, _MOST_CPU_DEVICES))


def _keep_compiled_code() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(OSError, RuntimeError):  # A read-only home only costs time.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        folder = caches / "bnnood" / "compiled"
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
