"""BUNDL against its rivals on simulated EEG, trained on noisy labels and scored on true ones."""

import sys
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.events import Event, find_events, to_mask
from bnnood.eeg.inference.prediction import predict
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.waveforms import Waveforms, WaveformSettings
from bnnood.eeg.recording import from_array
from bnnood.eeg.report.figures import scalp_maps, timelines
from bnnood.eeg.simulator.label_noise import LABEL_NOISES, SEVERITY, mislabel
from bnnood.eeg.simulator.patient import NOISE_LEVELS, RATE, make_patient, record
from bnnood.eeg.training import clips, onset_zone
from bnnood.eeg.training.fixed_channels import default_schedule
from bnnood.noisy.two_stage import LOSSES
from bnnood.report.figures import save_figure
from experiments.lib import common
from experiments.lib.noisy_labels import (
    MATCHED_SENSITIVITY,
    best_f1_threshold,
    rates_at,
    train_losses,
    window_scores,
)
from experiments.lib.tables import Row, markdown_table, over_seeds

SETTINGS = WaveformSettings(ELECTRODES)
DOUBTED = {"under": "under", "missed": "under", "mixed": "both"}
"""BUNDL's `noise` for each kind of label noise; for any other, its default."""
PAIR = ("bundl", "ce")
_FAR_GAINS = (0.8, 2.5)
"""Times the usual spread, which is 0.6 of the focus."""
KEYS = ("network", "noise_level", "label_noise", "epochs", "loss")
COLUMNS = {
    "network": "network",
    "noise_level": "noise level",
    "label_noise": "labels",
    "epochs": "epochs",
    "loss": "loss",
    "seeds": "seeds",
    "auroc": "AUROC",
    "brier": "Brier",
    "sensitivity": "sens.",
    "false_positives": "FP",
    "matched_false_positives": "FP, matched",
    "tuned_sensitivity": "sens., tuned",
    "tuned_false_positives": "FP, tuned",
}
ZONE_COLUMNS = {name: COLUMNS[name] for name in (*KEYS, "seeds")} | {
    name: name.replace("_", " ")
    for name in ("strict", "strict_chance", "lenient", "lenient_chance")
}


class Cell(NamedTuple):
    network: str
    label_noise: str
    losses: tuple[str, ...]
    repeats: range
    """Added to the seed."""
    epochs: int
    noise_level: int = 2
    spreads_far: bool = False
    """Whether each seizure soon shows elsewhere too, in half the patients more strongly."""


class Preset(NamedTuple):
    patients: tuple[int, int, int]
    """To train on, to validate on and to test on."""
    recordings: int
    seconds: int
    clip_seconds: int
    zone_epochs: int
    cells: tuple[Cell, ...]


PRESETS = {
    "laptop": Preset(
        patients=(48, 8, 24),
        recordings=1,
        seconds=300,
        clip_seconds=30,
        zone_epochs=20,
        cells=(
            Cell("cnn-blstm", "over", LOSSES, range(3), epochs=10),
            Cell("cnn-blstm", "none", LOSSES, range(1), epochs=10),
            Cell("cnn-blstm", "none", PAIR, range(1, 3), epochs=10),
            *(
                Cell("cnn-blstm", noise, LOSSES, range(1), epochs=5)
                for noise in LABEL_NOISES
                if noise not in ("none", "over")
            ),
            Cell("deepsoz", "over", ("pretrain", *PAIR), range(1), epochs=4),
            Cell("tgcn", "over", ("pretrain", *PAIR), range(1), epochs=2),
        ),
    ),
    "zones": Preset(
        patients=(48, 2, 60),
        recordings=1,
        seconds=180,
        clip_seconds=30,
        zone_epochs=12,
        cells=(Cell("deepsoz", "over", PAIR, range(1), epochs=5, noise_level=3, spreads_far=True),),
    ),
    "paper": Preset(
        patients=(96, 12, 12),
        recordings=5,
        seconds=600,
        clip_seconds=600,
        zone_epochs=30,
        cells=tuple(
            Cell(network, noise, LOSSES, range(3), epochs=100, noise_level=level)
            for level in NOISE_LEVELS
            for network in ("cnn-blstm", "deepsoz", "tgcn")
            for noise in LABEL_NOISES
        ),
    ),
}


class Case(NamedTuple):
    windows: np.ndarray
    seizure: Event


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows = []
    for repeat in range(max(cell.repeats.stop for cell in preset.cells)):
        for cell in (cell for cell in preset.cells if repeat in cell.repeats):
            name = f"{cell.network}-{cell.noise_level}-{cell.label_noise}-{seed + repeat}"
            print(name, file=sys.stderr)
            compute = partial(_run_cell, preset, cell, seed + repeat, out / "figures" / name)
            settings = (preset._replace(cells=()), cell)
            rows += common.resumable(out / "cells" / f"{name}.json", settings, compute)
    source = (
        f"simulated: {preset.patients} patients to train, validate and test, each with "
        f"{preset.recordings} x {preset.seconds} s; label noise of severity {SEVERITY}"
    )
    common.write_results(
        out, f"{table(rows)}\n{zone_table(rows)}", rows, preset, seed, {"eeg": source}
    )


