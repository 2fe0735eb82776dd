"""From annotated recordings to a seizure model, with its threshold and its guard."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bnnood.eeg.inference.guard import fit_guard
from bnnood.eeg.inference.prediction import read_probabilities
from bnnood.eeg.inference.quiet import with_baseline
from bnnood.eeg.io.corpus import Corpus, read_corpus
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import NETWORKS
from bnnood.eeg.recording import fingerprint
from bnnood.eeg.training import patients
from bnnood.eeg.training.any_montage import train_on_refitted_marks
from bnnood.eeg.training.fixed_channels import train_published
from bnnood.eeg.training.patients import Case, Cohort, open_cohort
from bnnood.eeg.training.plan import FALSE_ALARMS, Plan, make_plan, stage_file
from bnnood.eeg.training.segments import read_segments, without
from bnnood.eeg.training.threshold import Validated, choose_rule
from bnnood.runtime.errors import warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.storage import PathLike
from bnnood.training.checkpoint import is_version_1

logger = logging.getLogger("bnnood")

_THRESHOLD_FOLDS = 3
_WHY_TWO = (
    "the threshold is chosen on patients that the network has not seen (or give --validation)"
)
_GUARD_STRETCHES = 60


@pinned_settings()
def train(
    data: Corpus,
    *,
    network: str | None = None,
    loss: str | None = None,
    noise: str = "over",
    epochs: int | None = None,
    margins: tuple[int, int] = (30, 30),
    seed: int = 0,
    checkpoint: PathLike | None = None,
    skip_unreadable: bool = False,
    channels: Sequence[str] | None = None,
    false_alarms: float = FALSE_ALARMS,
    validation: Corpus | None = None,
    annotator: str | None = None,
) -> SeizureModel:
    """Train a seizure detector, and choose its threshold on patients that it has not seen.

    Args:
        data: A folder of recordings with their annotations; or a dictionary from each patient to
            an annotated MNE `Raw`, or to a list of them.
        network: "pooled-v2", the default, takes any montage. So does "pooled", in which long
            seizures fade. "cnn-blstm", "deepsoz", "tgcn" and "band-power" take fixed channels.
            DeepSOZ also learns the onset zone, if the annotations name its channels.
        loss: "refit-ce", the default network's own, or "refit-bundl"; "bundl", the others' own,
            "ce", "weighted-ce", "pretrain", "self-adaptive" or "noise-adaptation". With
            `noise="under"`, the default network's own is "pretrain".
        noise: What is doubted: seizure labels ("over"), background labels ("under"), or "both".
        epochs: Passes over the data in each stage. By default it is chosen from their size.
        margins: Seconds inside and outside each labelled boundary that pretraining leaves out.
        seed: Fixes the split and the training.
        checkpoint: A folder that saves each epoch. The same call resumes from it after a kill.
        skip_unreadable: Warn about an unusable recording or annotation and go on.
        channels: Four or more electrodes, pairs or signal names to use. By default, all EEG.
        false_alarms: The most that the threshold may give in a day.
        validation: Other patients' recordings, to choose the threshold on. By default, the
            patients of `data` take turns.
        annotator: Whose marks to read, where a table holds those of several raters.
    """
    first_stage = stage_file(checkpoint, "pretrain")
    if network is None and first_stage is not None and is_version_1(first_stage):
        network = "cnn-blstm"  # It was the default when that run began.
    plan = make_plan(network, loss, noise, epochs, margins, seed, channels, false_alarms)
    entries = read_corpus(data, skip_unreadable, annotator)
    cohort = open_cohort(entries, plan.network, plan.channels, skip_unreadable)
    held_out = None
    if validation is not None:
        entries = read_corpus(validation, skip_unreadable, annotator)
        held_out, _ = open_cohort(
            entries, plan.network, plan.channels, skip_unreadable, cohort.settings
        )
        _check_for_overlap(cohort.cases, held_out)
    return train_on_cohort(plan, cohort, held_out, checkpoint)


@pinned_settings()
def train_on_cohort(
    plan: Plan,
    cohort: Cohort,
    validation: list[Case] | None = None,
    checkpoint: PathLike | None = None,
) -> SeizureModel:
    if validation is None:
        ill = patients.patients_with_seizures(cohort.cases, 2, _WHY_TWO)
    else:
        ill = patients.patients_with_seizures(
            cohort.cases, 1, "there is nothing else to learn from"
        )
    fit = _TRAININGS[NETWORKS[plan.network].training]
    model, validated = fit(plan, cohort, ill, validation, checkpoint)
    seen = cohort.cases + (validation or [])
    return replace(
        model,
        rule=choose_rule(validated, plan.false_alarms),
        chosen_channels=plan.channels,
        patients=tuple(sorted({case.patient for case in seen})),
        recordings=tuple(sorted({fingerprint(case.prepared.recording) for case in seen})),
        checks_quality=True,
    )


def validate(model: SeizureModel, cases: Sequence[Case]) -> list[Validated]:
    validated = []
    with progress_bar("Validating", len(cases), "recording") as bar:
        for case in cases:
            probability, _, faults = read_probabilities(model, with_baseline(model, case.prepared))
            validated.append(Validated(case.labels, probability, faults == 0))
            bar.update()
    return validated


def _fit_on_refitted_marks(
    plan: Plan,
    cohort: Cohort,
    ill: set[str],
    validation: list[Case] | None,
    checkpoint: PathLike | None,
) -> tuple[SeizureModel, list[Validated]]:
    """It trains in seconds, so every patient can serve both it and its threshold."""
    segments = read_segments(cohort.cases, np.random.default_rng(plan.seed))
    everyone = {case.patient for case in cohort.cases}
    logger.info(
        "Training %s on %d patients, %d with seizures.", plan.network, len(everyone), len(ill)
    )
    model = train_on_refitted_marks(plan, cohort.settings, segments, checkpoint)
    stretches = [segment.stretches for segment in segments]
    guard = fit_guard(stretches, [segment.patient for segment in segments], plan.seed)
    if validation is not None:
        return replace(model, guard=guard), validate(model, validation)
    validated = []
    folds = patients.patient_folds(cohort.cases, ill, min(_THRESHOLD_FOLDS, len(ill)), plan.seed)
    for number, held_out in enumerate(folds, 1):
        logger.info("For the threshold, training without part %d of %d.", number, len(folds))
        saved = None if checkpoint is None else Path(checkpoint, f"without-part-{number}")
        stand_in = train_on_refitted_marks(
            plan, cohort.settings, without(segments, held_out), saved
        )
        validated += validate(stand_in, patients.split_by_patient(cohort.cases, held_out)[1])
    return replace(model, guard=guard), validated


def _fit_in_two_stages(
    plan: Plan,
    cohort: Cohort,
    ill: set[str],
    validation: list[Case] | None,
    checkpoint: PathLike | None,
) -> tuple[SeizureModel, list[Validated]]:
    rng = np.random.default_rng(plan.seed)
    training = cohort.cases
    if validation is None:
        held_out = patients.hold_out_a_fifth(training, ill, rng)
        training, validation = patients.split_by_patient(training, held_out)
        logger.info("Patients to choose the threshold: %s.", ", ".join(sorted(held_out)))
    model = train_published(plan, cohort.settings, training, rng, checkpoint)
    stretches = [_sampled_stretches(case) for case in cohort.cases]
    guard = fit_guard(stretches, [case.patient for case in cohort.cases], plan.seed)
    return replace(model, guard=guard), validate(model, validation)


_TRAININGS = {"refitted marks": _fit_on_refitted_marks, "two stages": _fit_in_two_stages}


def _sampled_stretches(case: Case) -> np.ndarray:
    features = case.prepared.features
    assert features is not None
    step = max(10, len(features) // _GUARD_STRETCHES)
    onsets = [int(event.onset) for event in case.events if event.onset < len(features)]
    return features.stretches(sorted({*range(0, len(features), step), *onsets}))


def _check_for_overlap(training: Sequence[Case], validation: Sequence[Case]) -> None:
    shared = {case.patient for case in training} & {case.patient for case in validation}
    if shared:
        warn(
            f"Training and validation both have {', '.join(sorted(shared))}. If those are the "
            "same people, the threshold will give more false alarms on new patients."
        )
