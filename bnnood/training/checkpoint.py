"""The state of a training run at the end of an epoch. docs/files.md describes the format."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.layers import Params
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch
from bnnood.training.step import TrainState

KIND = "checkpoint"
VERSION = 2
_ROUNDING = 1e-4
"""How far another processor may move the initial parameters, relative to their size."""


class Progress(NamedTuple):
    state: TrainState
    best_params: Params
    training_losses: list[float]
    validation_losses: list[float]
    revised: Batch
    """The column that the objective rewrites, if there is one."""


class Identity(NamedTuple):
    """What a run must share with the one that saved a checkpoint."""

    fingerprint: str
    """A checksum of the settings, the seed and the data."""
    initial: list[np.ndarray]
    """The leaves of the initial parameters."""


def identify(settings: str, key: jax.Array, params: Params, data: list[Batch | None]) -> Identity:
    leaves = [jax.random.key_data(key), *jax.tree.leaves(data)]
    initial = [np.asarray(leaf) for leaf in jax.tree.leaves(params)]
    return Identity(storage.checksum(settings, _numbered(leaves)), initial)


def save(path: storage.PathLike, identity: Identity, progress: Progress) -> None:
    header = {
        "fingerprint": identity.fingerprint,
        "training_losses": progress.training_losses,
        "validation_losses": progress.validation_losses,
    }
    leaves = jax.tree.leaves((progress.state, progress.best_params, progress.revised))
    if is_version_1(path):  # Its run stays one of that release, which split and scaled otherwise.
        storage.save(path, KIND, 1, header, _numbered(leaves))
    else:
        arrays = _numbered(leaves) | {"initial": _numbered(identity.initial)}
        storage.save(path, KIND, VERSION, header, arrays)


def is_version_1(path: storage.PathLike) -> bool:
    return storage.real_path(path).is_file() and storage.load(path, KIND, VERSION).version == 1


def resume(path: storage.PathLike, identity: Identity, fresh: Progress) -> Progress:
    """The progress saved at `path`, or `fresh` if there is none yet."""
    if not storage.real_path(path).exists():
        return fresh
    _, version, header, arrays = storage.load(path, KIND, VERSION)
    initial = _in_order(arrays.pop("initial", {}))
    leaves = _in_order(arrays)
    fresh_leaves, structure = jax.tree.flatten((fresh.state, fresh.best_params, fresh.revised))
    if header["fingerprint"] != identity.fingerprint or len(leaves) != len(fresh_leaves):
        raise _another_run(path, "other data, settings or seed")
    # Version 1 did not record where its run started.
    if version > 1 and not _nearly_equal(initial, identity.initial):
        raise _another_run(path, "other initial parameters")
    state, best, revised = jax.tree.unflatten(structure, leaves)
    return Progress(state, best, header["training_losses"], header["validation_losses"], revised)


def _nearly_equal(saved: list[np.ndarray], given: list[np.ndarray]) -> bool:
    if [leaf.shape for leaf in saved] != [leaf.shape for leaf in given]:
        return False
    return all(
        np.allclose(old, new, rtol=0, atol=_ROUNDING * np.abs(old).max(initial=0))
        for old, new in zip(saved, given, strict=True)
    )


def _another_run(path: storage.PathLike, difference: str) -> BnnoodError:
    return BnnoodError(
        f"The checkpoint {path} belongs to a run with {difference}. "
        "Delete it to start again, or choose another path."
    )


def _numbered(leaves: Sequence[Any]) -> storage.Tree:
    return {str(index): np.asarray(leaf) for index, leaf in enumerate(leaves)}


def _in_order(numbered: storage.Tree) -> list[np.ndarray]:
    return [numbered[str(index)] for index in range(len(numbered))]
