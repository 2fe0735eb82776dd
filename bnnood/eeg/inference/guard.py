"""A detector of EEG that is unlike a seizure model's training data.

It is an ordinary `Detector`, fitted on a row of spectral measures for each ten seconds. Each
patient is a group, so its p-values refer to new patients, and not to more EEG of the known ones.
"""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bnnood.data.dependence import MIN_EXAMPLES
from bnnood.eeg.preprocessing.spectral_features import STRETCH, SpectralFeatures
from bnnood.ood.detector import Detector
from bnnood.ood.fitting.fit import fit
from bnnood.runtime.errors import BnnoodWarning, warn

LEVEL = 0.05
"""The chance that a new patient's ordinary stretch is marked."""
UNFAMILIAR_SHARE = 0.4
"""Of a recording's readable seconds, from which it gets a warning."""
_MOST_ROWS = 4000
_FEWEST_PATIENTS = 4
_PARTS = 5


def fit_guard(
    stretches: Sequence[np.ndarray], patients: Sequence[str], seed: int
) -> Detector | None:
    """From the rows of each piece of EEG, and the patient whose it is."""
    rows = np.concatenate(stretches)
    groups = np.unique(np.repeat(patients, [len(own) for own in stretches]), return_inverse=True)[1]
    if groups.max() + 1 < _FEWEST_PATIENTS:  # Then only other parts of their EEG can stand in.
        groups = np.arange(len(rows)) * _PARTS // len(rows)
    readable = np.flatnonzero(np.isfinite(rows).all(axis=1))
    kept = np.random.default_rng(seed).permutation(readable)[:_MOST_ROWS]
    if len(kept) < 2 * MIN_EXAMPLES or len(np.unique(groups[kept])) < _FEWEST_PATIENTS:
        warn("There is too little EEG to learn what is familiar, so nothing will be marked so.")
        return None
    with _quietly():
        return fit(rows[kept], groups=groups[kept], seed=seed)


def unfamiliar_seconds(guard: Detector, features: SpectralFeatures) -> np.ndarray:
    rows = features.stretches()
    is_readable = np.isfinite(rows).all(axis=1)
    is_unfamiliar = np.zeros(len(rows), bool)
    if is_readable.any():
        result = guard.score(rows[is_readable])
        is_unfamiliar[is_readable] = result.p_value <= np.maximum(LEVEL, result.least_p_value)
    return np.repeat(is_unfamiliar, STRETCH)[: len(features)]


@contextmanager
def _quietly() -> Iterator[None]:
    """What `fit` says of columns and groups is for whoever chose them."""

    def nothing(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("bnnood")
    logger.addFilter(nothing)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BnnoodWarning)
            yield
    finally:
        logger.removeFilter(nothing)
