"""How detections compare with true seizures, second by second, pooled over recordings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from bnnood.eeg.events import runs
from experiments.lib.chbmit import is_after
from experiments.lib.noisy_labels import MATCHED_SENSITIVITY
from experiments.lib.tables import Row

PAIRED_MEASURES = ("auroc", "brier", "matched")
_RESAMPLES = 1000


class Outcome(NamedTuple):
    """One recording. Each array has an entry for each second."""

    labels: np.ndarray
    is_scored: np.ndarray
    probability: np.ndarray
    flagged: np.ndarray | None = None
    is_healthy: bool = False
    is_warned: bool = False
    absolute: np.ndarray | None = None
    """Where there was no baseline."""


def ranking(outcomes: Sequence[Outcome]) -> Row:
    """Against the EEG after a seizure. The matched threshold is read off these very seconds."""
    seizure = np.concatenate([o.probability[o.labels & o.is_scored] for o in outcomes])
    after = np.concatenate([o.probability[is_after(o.labels) & o.is_scored] for o in outcomes])
    truth = np.arange(len(seizure) + len(after)) < len(seizure)
    return {
        "auroc": float(roc_auc_score(truth, np.concatenate([seizure, after]))),
        "matched": float(np.mean(after >= np.quantile(seizure, 1 - MATCHED_SENSITIVITY))),
    }


def resampled_patients(count: int) -> np.ndarray:
    """How often each patient is drawn, in each resample. The first row has everyone once."""
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return np.vstack([np.ones(count), drawn])


def weighted_scores(
    truth: np.ndarray, probability: np.ndarray, patients: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`(PAIRED_MEASURES, resamples)`, from each second's patient and each resample's weights."""
    levels, ranks = np.unique(probability, return_inverse=True)
    counts = np.zeros((2, weights.shape[1], len(levels)))
    np.add.at(counts, (truth.astype(int), patients, ranks), 1)
    others, seizures = weights @ counts
    errors = others @ levels**2 + seizures @ (1 - levels) ** 2
    brier = errors / (others.sum(axis=1) + seizures.sum(axis=1))
    others /= others.sum(axis=1, keepdims=True)
    seizures /= seizures.sum(axis=1, keepdims=True)
    auroc = np.sum(seizures * (others.cumsum(axis=1) - others / 2), axis=1)
    is_flagged = seizures.cumsum(axis=1) > 1 - MATCHED_SENSITIVITY + 1e-9
    return np.array([auroc, brier, np.sum(others, axis=1, where=is_flagged)])


def decisions(outcomes: Sequence[Outcome]) -> Row:
    """A seizure is found only if a detection overlaps it, with no tolerance."""
    shares: dict[str, list] = {name: [] for name in (*COLUMNS, "absolute")}
    for one in outcomes:
        assert one.flagged is not None
        after = is_after(one.labels)
        shares["seizures"] += [one.flagged[a:b].any() for a, b in runs(one.labels)]
        shares["seconds"] += one.flagged[one.labels & one.is_scored].tolist()
        shares["after"] += one.flagged[after & one.is_scored].tolist()
        rest = "healthy" if one.is_healthy else "other"
        shares[rest] += one.flagged[~one.labels & ~after & one.is_scored].tolist()
        shares["warned"].append(one.is_warned)
        shares["absolute"] += [] if one.absolute is None else one.absolute.tolist()
    return {name: float(np.mean(values)) for name, values in shares.items() if values}


COLUMNS = {
    "seizures": "seizures found",
    "seconds": "their seconds",
    "after": "flagged: after a seizure",
    "other": "patients' other EEG",
    "healthy": "healthy people",
    "warned": "recordings warned of",
}
