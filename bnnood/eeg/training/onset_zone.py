"""Where on the scalp a seizure starts: DeepSOZ's second head, its training and its score."""

from collections.abc import Collection, Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from optax import sigmoid_binary_cross_entropy
from scipy.special import expit

from bnnood.eeg.channels.electrodes import ADJACENT, ELECTRODES, nearest_electrode
from bnnood.eeg.events import Event, to_mask
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.networks import classifier_for
from bnnood.eeg.networks.deepsoz import DETECTION_LAYERS
from bnnood.eeg.preprocessing.prepared import Windows
from bnnood.eeg.training.clips import read_clips
from bnnood.nn.layers import Params
from bnnood.noisy.classifier import sample_outputs
from bnnood.noisy.two_stage import CLASS_WEIGHTS
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch, Objective
from bnnood.training.schedule import Schedule, train_on_schedule

_DETECTION_WEIGHT = _SPARSITY_WEIGHT = 0.1
_SMALL_ZONE = 4


def zone_clips(
    windows: Windows, events: Sequence[Event], channels: Sequence[str], clip_seconds: int
) -> list[Batch]:
    """A batch of one clip for each seizure whose onset zone is given."""
    labels = to_mask(events, len(windows))
    zones = [on_ten_twenty(event.channels) for event in events]
    return [
        {
            "input": _onset_clip(windows, event, clip_seconds),
            "label": _onset_clip(labels, event, clip_seconds).astype(np.float32),
            "zone": np.isin(channels, zone).astype(np.float32)[None],
        }
        for event, zone in zip(events, zones, strict=True)
        if set(zone) & set(channels)
    ]


def on_ten_twenty(zone: Collection[str]) -> list[str]:
    """A site of the 10-10 system counts as the electrode nearest to it."""
    return [nearest_electrode(site, ELECTRODES) for site in zone]


def fine_tune(
    key: jax.Array,
    model: SeizureModel,
    data: Batch,
    schedule: Schedule,
    checkpoint: PathLike | None = None,
) -> Params:
    # Decay would move the frozen layers.
    schedule = schedule._replace(weight_decay=0)
    objective = _objective(model.network, model.channels)
    return train_on_schedule(key, objective, model.params, data, None, schedule, checkpoint).params


def zone_maps(model: SeizureModel, windows: Windows, events: Sequence[Event]) -> np.ndarray:
    """`(events, draws, channels)`, each map divided by its maximum."""
    assert model.zone_params is not None
    classifier = classifier_for(model.network, model.channels, localise=True)
    clips = (_onset_clip(windows, event, model.clip_seconds) for event in events)
    logits = [sample_outputs(classifier, model.zone_params, clip).features for clip in clips]
    maps = expit(np.concatenate(logits).astype(np.float64))
    return maps / maps.max(axis=-1, keepdims=True)


def accepted(true_zone: Collection[str], lenient: bool) -> set[str]:
    """The electrodes that count as correct. Leniently, a small zone includes its neighbours."""
    grows = lenient and len(true_zone) <= _SMALL_ZONE
    electrodes = on_ten_twenty(true_zone)
    return {*true_zone, *electrodes}.union(*(ADJACENT[name] for name in electrodes if grows))


def _onset_clip(windows: Windows, event: Event, clip_seconds: int) -> np.ndarray:
    length = max(60, clip_seconds)  # An onset labelled half a minute early is still inside.
    return read_clips(windows, [int(event.onset) - length // 6], length)


@cache
def _objective(network: str, channels: tuple[str, ...]) -> Objective:
    classifier = classifier_for(network, channels, localise=True)

    def losses(key: jax.Array, weights: Params, batch: Batch) -> jax.Array:
        frozen = {name: jax.lax.stop_gradient(weights["head"][name]) for name in DETECTION_LAYERS}
        partly_frozen = weights | {"head": weights["head"] | frozen}
        _, output = classifier.forward(partly_frozen, key, batch["input"])
        background_weight, seizure_weight = CLASS_WEIGHTS
        weight = jnp.where(batch["label"] == 1, seizure_weight, background_weight)
        by_second = sigmoid_binary_cross_entropy(output.logits, batch["label"])
        detection = jnp.average(by_second, axis=1, weights=weight)
        return (
            sigmoid_binary_cross_entropy(output.features, batch["zone"]).mean(axis=1)
            + _DETECTION_WEIGHT * detection
            + _SPARSITY_WEIGHT * jax.nn.sigmoid(output.features).mean(axis=1)
        )

    return Objective(f"onset zone of {classifier.name}", losses)