def table(rows: list[Row]) -> str:
    return markdown_table(over_seeds(rows, KEYS), COLUMNS) + (
        "\nIn %, on the seconds of held-out patients, against the true labels; mean ± standard "
        "deviation over seeds. FP is the share of background time that is flagged. The threshold "
        f"is 0.5; or matched to a sensitivity of {MATCHED_SENSITIVITY:.0%} on the test seconds; "
        "or tuned for F1 on the validation patients' noisy labels.\n"
    )


def zone_table(rows: list[Row]) -> str:
    return markdown_table(over_seeds([row for row in rows if "strict" in row], KEYS), ZONE_COLUMNS)


def _run_cell(preset: Preset, cell: Cell, seed: int, figures: Path) -> list[Row]:
    training, validation, test = _cohort(preset, cell.noise_level, cell.spreads_far, seed)
    rng, seconds = np.random.default_rng(seed), preset.seconds
    training_events, validation_events, test_events = (
        [mislabel(rng, case.seizure, seconds, cell.label_noise, SEVERITY) for case in cases]
        for cases in (training, validation, test)
    )
    starts = range(0, seconds, preset.clip_seconds)
    batch = clips.join(
        [
            clips.labelled_clips(
                case.windows, mask, clips.clean_mask(mask, clips.Margins()), starts, starts.step
            )
            for case, events in zip(training, training_events, strict=True)
            for mask in [to_mask(events, seconds)]
        ]
    )
    schedule = default_schedule(cell.network, len(batch["input"]), cell.epochs)
    doubted = DOUBTED.get(cell.label_noise, "over")
    models = train_losses(seed, cell.network, SETTINGS, batch, schedule, cell.losses, doubted)

    truth = np.concatenate([to_mask([case.seizure], seconds) for case in test])
    noisy = np.concatenate([to_mask(events, seconds) for events in validation_events])
    rows, panels, scalps = [], {}, {}
    for loss, model in models.items():
        validated, tested = (
            np.array([predict(model, case.windows)[0] for case in cases])
            for cases in (validation, test)
        )
        tuned = rates_at(best_f1_threshold(noisy, validated.ravel()), truth, tested.ravel())
        row = {key: getattr(cell, key) for key in KEYS[:-1]} | {"loss": loss, "seed": seed}
        row |= window_scores(truth, tested.ravel()) | {f"tuned_{k}": v for k, v in tuned.items()}
        for i in range(min(2, len(test)) if loss in PAIR else 0):
            title = (
                f"test recording {i + 1}, {loss}: truly {test[i].seizure[0]}-{test[i].seizure[1]} s"
            )
            panels[title] = (tested[i], find_events(tested[i], model.rule), test_events[i])
        if cell.network == "deepsoz" and loss in PAIR:
            model = _fine_tuned(model, training, training_events, preset.zone_epochs, seed)
            maps = [onset_zone.zone_maps(model, c.windows, [c.seizure]).mean((0, 1)) for c in test]
            row |= _zone_accuracy(maps, test)
            for i in range(min(3, len(test))):
                scores = dict(zip(ELECTRODES, maps[i], strict=True))
                scalps[f"test recording {i + 1}, {loss}"] = (scores, test[i].seizure.channels)
        rows.append(row)
    save_figure(timelines(dict(sorted(panels.items())), 0.5), figures / "timelines.png")
    if scalps:
        save_figure(scalp_maps(scalps), figures / "onset_zones.png")
    return rows


@lru_cache(maxsize=1)
def _cohort(preset: Preset, noise_level: int, spreads_far: bool, seed: int) -> list[list[Case]]:
    rng, parts = np.random.default_rng([seed, noise_level]), []
    for count in preset.patients:
        cases = []
        for patient in (make_patient(rng) for _ in range(count)):
            if spreads_far:
                patient = patient._replace(
                    spread=rng.uniform(*_FAR_GAINS) * make_patient(rng).focus
                )
            for _ in range(preset.recordings):
                signals, seizure = record(rng, patient, preset.seconds, noise_level)
                recording = from_array("simulated", signals, ELECTRODES, RATE)
                cases.append(Case(Waveforms(recording, SETTINGS)[:], seizure))
        parts.append(cases)
    return parts


def _fine_tuned(
    model: SeizureModel, cases: list[Case], given: list[list[Event]], epochs: int, seed: int
) -> SeizureModel:
    seizures = [
        clip
        for case, events in zip(cases, given, strict=True)
        for clip in onset_zone.zone_clips(case.windows, events, ELECTRODES, model.clip_seconds)
    ]
    schedule = default_schedule("deepsoz", len(seizures), epochs)
    params = onset_zone.fine_tune(jax.random.key(seed), model, clips.join(seizures), schedule)
    return replace(model, zone_params=params)


def _zone_accuracy(maps: list[np.ndarray], cases: list[Case]) -> Row:
    row = {}
    for rule in ("strict", "lenient"):
        zones = [onset_zone.accepted(case.seizure.channels, rule == "lenient") for case in cases]
        hits = [ELECTRODES[m.argmax()] in zone for m, zone in zip(maps, zones, strict=True)]
        row[rule] = float(np.mean(hits))
        row[f"{rule}_chance"] = float(np.mean([len(zone) / len(ELECTRODES) for zone in zones]))
    return row


if __name__ == "__main__":
    common.main("bundl_simulated", run, PRESETS, __doc__)
