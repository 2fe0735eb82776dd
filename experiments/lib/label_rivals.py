"""Other ways to find wrong labels, all from out-of-fold predictions on the same features."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from bnnood import Audit
from bnnood.runtime.errors import import_extra
from experiments.lib.tables import Row, markdown_table, over_seeds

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


def flipped(truth: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """That share of the class indices becomes another, at random."""
    rows = rng.permutation(len(truth))[: round(share * len(truth))]
    labels = truth.copy()
    labels[rows] += rng.integers(1, truth.max() + 1, len(rows))
    return labels % (truth.max() + 1)


def beside_rivals(
    audit: Audit, features: np.ndarray, labels: np.ndarray, truth: np.ndarray, seed: int
) -> list[Row]:
    findings = {"bnnood": Found(audit.label_doubt, audit.label_issue, audit.wrong_share)}
    for name, predicted in held_out_predictions(features / features.std(), labels, seed).items():
        findings[f"cleanlab, {name}"] = by_cleanlab(predicted, labels)
        findings[f"differs, {name}"] = by_disagreement(predicted, labels)
    return [
        {
            "finder": name,
            "f1": float(f1_score(labels != truth, found.is_issue)),
            "average_precision": float(average_precision_score(labels != truth, found.doubt)),
            "called": float(found.is_issue.mean()),
        }
        for name, found in findings.items()
    ]


def table(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "finder" in row], ["labels", "finder"])
    columns = {"labels": "data", "finder": "method", "f1": "F1"}
    columns |= {"average_precision": "average precision", "called": "called issues"}
    return markdown_table(lines, columns) + "\nIn %. A tenth of the labels are wrong.\n"
