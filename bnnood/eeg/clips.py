"""Training examples: stretches of consecutive windows, with a label for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import runs
from bnnood.eeg.signal import Signal
from bnnood.training.objective import Batch

Windows = Signal | np.ndarray
"""Sliced by seconds, to `(seconds, channels, samples)`."""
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
