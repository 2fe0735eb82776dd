"""Global JAX settings for a program. A library must leave them alone, and the user's own win."""

import contextlib
import os
import re
from pathlib import Path

import jax

_MOST_CPU_DEVICES = 8
MAX_CACHE_BYTES = 2**29
_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(.+?)':")


def configure_program() -> None:
    _use_each_core_as_a_device()
    _keep_compiled_code()


def heal_compiled_code(warning: str) -> bool:
    """If JAX warns of a damaged entry in our cache, remove it, so that JAX writes it anew."""
    damaged = _DAMAGED_ENTRY.match(warning)
    if not damaged or jax.config.values["jax_compilation_cache_dir"] != str(_cache_folder()):
        return False
    with contextlib.suppress(OSError):
        for entry in _cache_folder().iterdir():
            if entry.name.startswith(f"{damaged[1]}-"):
                entry.unlink(missing_ok=True)
    return True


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
        folder = _cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _drop_oldest(folder)


def _cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return caches / "bnnood" / "compiled"


def _drop_oldest(folder: Path) -> None:
    """JAX's own limit locks the folder, and fails on entries that were written without it."""
    size = 0
    entries = {entry: entry.stat() for entry in folder.iterdir()}
    for entry in sorted(entries, key=lambda entry: -entries[entry].st_mtime):
        size += entries[entry].st_size
        if size > MAX_CACHE_BYTES:
            entry.unlink(missing_ok=True)
