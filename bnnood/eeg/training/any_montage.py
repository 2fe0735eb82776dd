"""Training on the cores of the marks, and then on their refitted extent."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from scipy.ndimage import maximum_filter1d

from bnnood.eeg.events import runs
from bnnood.eeg.inference.prediction import predict_each
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import NETWORKS, classifier_for, initial_params
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.eeg.training import boundaries, clips
from bnnood.eeg.training.clips import CLIP_SECONDS
from bnnood.eeg.training.plan import REFIT, Plan, stage_file
from bnnood.eeg.training.segments import Clips, Segment, with_noise
from bnnood.noisy.two_stage import correct, pretrain
from bnnood.runtime.randomness import key_of
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch
from bnnood.training.schedule import Schedule

PREDICTED_SECONDS = 90
"""The length of a clip in prediction. A sixth of it, at either end, is only context."""
_ROUNDS = 2
_EPOCHS = 3
_FEWEST_CLIPS = 1600
_MOST_NUMBERS = 2**28
_LEAST_CORE_SHARE = 0.25
_NEAR = 60
_NEAR_SHARE = 0.8
"""Of the background's weight in pretraining. What lies near a seizure is most like one."""


def train_on_refitted_marks(
    plan: Plan,
    settings: WaveformSettings,
    segments: Sequence[Segment],
    checkpoint: PathLike | None = None,
) -> SeizureModel:
    rng = np.random.default_rng(plan.seed)
    own_labels = np.concatenate([segment.labels[segment.is_readable] for segment in segments])
    clips.require_both_classes(own_labels, clips.Margins(0, 0))
    segments = with_noise(segments, plan.network)
    features = [segment.features for segment in segments]
    readable = [segment.is_readable for segment in segments]
    labels = [segment.labels for segment in segments]
    wanted = max(_FEWEST_CLIPS, sum(map(len, labels)) // CLIP_SECONDS)
    count = min(wanted, _MOST_NUMBERS // (CLIP_SECONDS * features[0][0].size))
    schedule = Schedule(plan.epochs or _EPOCHS, 16, 8, NETWORKS[plan.network].learning_rate)
    classifier = classifier_for(plan.network, ())
    is_refitted = plan.loss.startswith(REFIT)

    def batch(targets: Sequence[np.ndarray], **columns: Sequence[np.ndarray]) -> Batch:
        drawn = Clips.draw(segments, count, rng)
        parts = {"input": features, "label": targets, "weight": readable} | columns
        data = {name: drawn.of(part) for name, part in parts.items()}
        return data | {name: data[name].astype(np.float32) for name in ("label", "weight")}

    if is_refitted:
        trusted = _cores(labels, plan)
        first = batch(labels, clean=trusted, is_near=[_is_near(own) for own in labels])
        first["weight"] *= _favouring_near_background(first)
    else:
        first = batch(labels, clean=[clips.clean_mask(own, plan.margins) for own in labels])
    clips.require_both_classes(first["label"][first["clean"] & (first["weight"] > 0)], plan.margins)
    init_key, first_key, *round_keys = jax.random.split(key_of(plan.seed), 2 + _ROUNDS)
    params = initial_params(init_key, plan.network, (), first["input"])
    saved = stage_file(checkpoint, "pretrain")
    params = pretrain(first_key, classifier, params, first, schedule, saved)
    model = SeizureModel(plan.network, plan.loss, settings, PREDICTED_SECONDS, params)

    loss = plan.loss.removeprefix(REFIT)
    for number, key in enumerate(round_keys, 1):
        data = batch(_refitted(model, segments, plan) if is_refitted else labels)
        saved = stage_file(checkpoint, f"{plan.loss}-{number}")
        params = correct(key, classifier, model.params, data, schedule, loss, plan.noise, saved)
        model = replace(model, params=params)
    return model


def _cores(labels: Sequence[np.ndarray], plan: Plan) -> list[np.ndarray]:
    """The labels that no boundary error within the margins can have made wrong.

    Where that leaves too little of the seizures, the inner margin shrinks for all alike. A mark
    that runs to the end may be too long. A recording that starts in one was cut at its onset.
    """
    outside = 0 if plan.noise == "over" else plan.margins.outside
    marks = [(start, stop) for own in labels for start, stop in runs(own)]
    lengths = np.array([stop - start for start, stop in marks])
    doubted_ends = np.array([2 if start else 1 for start, _ in marks])
    inside = 0 if plan.noise == "under" else plan.margins.inside
    while np.sum((lengths - inside * doubted_ends).clip(0)) < _LEAST_CORE_SHARE * lengths.sum():
        inside -= 1
    cores = []
    for own in labels:
        core = ~maximum_filter1d(own, 2 * outside + 1)
        for start, stop in runs(own):
            core[start + (inside if start else 0) : max(0, stop - inside)] = True
        cores.append(core)
    return cores


def _is_near(labels: np.ndarray) -> np.ndarray:
    return maximum_filter1d(labels, 2 * _NEAR + 1)


def _favouring_near_background(data: Batch) -> np.ndarray:
    is_background = data["clean"] & (data["label"] == 0)
    near, far = (np.sum(is_background & side) for side in (data["is_near"], ~data["is_near"]))
    far_weight = min(1, near * (1 - _NEAR_SHARE) / (far * _NEAR_SHARE)) if near and far else 1
    return np.where(data["is_near"], 1, far_weight).astype(np.float32)


def _refitted(model: SeizureModel, segments: Sequence[Segment], plan: Plan) -> list[np.ndarray]:
    marked = [segment for segment in segments if segment.labels.any()]
    predicted = predict_each(model, [segment.features for segment in marked])
    probabilities = [
        np.where(segment.is_readable, probability, 0.5)
        for segment, probability in zip(marked, predicted, strict=True)
    ]
    reach = max(1, 3 * max(plan.margins) // 2)
    labels = [segment.labels for segment in marked]
    refitted = iter(boundaries.refit(labels, probabilities, plan.noise, reach))
    return [next(refitted) if segment.labels.any() else segment.labels for segment in segments]
