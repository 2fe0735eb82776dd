"""What the two BUNDL studies share: one pretraining for all losses, and the window scores."""

from collections.abc import Sequence

import jax
import numpy as np
from sklearn.metrics import brier_score_loss, precision_recall_curve, roc_auc_score

from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import classifier_for, initial_params
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.noisy.two_stage import correct, pretrain
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule
from experiments.lib.tables import Row

MATCHED_SENSITIVITY = 0.8


def train_losses(
    seed: int,
    network: str,
    settings: WaveformSettings,
    batch: Batch,
    schedule: Schedule,
    losses: Sequence[str],
    noise: str,
) -> dict[str, SeizureModel]:
    """Every loss starts from the same weights, and takes the same steps over the same batches."""
    init_key, first_key, second_key = jax.random.split(jax.random.key(seed), 3)
    classifier = classifier_for(network, settings.channels)
    params = initial_params(init_key, network, settings.channels, batch["input"])
    pretrained = pretrain(first_key, classifier, params, batch, schedule)
    models = {}
    for loss in losses:
        params = correct(second_key, classifier, pretrained, batch, schedule, loss, noise)
        models[loss] = SeizureModel(network, loss, settings, batch["label"].shape[1], params)
    return models


def window_scores(truth: np.ndarray, probability: np.ndarray) -> Row:
    """The matched threshold is read off these very windows, so it only compares rankings."""
    matched = np.quantile(probability[truth], 1 - MATCHED_SENSITIVITY)
    return {
        "auroc": float(roc_auc_score(truth, probability)),
        "brier": float(brier_score_loss(truth, probability)),
        "matched_false_positives": rates_at(matched, truth, probability)["false_positives"],
    } | rates_at(0.5, truth, probability)


def rates_at(threshold: float, truth: np.ndarray, probability: np.ndarray) -> Row:
    flagged = probability >= threshold
    return {
        "sensitivity": float(flagged[truth].mean()),
        "false_positives": float(flagged[~truth].mean()),
    }


def best_f1_threshold(labels: np.ndarray, probability: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(labels, probability)
    f1 = precision * recall / np.maximum(precision + recall, 1e-12)
    return float(thresholds[np.argmax(f1[:-1])])
