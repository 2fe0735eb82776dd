"""From a folder of annotated recordings to a seizure model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from bnnood.eeg import clips, onset_zone
from bnnood.eeg.events import to_mask
from bnnood.eeg.io.corpus import Entry, for_each, patient_of, read_corpus
from bnnood.eeg.model import EventRule, SeizureModel
from bnnood.eeg.montage import choose_channels
from bnnood.eeg.networks import NETWORKS, classifier_for, initial_params
from bnnood.eeg.prediction import find_events, predict
from bnnood.eeg.scoring import score_patients
from bnnood.eeg.signal import Signal, SignalSettings
from bnnood.noisy.bundl import NOISES
from bnnood.noisy.two_stage import LOSSES, correct, pretrain
from bnnood.runtime.checks import require_choice, require_seed, require_whole, sizes_apart
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import key_of, pinned_settings
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule

logger = logging.getLogger("bnnood")

CLIP_SECONDS = 30
MAX_CLIP_BYTES = 8 * 2**30
_VALIDATION_SHARE = 0.2
_DEFAULT_STEPS = 600
_LEARNING_RATES = {"cnn-blstm": 3e-3, "deepsoz": 1e-3, "tgcn": 5e-4, "band-power": 3e-3}
_THRESHOLDS = sorted(np.arange(1, 20) / 20, key=lambda threshold: abs(threshold - 0.5))


class Case(NamedTuple):
    entry: Entry
    patient: str
    signal: Signal
    labels: np.ndarray


@pinned_settings()
def train(
    data: PathLike,
    *,
    network: str = "cnn-blstm",
    loss: str = "bundl",
    noise: str = "over",
    epochs: int | None = None,
    margins: tuple[int, int] = (30, 30),
    seed: int = 0,
    checkpoint: PathLike | None = None,
    skip_unreadable: bool = False,
) -> SeizureModel:
    """Train a seizure detector, and choose its threshold on a fifth of the patients.

    Args:
        data: A folder of EDF or BDF files with their annotations.
        network: "cnn-blstm", "deepsoz", "tgcn" or "band-power". DeepSOZ also learns the onset
            zone, if the annotations name its channels.
        loss: "bundl", "ce", "weighted-ce", "pretrain", "self-adaptive" or "noise-adaptation".
        noise: What BUNDL doubts: seizure labels ("over"), background labels ("under"), or "both".
        epochs: Passes over the data in each stage. By default it is chosen from their size.
        margins: Seconds inside and outside each labelled boundary that pretraining leaves out.
        seed: Fixes the split and the training.
        checkpoint: A folder that saves each epoch. The same call resumes from it after a kill.
        skip_unreadable: Warn about an unusable recording or annotation and go on.
    """
    require_choice("network", network, NETWORKS)
    require_choice("loss", loss, LOSSES)
    require_choice("noise", noise, NOISES)
    require_seed(seed)
    require_whole("epochs", 1 if epochs is None else epochs, 1)
    for margin in margins:
        require_whole("A margin", margin, 0)
    import_extra("timescoring", "eeg")  # Needed only at the end, after the long work.
    entries = read_corpus(data, skip_unreadable)
    settings = SignalSettings(choose_channels([entry.recording for entry in entries]))
    rng = np.random.default_rng(seed)
    training, validation = _split(_open_cases(entries, settings, skip_unreadable), rng)
    batch = _training_clips(training, clips.Margins(*margins), rng)
    schedule = default_schedule(network, len(batch["input"]), epochs)

    def saved(stage: str) -> Path | None:
        return None if checkpoint is None else Path(checkpoint, f"{stage}.safetensors")

    init_key, first_key, second_key, zone_key = jax.random.split(key_of(seed), 4)
    classifier = classifier_for(network, settings.channels)
    logger.info("Pretraining %s on the labels away from the boundaries.", network)
    params = initial_params(init_key, network, settings.channels, batch["input"])
    params = pretrain(first_key, classifier, params, batch, schedule, saved("pretrain"))
    if loss != "pretrain":
        logger.info("Training on all labels, with the loss %s.", loss)
    params = correct(second_key, classifier, params, batch, schedule, loss, noise, saved(loss))
    model = SeizureModel(network, loss, settings, CLIP_SECONDS, params)
    if network == "deepsoz":
        model = _with_onset_zone(zone_key, model, training, epochs, saved(f"{loss}-zone"))
    return replace(model, rule=_choose_rule(model, validation))


def default_schedule(network: str, clip_count: int, epochs: int | None = None) -> Schedule:
    batch_size = 8 if clip_count < 4000 else 32
    epochs = epochs or int(np.clip(round(_DEFAULT_STEPS * batch_size / clip_count), 4, 40))
    return Schedule(epochs, batch_size, 2, _LEARNING_RATES[network], weight_decay=0.05)


def _open_cases(entries: Sequence[Entry], settings: SignalSettings, skip: bool) -> list[Case]:
    with progress_bar("Checking recordings", len(entries), "recording") as bar:

        def case(entry: Entry) -> Case:
            bar.update()
            if (patient := patient_of(entry.name)) is None:
                raise BnnoodError(
                    f"Cannot tell whose recording {entry.name} is. Put each patient's files in a "
                    "subfolder, or start their names with sub-01, sub-02 and so on."
                )
            signal = Signal(entry.recording, settings)
            return Case(entry, patient, signal, to_mask(entry.events, len(signal)))

        return for_each(case, entries, skip)


def _split(cases: Sequence[Case], rng: np.random.Generator) -> tuple[list[Case], list[Case]]:
    """By patient, with seizures on both sides."""
    ill = {case.patient for case in cases if case.labels.any()}
    if len(ill) < 2:
        raise BnnoodError(
            f"Training needs labelled seizures from 2 or more patients, and found {len(ill)}: "
            "the threshold is chosen on patients that the network has not seen."
        )
    held_out: list[str] = []
    for group, least in ((ill, 1), ({case.patient for case in cases} - ill, 0)):
        count = max(least, round(_VALIDATION_SHARE * len(group)))
        held_out += rng.permutation(sorted(group))[:count].tolist()
    training = [case for case in cases if case.patient not in held_out]
    patients = len({case.patient for case in training})
    names = ", ".join(sorted(held_out))
    logger.info("Patients: %d to train on; %s to choose the threshold.", patients, names)
    return training, [case for case in cases if case.patient in held_out]


def _training_clips(cases: list[Case], margins: clips.Margins, rng: np.random.Generator) -> Batch:
    starts = [clips.choose_starts(case.labels, CLIP_SECONDS, rng) for case in cases]
    seconds = CLIP_SECONDS * sum(map(len, starts))
    if (size := seconds * cases[0].signal[:1].nbytes) > MAX_CLIP_BYTES:
        found, limit = sizes_apart(size, MAX_CLIP_BYTES)
        raise BnnoodError(
            f"The {seconds / 3600:,.0f} hours chosen for training would take {found}; the limit "
            f"is {limit}. Leave out recordings without seizures."
        )
    batches = []
    with progress_bar("Reading", len(cases), "recording") as bar:
        for case, chosen in zip(cases, starts, strict=True):
            clean = clips.clean_mask(case.labels, margins)
            batches.append(
                clips.labelled_clips(case.signal, case.labels, clean, chosen, CLIP_SECONDS)
            )
            bar.update()
    batch = clips.join(batches)
    trusted = batch["label"][batch["clean"]]
    if trusted.all() or not trusted.any():
        raise BnnoodError(
            f"No {'background' if trusted.any() else 'seizure'} is left for pretraining outside "
            f"the margins of {margins.inside} and {margins.outside} s. Make the margins smaller."
        )
    return batch


def _with_onset_zone(
    key: jax.Array, model: SeizureModel, cases: list[Case], epochs: int | None, saved: Path | None
) -> SeizureModel:
    seizures = [
        clip
        for case in cases
        for clip in onset_zone.zone_clips(
            case.signal, case.entry.events, model.channels, CLIP_SECONDS
        )
    ]
    if not seizures:
        logger.info("No onset-zone head: it needs referential EEG, and events that name channels.")
        return model
    logger.info("Fine-tuning the onset-zone head on %d seizures.", len(seizures))
    schedule = default_schedule(model.network, len(seizures), epochs)
    params = onset_zone.fine_tune(key, model, clips.join(seizures), schedule, saved)
    return replace(model, zone_params=params)


def _choose_rule(model: SeizureModel, cases: Sequence[Case]) -> EventRule:
    """The best event F1, which forgives the boundary errors that these labels also have."""
    probabilities = []
    with progress_bar("Choosing the threshold", len(cases), "recording") as bar:
        for case in cases:
            probabilities.append(predict(model, case.signal)[0])
            bar.update()

    def event_f1(threshold: float) -> float:
        rule = EventRule(threshold)
        pairs = [
            (case.labels, to_mask(find_events(probability, rule), len(probability)))
            for case, probability in zip(cases, probabilities, strict=True)
        ]
        return score_patients([pairs])["event"]["f1"]

    best = float(max(_THRESHOLDS, key=event_f1))  # Of equals, the nearest to 0.5.
    logger.info("Threshold %.2f, with an event F1 of %.2f on those patients.", best, event_f1(best))
    return EventRule(best)
