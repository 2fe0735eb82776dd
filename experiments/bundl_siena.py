"""BUNDL on real Siena EEG: the 30 s before each seizure are mislabelled, and patients held out."""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from bnnood.eeg.inference.prediction import predict
from bnnood.eeg.training import clips
from bnnood.eeg.training.fixed_channels import default_schedule
from bnnood.noisy.two_stage import LOSSES
from bnnood.training.objective import Batch
from experiments.lib import common
from experiments.lib.noisy_labels import MATCHED_SENSITIVITY, train_losses, window_scores
from experiments.lib.siena_clips import SETTINGS, Pair, load_pairs
from experiments.lib.tables import Row, markdown_table, over_seeds

EARLY = 30
MARGINS = clips.Margins(inside=30, outside=10)
"""A wider outer margin would leave no background."""
CLIP_SECONDS = 10
COLUMNS = {
    "network": "network",
    "labels": "labels",
    "loss": "loss",
    "seeds": "seeds",
    "auroc": "AUROC",
    "brier": "Brier",
    "sensitivity": "sens.",
    "false_positives": "FP",
    "matched_false_positives": "FP, matched",
}


class Preset(NamedTuple):
    networks: tuple[str, ...]
    losses: tuple[str, ...]
    epochs: int
    folds: int
    seeds: int


PRESETS = {
    "laptop": Preset(("band-power", "cnn-blstm"), ("pretrain", "ce", "bundl"), 10, 4, 3),
    "paper": Preset(("band-power", "cnn-blstm", "deepsoz", "tgcn"), LOSSES, 100, 14, 3),
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    pairs, rows = load_pairs(data_dir), []
    for network in preset.networks:
        compute = partial(_cross_validate, preset, network, pairs, seed)
        rows += common.resumable(out / f"{network}.json", (preset, seed, len(pairs)), compute)
    source = (
        f"Siena Scalp EEG Database, a subset: {len(pairs)} seizures of "
        f"{len({pair.patient for pair in pairs})} patients "
        f"({sum(len(pair.seizure) for pair in pairs):,} s), each with the first minute of its "
        "recording as background; 17 channels"
    )
    common.write_results(out, table(rows), rows, preset, seed, {"eeg": source})


def table(rows: list[Row]) -> str:
    return markdown_table(over_seeds(rows, list(COLUMNS)[:3]), COLUMNS) + (
        "\nIn %, on the seconds of held-out patients, pooled over the folds, against the true "
        "labels; mean ± standard deviation over seeds. FP is the share of background time that is "
        f"flagged, at the threshold 0.5 or matched to a sensitivity of {MATCHED_SENSITIVITY:.0%}.\n"
    )


def _cross_validate(preset: Preset, network: str, pairs: list[Pair], seed: int) -> list[Row]:
    truth = []
    predicted: dict[tuple, list[np.ndarray]] = defaultdict(list)
    folds = GroupKFold(preset.folds).split(pairs, groups=[pair.patient for pair in pairs])
    for fold, (training, test) in enumerate(folds, 1):
        print(f"{network}, fold {fold} of {preset.folds}", file=sys.stderr)
        parts = [(part, bool(i)) for row in test for i, part in enumerate(pairs[row][1:])]
        truth += [np.full(len(part), label) for part, label in parts]
        for labels, early, losses in (("true", 0, ("ce",)), ("noisy", EARLY, preset.losses)):
            batch = clips.join([part for row in training for part in _clips(pairs[row], early)])
            schedule = default_schedule(network, len(batch["input"]), preset.epochs)
            for repeat in range(seed, seed + preset.seeds):
                models = train_losses(repeat, network, SETTINGS, batch, schedule, losses, "over")
                for loss, model in models.items():
                    predicted[labels, loss, repeat] += [predict(model, x)[0] for x, _ in parts]
    return [
        {"network": network, "labels": labels, "loss": loss, "seed": repeat}
        | window_scores(np.concatenate(truth), np.concatenate(probabilities))
        for (labels, loss, repeat), probabilities in predicted.items()
    ]


def _clips(pair: Pair, early: int) -> list[Batch]:
    """Labelled as one recording, but cut apart, so that no network ever sees the seam."""
    seam = len(pair.background)
    labels = np.arange(seam + len(pair.seizure)) >= seam - early
    clean = clips.clean_mask(labels, MARGINS) if early else np.ones_like(labels)
    return [
        clips.labelled_clips(
            windows, labels[part], clean[part], range(0, len(windows), CLIP_SECONDS), CLIP_SECONDS
        )
        for windows, part in ((pair.background, slice(seam)), (pair.seizure, slice(seam, None)))
    ]


if __name__ == "__main__":
    common.main("bundl_siena", run, PRESETS, __doc__)
