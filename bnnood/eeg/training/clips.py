"""Training examples: stretches of consecutive windows, with a label for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import runs
from bnnood.eeg.preprocessing.prepared import Windows
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch

CLIP_SECONDS = 30
MAX_CLIP_BYTES = 8 * 2**30
_NEAR = 300
_FEWEST_FAR_SECONDS = 600


class Margins(NamedTuple):
    """Seconds around a labelled onset or offset whose labels pretraining does not trust."""

    inside: int = 30
    """At most a third of the seizure."""
    outside: int = 30


def clean_mask(labels: np.ndarray, margins: Margins) -> np.ndarray:
    """The ends of the recording are not boundaries that an annotator chose."""
    clean = np.ones(len(labels), bool)
    for start, stop in runs(labels):
        inside = min(margins.inside, (stop - start) // 3)
        if start > 0:
            clean[max(0, start - margins.outside) : start + inside] = False
        if stop < len(labels):
            clean[stop - inside : stop + margins.outside] = False
    return clean


def choose_starts(labels: np.ndarray, length: int, rng: np.random.Generator) -> list[int]:
    """Every clip within five minutes of a seizure, and as many again (or ten minutes) of others."""
    starts = np.arange(0, len(labels), length)
    near = np.array([labels[max(0, s - _NEAR) : s + length + _NEAR].any() for s in starts])
    far = rng.permutation(starts[~near])[: max(near.sum(), -(-_FEWEST_FAR_SECONDS // length))]
    return sorted([*starts[near].tolist(), *far.tolist()])


def require_room(seconds: int, bytes_a_second: int) -> None:
    if seconds * bytes_a_second > MAX_CLIP_BYTES:
        found, limit = sizes_apart(seconds * bytes_a_second, MAX_CLIP_BYTES)
        raise BnnoodError(
            f"The {seconds / 3600:,.0f} hours chosen for training would take {found}; the limit "
            f"is {limit}. Leave out recordings without seizures."
        )


def require_both_classes(trusted_labels: np.ndarray, margins: Margins) -> None:
    if trusted_labels.all() or not trusted_labels.any():
        raise BnnoodError(
            f"No {'background' if trusted_labels.any() else 'seizure'} is left for pretraining "
            f"outside the margins of {margins.inside} and {margins.outside} s. Make the margins "
            "smaller."
        )


def read_clips(windows: Windows, starts: Sequence[int], length: int) -> np.ndarray:
    """Beyond either end, the recording's seconds repeat in reverse order."""
    seconds = np.add.outer(starts, np.arange(length)) % (2 * len(windows))
    seconds = np.minimum(seconds, 2 * len(windows) - 1 - seconds)
    # Clips that follow each other are read together, up to a bounded stretch.
    stretch = np.asarray(starts) // max(length, 600)
    cuts = np.flatnonzero((np.diff(stretch) != 0) | (np.diff(starts) > length)) + 1
    groups = np.split(seconds, cuts)
    return np.concatenate([windows[g.min() : g.max() + 1][g - g.min()] for g in groups])


def labelled_clips(
    windows: Windows, labels: np.ndarray, clean: np.ndarray, starts: Sequence[int], length: int
) -> Batch:
    inside = np.add.outer(starts, np.arange(length)) < len(labels)
    return {
        "input": read_clips(windows, starts, length),
        "label": read_clips(labels, starts, length).astype(np.float32),
        "clean": read_clips(clean, starts, length),
        "weight": inside.astype(np.float32),
    }


def join(batches: Sequence[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
