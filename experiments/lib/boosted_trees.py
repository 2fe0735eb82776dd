"""The rival seizure detector: gradient-boosted trees on the default network's own features."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import HistGradientBoostingClassifier

from bnnood.eeg.preprocessing.spectra import BANDS
from bnnood.eeg.training.segments import Segment

_QUANTILES = np.array([0.1, 0.5, 0.9, 1.0])
_SPAN = 11


def train_trees(segments: Sequence[Segment], seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """From spectral features to each second's probability.

    Like the network, it has the seconds before and after as context, and weights patients equally.
    """

    def rows_of(features: np.ndarray) -> np.ndarray:
        pooled = _pooled(features)
        origins = (0, -(_SPAN // 2), _SPAN // 2)
        means = [uniform_filter1d(pooled, _SPAN, axis=0, origin=origin) for origin in origins]
        return np.hstack([pooled, *means])

    patients = np.concatenate([[s.patient] * len(s.labels) for s in segments]).tolist()
    seconds = Counter(patients)
    weights = np.array([1 / seconds[patient] for patient in patients])
    trees = HistGradientBoostingClassifier(
        max_features=0.15, max_bins=63, early_stopping=False, random_state=seed
    )
    trees.fit(
        np.concatenate([rows_of(segment.features) for segment in segments]),
        np.concatenate([segment.labels for segment in segments]),
        weights / weights.mean(),
    )
    return lambda features: trees.predict_proba(rows_of(features))[:, 1]


def _pooled(features: np.ndarray) -> np.ndarray:
    """Quantiles over the live channels. The bands come both as shares and in microvolts."""
    values, is_live = features[..., :-1].astype(np.float32), features[..., -1:] > 0
    values = np.concatenate([values, values[..., 1 : 1 + BANDS] + values[..., :1]], axis=-1)
    ordered = np.sort(np.where(is_live, values, np.inf), axis=1)
    ranks = np.rint(_QUANTILES[:, None] * (is_live.sum(axis=1, keepdims=True) - 1).clip(0))
    quantiles = np.take_along_axis(ordered, ranks.astype(int), axis=1)
    return np.nan_to_num(quantiles, posinf=0).reshape(len(features), -1)
