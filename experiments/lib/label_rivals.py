"""Other ways to find wrong labels, all from out-of-fold predictions on the same features."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from bnnood.runtime.errors import import_extra

_STRENGTHS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1)
_NEIGHBOURS = 20


class Found(NamedTuple):
    doubt: np.ndarray
    is_issue: np.ndarray
    wrong_share: float


def held_out_predictions(
    features: np.ndarray, labels: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """The regression's penalty is the one that best predicts the given labels."""
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)

    def predict(model: object, points: np.ndarray) -> np.ndarray:
        return cross_val_predict(model, points, labels, cv=folds, method="predict_proba")

    tried = (predict(LogisticRegression(C=c, max_iter=300), features) for c in _STRENGTHS)
    regression = min(tried, key=lambda probabilities: log_loss(labels, probabilities))
    directions = features / np.linalg.norm(features, axis=1, keepdims=True)
    votes = predict(KNeighborsClassifier(_NEIGHBOURS), directions)
    return {"regression": regression, "regression and neighbours": (regression + votes) / 2}


def by_disagreement(probabilities: np.ndarray, labels: np.ndarray) -> Found:
    """Ranked by how far the best other class leads the label."""
    is_given = np.arange(probabilities.shape[1]) == labels[:, None]
    lead = np.max(probabilities * ~is_given, axis=1) - probabilities[is_given]
    return Found(lead, lead > 0, float(np.mean(lead > 0)))


def by_cleanlab(probabilities: np.ndarray, labels: np.ndarray) -> Found:
    """With its defaults."""
    cleanlab = import_extra("cleanlab", "bench")
    is_issue = cleanlab.filter.find_label_issues(labels, probabilities, n_jobs=1)
    quality = cleanlab.rank.get_label_quality_scores(labels, probabilities)
    joint = cleanlab.count.estimate_joint(labels, probabilities)
    return Found(1 - quality, is_issue, float(1 - np.trace(joint)))
