"""Training the networks of the BUNDL paper, and the band-power baseline, on fixed channels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import NETWORKS, classifier_for, initial_params
from bnnood.eeg.preprocessing.prepared import Windows
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.eeg.training import clips, onset_zone
from bnnood.eeg.training.clips import CLIP_SECONDS
from bnnood.eeg.training.patients import Case
from bnnood.eeg.training.plan import Plan, stage_file
from bnnood.noisy.two_stage import correct, pretrain
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import key_of
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule

logger = logging.getLogger("bnnood")

_DEFAULT_STEPS = 600


def train_published(
    plan: Plan,
    settings: WaveformSettings,
    cases: Sequence[Case],
    rng: np.random.Generator,
    checkpoint: PathLike | None = None,
) -> SeizureModel:
    network, loss = plan.network, plan.loss
    batch = _training_clips(cases, plan.margins, rng)
    schedule = default_schedule(network, len(batch["input"]), plan.epochs)
    init_key, first_key, second_key, zone_key = jax.random.split(key_of(plan.seed), 4)
    classifier = classifier_for(network, settings.channels)
    logger.info("Pretraining %s on the labels away from the boundaries.", network)
    params = initial_params(init_key, network, settings.channels, batch["input"])
    saved = stage_file(checkpoint, "pretrain")
    params = pretrain(first_key, classifier, params, batch, schedule, saved)
    if loss != "pretrain":
        logger.info("Training on all labels, with the loss %s.", loss)
    saved = stage_file(checkpoint, loss)
    params = correct(second_key, classifier, params, batch, schedule, loss, plan.noise, saved)
    model = SeizureModel(network, loss, settings, CLIP_SECONDS, params)
    if NETWORKS[network].zone_head is None:
        return model
    saved = stage_file(checkpoint, f"{loss}-zone")
    return _with_onset_zone(zone_key, model, cases, plan.epochs, saved)


def default_schedule(network: str, clip_count: int, epochs: int | None = None) -> Schedule:
    batch_size = 8 if clip_count < 4000 else 32
    epochs = epochs or int(np.clip(round(_DEFAULT_STEPS * batch_size / clip_count), 4, 40))
    return Schedule(epochs, batch_size, 2, NETWORKS[network].learning_rate, weight_decay=0.05)


def _windows(case: Case) -> Windows:
    assert case.prepared.windows is not None
    return case.prepared.windows


def _training_clips(
    cases: Sequence[Case], margins: clips.Margins, rng: np.random.Generator
) -> Batch:
    starts = [clips.choose_starts(case.labels, CLIP_SECONDS, rng) for case in cases]
    clips.require_room(CLIP_SECONDS * sum(map(len, starts)), _windows(cases[0])[:1].nbytes)
    batches = []
    with progress_bar("Reading", len(cases), "recording") as bar:
        for case, chosen in zip(cases, starts, strict=True):
            clean = clips.clean_mask(case.labels, margins)
            batches.append(
                clips.labelled_clips(_windows(case), case.labels, clean, chosen, CLIP_SECONDS)
            )
            bar.update()
    batch = clips.join(batches)
    clips.require_both_classes(batch["label"][batch["clean"]], margins)
    return batch


def _with_onset_zone(
    key: jax.Array,
    model: SeizureModel,
    cases: Sequence[Case],
    epochs: int | None,
    saved: Path | None,
) -> SeizureModel:
    seizures = [
        clip
        for case in cases
        for clip in onset_zone.zone_clips(_windows(case), case.events, model.channels, CLIP_SECONDS)
    ]
    if not seizures:
        logger.info("No onset-zone head: it needs referential EEG, and events that name channels.")
        return model
    logger.info("Fine-tuning the onset-zone head on %d seizures.", len(seizures))
    schedule = default_schedule(model.network, len(seizures), epochs)
    params = onset_zone.fine_tune(key, model, clips.join(seizures), schedule, saved)
    return replace(model, zone_params=params)
