"""How detections compare with true seizures, second by second, pooled over recordings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from bnnood.eeg.events import runs
from experiments.lib.chbmit import is_after
from experiments.lib.noisy_labels import MATCHED_SENSITIVITY
from experiments.lib.tables import Row


class Outcome(NamedTuple):
    """One recording. Each array has an entry for each second."""

    labels: np.ndarray
    is_scored: np.ndarray
    probability: np.ndarray
    flagged: np.ndarray | None = None
    is_healthy: bool = False
    is_warned: bool = False


def ranking(outcomes: Sequence[Outcome]) -> Row:
    """Against the EEG after a seizure. The matched threshold is read off these very seconds."""
    seizure = np.concatenate([o.probability[o.labels & o.is_scored] for o in outcomes])
    after = np.concatenate([o.probability[is_after(o.labels) & o.is_scored] for o in outcomes])
    truth = np.arange(len(seizure) + len(after)) < len(seizure)
    return {
        "auroc": float(roc_auc_score(truth, np.concatenate([seizure, after]))),
        "matched": float(np.mean(after >= np.quantile(seizure, 1 - MATCHED_SENSITIVITY))),
    }


def decisions(outcomes: Sequence[Outcome]) -> Row:
    """A seizure is found only if a detection overlaps it, with no tolerance."""
    shares: dict[str, list] = {name: [] for name in COLUMNS}
    for one in outcomes:
        assert one.flagged is not None
        after = is_after(one.labels)
        shares["seizures"] += [one.flagged[a:b].any() for a, b in runs(one.labels)]
        shares["seconds"] += one.flagged[one.labels & one.is_scored].tolist()
        shares["after"] += one.flagged[after & one.is_scored].tolist()
        rest = "healthy" if one.is_healthy else "other"
        shares[rest] += one.flagged[~one.labels & ~after & one.is_scored].tolist()
        shares["warned"].append(one.is_warned)
    return {name: float(np.mean(values)) for name, values in shares.items() if values}


COLUMNS = {
    "seizures": "seizures found",
    "seconds": "their seconds",
    "after": "flagged: after a seizure",
    "other": "patients' other EEG",
    "healthy": "healthy people",
    "warned": "recordings warned of",
}
