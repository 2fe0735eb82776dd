"""The measures of ranking and of calibration that papers report. Scores are never flipped."""

import numpy as np
from sklearn.metrics import average_precision_score, roc_curve

from bnnood.stats.metrics import auroc, labelled


def roc(ordinary: np.ndarray, outliers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, with outliers as the positive class."""
    false_rate, true_rate, _ = roc_curve(*labelled(ordinary, outliers), drop_intermediate=False)
    return false_rate, true_rate


def ranking_metrics(ordinary: np.ndarray, outliers: np.ndarray) -> dict[str, float]:
    """AUROC, AUPR and FPR at 95% TPR. `_out` takes outliers as positive, `_in` ordinary inputs."""
    return {
        "auroc": auroc(ordinary, outliers),
        "aupr_in": float(average_precision_score(*labelled(-outliers, -ordinary))),
        "aupr_out": float(average_precision_score(*labelled(ordinary, outliers))),
        "fpr95_in": _fpr95(-outliers, -ordinary),
        "fpr95_out": _fpr95(ordinary, outliers),
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    gaps, _ = np.histogram(confidence.clip(0, 1), bins, (0, 1), weights=correct - confidence)
    return float(np.abs(gaps).sum() / len(confidence))


def _fpr95(negative: np.ndarray, positive: np.ndarray) -> float:
    false_rate, true_rate = roc(negative, positive)
    return float(false_rate[np.argmax(true_rate >= 0.95)])
