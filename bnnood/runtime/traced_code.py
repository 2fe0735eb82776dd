"""Traced programs on disk. JAX's cache saves compiling one, but it must first be traced again.

For one input, that takes longer than all the rest of the work.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import flax
import jax

from bnnood.runtime.program import own_cache_folder
from bnnood.runtime.storage import atomic_path

_PACKAGE = Path(__file__).parents[1]
_DIGEST_BYTES = 32


def traced_once(function: Callable[[Any], Any], name: str, argument: Any) -> Callable[[Any], Any]:
    """`jit` of `function`, for arguments of this structure and these shapes.

    `name` must tell it from every other function, and all of its code must be bnnood's. It may
    return only plain containers of arrays. Outside bnnood's own programs, nothing is kept.
    """
    folder = own_cache_folder()
    if folder is None:
        return jax.jit(function)
    leaves, structure = jax.tree.flatten(argument)
    path = folder / f"traced-{_identity(name, leaves)}"
    program = _read(path)
    if program is None:
        flat = jax.jit(lambda *leaves: function(jax.tree.unflatten(structure, leaves)))
        program = bytes(jax.export.export(flat)(*leaves).serialize())
        _write(path, program)
    call = jax.jit(jax.export.deserialize(bytearray(program)).call)
    return lambda argument: call(*jax.tree.leaves(argument))


def _identity(name: str, leaves: list[Any]) -> str:
    shapes = [(leaf.shape, str(leaf.dtype)) for leaf in leaves]
    sources = [(str(path), path.stat().st_mtime_ns) for path in sorted(_PACKAGE.rglob("*.py"))]
    libraries = (jax.__version__, flax.__version__, repr(flax.config), jax.default_backend())
    precision = jax.config.values["jax_default_matmul_precision"]
    return hashlib.sha256(repr((name, shapes, sources, libraries, precision)).encode()).hexdigest()


def _read(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, program = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return program if hashlib.sha256(program).digest() == digest else None


def _write(path: Path, program: bytes) -> None:
    # A full or read-only cache only costs time.
    with suppress(OSError), atomic_path(path) as partial:
        partial.write_bytes(hashlib.sha256(program).digest() + program)
