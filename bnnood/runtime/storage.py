"""The one file format: safetensors with a kind, a version, a JSON header and a checksum."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
import safetensors
import safetensors.numpy

from bnnood.runtime import partial_files
from bnnood.runtime.errors import BnnoodError

PathLike = str | os.PathLike[str]
Tree = dict[str, Any]


class Saved(NamedTuple):
    path: PathLike
    """For messages."""
    version: int
    header: dict[str, Any]
    arrays: Tree


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block finishes."""
    target = real_path(path)
    if target.is_dir():
        raise BnnoodError(f"{path} is a folder. Give the name of a file to write.")
    if target.exists() and not target.is_file():
        yield target  # Such as /dev/null or a pipe, which must not be replaced.
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial_files.remove_abandoned(target.parent)
    partial = partial_files.new_path(target.parent, Path(path).suffix)
    try:
        with partial_files.claimed(partial):
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                _inherit(target, partial)
            partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def real_path(path: PathLike) -> Path:
    """Where `~` and symbolic links lead, so that writing keeps a link."""
    target = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
    if any(part.is_symlink() for part in (target, *target.parents)):
        raise BnnoodError(f"{path} is a symbolic link that leads back to itself. Remove it.")
    return target


def _inherit(old: Path, new: Path) -> None:
    """The new file gets the owner, permissions and attributes that the user gave the old one."""
    status = old.stat()
    for owner in (status.st_uid, -1):  # Only the superuser may give a file away.
        with suppress(OSError, AttributeError):
            os.chown(new, owner, status.st_gid)
    with suppress(OSError):  # Some file systems have no permissions.
        shutil.copystat(old, new)
        os.utime(new)


def write_text(path: PathLike, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: PathLike, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def save(path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Tree) -> None:
    """Write nested dictionaries of arrays, atomically."""
    flat = dict(_flatten(arrays))
    text = json.dumps({"kind": kind, "version": version, "header": header})
    metadata = {"bnnood": text, "sha256": checksum(text, flat)}
    with atomic_path(path) as partial:
        # safetensors' own writer ignores the umask.
        partial.write_bytes(safetensors.numpy.save(flat, metadata))


def load(path: PathLike, kind: str, newest_version: int) -> Saved:
    """Read what `save` wrote, refusing a damaged file, another kind or a newer version."""
    target = real_path(path)
    if not target.is_file():
        problem = f"{path} is a folder" if target.is_dir() else f"There is no file at {path}"
        raise BnnoodError(f"{problem}. Give the path of a saved {kind}.")
    try:
        with safetensors.safe_open(target, framework="numpy") as file:
            metadata = file.metadata() or {}
            if "bnnood" not in metadata:
                raise BnnoodError(f"{path} is a safetensors file, but not a bnnood {kind}.")
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        described = json.loads(metadata["bnnood"])
        found_kind, version = described["kind"], int(described["version"])
    except (safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise BnnoodError(
            f"{path} is truncated, damaged or not a bnnood {kind} ({error}). Copy it again."
        ) from error
    if found_kind == kind and version > newest_version:
        raise BnnoodError(
            f"{path} has {kind} format {version}, and this release reads up to "
            f"{newest_version}. Upgrade bnnood."
        )
    if metadata.get("sha256") != checksum(metadata["bnnood"], flat):
        raise BnnoodError(f"{path} is damaged: its checksum does not match. Copy it again.")
    if found_kind != kind:
        raise BnnoodError(f"{path} holds a {found_kind}, not a {kind}.")
    return Saved(path, version, described["header"], _nest(flat))


def with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Undo JSON's change of tuples into lists."""
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}


def checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            # safetensors silently scrambles any other memory order.
            yield prefix + name, np.asarray(value, order="C")


def _nest(flat: Mapping[str, np.ndarray]) -> Tree:
    tree: Tree = {}
    for path, array in flat.items():
        *parents, name = path.split("/")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[name] = array
    return tree


def to_tree(record: Any) -> Any:
    """Named tuples become dictionaries, at any depth. Fields that are None are left out."""
    fields = record._asdict() if hasattr(record, "_asdict") else record
    if not isinstance(fields, Mapping):
        return record
    return {name: to_tree(value) for name, value in fields.items() if value is not None}


def from_tree(kind: Any, tree: Tree) -> Any:
    """Undo `to_tree`, guided by the annotations of `kind`."""
    if isinstance(kind, UnionType):
        kind = next(option for option in get_args(kind) if option is not NoneType)
    if get_origin(kind) is dict:
        _, value_kind = get_args(kind)
        return {name: from_tree(value_kind, value) for name, value in tree.items()}
    if hasattr(kind, "_fields"):
        kinds = get_type_hints(kind)
        return kind(**{name: from_tree(kinds[name], value) for name, value in tree.items()})
    return tree
