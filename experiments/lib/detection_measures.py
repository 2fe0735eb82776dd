"""What is measured of a fitted method, and of the classifier under it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.metrics import f1_score

from bnnood import Detector, Result, flag
from bnnood.nn.sampler import sample_chunks
from bnnood.ood.contract import keys_of
from bnnood.ood.methods import METHODS
from bnnood.stats import dirichlet, uncertainty
from bnnood.stats.error_rates import realised_rates
from bnnood.stats.flags import Rule
from bnnood.stats.metrics import auroc
from experiments.lib.bench import classifier_of
from experiments.lib.image_tasks import Data
from experiments.lib.ranking import calibration_error, ranking_metrics
from experiments.lib.tables import Row

ALPHA = 0.05
FDR = 0.1
BATCH = 500
OUTLIER_SHARE = 0.2
_MOST_DRAWS = 32
"""A classifier's uncertainty needs fewer than the 300 of `arht-paper`."""


class Ranked(NamedTuple):
    """What is measured of a `Result`, for a score that comes from no detector."""

    method: str
    score: np.ndarray
    p_value: np.ndarray
    calibration_scores: np.ndarray


def detection_rows(results: Mapping[str, Result | Ranked], labels: np.ndarray | None) -> list[Row]:
    """A row for each outlier set. The first of `results` is the ordinary set, with `labels`."""
    (in_data, ordinary), *outlier_sets = results.items()
    shared: Row = {"method": ordinary.method, "in_data": in_data}
    shared["false_alarm_rate"] = float(np.mean(ordinary.p_value <= ALPHA))
    if isinstance(ordinary, Result) and labels is not None:
        shared["accuracy"] = float(np.mean(ordinary.prediction == labels))
        shared["f1"] = float(f1_score(labels, ordinary.prediction, average="macro"))
    if isinstance(ordinary, Result) and ordinary.method == "arht-paper":
        shared["asymptotic_rate"] = float(flag(ordinary.asymptotic_p_value, fdr=0.05).mean())
    rows = []
    for name, outliers in outlier_sets:
        realised = realised_rates(
            ordinary.p_value,
            outliers.p_value,
            len(ordinary.calibration_scores),
            Rule("fdr", FDR, "bh"),
            batch_size=min(BATCH, len(ordinary.score), len(outliers.score)),
            outlier_share=OUTLIER_SHARE,
        )
        flagging = {"fdr": realised.fdr, "power": realised.power}
        ranking = ranking_metrics(ordinary.score, outliers.score)
        rows.append(shared | {"ood_data": name} | ranking | flagging)
    return rows


def classifier_row(detector: Detector, data: Data) -> Row:
    """How well the classifier is calibrated, and what each of its uncertainty measures finds."""
    ordinary, *others = (_class_logits(detector, images) for images in data.tests.values())
    probability = softmax(uncertainty.log_predictive(ordinary), axis=-1)
    predicted = data.classes[probability.argmax(axis=-1)]
    correct = predicted == data.labels
    row: Row = {
        "in_data": next(iter(data.tests)),
        "classifier": classifier_of(detector.method),
        "accuracy": float(correct.mean()),
        "f1": float(f1_score(data.labels, predicted, average="macro")),
        "calibration_error": calibration_error(probability.max(axis=-1), correct),
    }
    is_dirichlet = METHODS[detector.method].dirichlet
    outliers = [_measures(logits, is_dirichlet) for logits in others]
    for name, scores in _measures(ordinary, is_dirichlet).items():
        row[name] = float(np.mean([auroc(scores, other[name]) for other in outliers]))
        if correct.any() and not correct.all():
            row[f"{name}_mistakes"] = auroc(scores[correct], scores[~correct])
    return row


def _class_logits(detector: Detector, images: np.ndarray) -> np.ndarray:
    method = METHODS[detector.method]
    state = detector.state
    keys = keys_of(state)[:_MOST_DRAWS]
    chunks = sample_chunks(detector.source.model, keys, images, "Measuring")
    return np.concatenate([method.class_logits(state, draws) for draws in chunks])


def _measures(logits: np.ndarray, is_dirichlet: bool) -> dict[str, np.ndarray]:
    measures = {
        "entropy": uncertainty.predictive_entropy(logits),
        "max_probability": uncertainty.log_doubt(logits),
        "mutual_information": uncertainty.mutual_information(logits),
    }
    if is_dirichlet:
        concentration = dirichlet.bounded_exp(logits[:, 0])
        measures["mutual_information"] = dirichlet.mutual_information(concentration)
        measures["differential_entropy"] = dirichlet.differential_entropy(concentration)
    return {name: np.asarray(values) for name, values in measures.items()}
