"""From a recording of any length to probabilities and events, a bounded stretch at a time."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import expit

from bnnood.eeg.clips import Windows, read_clips
from bnnood.eeg.events import Event, runs
from bnnood.eeg.model import EventRule, SeizureModel
from bnnood.eeg.onset_zone import zone_maps
from bnnood.eeg.signal import Signal
from bnnood.noisy.bundl import bundl_uncertainty
from bnnood.noisy.classifier import sample_outputs
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.tiles import map_tiles

_STRETCH_SECONDS = 600


@dataclass(frozen=True, eq=False)
class Detection:
    events: list[Event]
    probability: np.ndarray = field(repr=False)
    """Of a seizure in each second, averaged over 20 dropout draws."""
    uncertainty: np.ndarray = field(repr=False)
    """Each second's expected entropy, from 0 to 1."""
    threshold: float
    onset_zone: dict[str, float] = field(repr=False)
    """Each electrode's score, at most 1. Empty without an event or an onset-zone head."""
    onset_zone_spread: dict[str, float] = field(repr=False)
    """The standard deviation of that score over the draws and the events."""


@pinned_settings()
def predict(
    model: SeizureModel, windows: Windows, description: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each second's probability and uncertainty."""
    length = model.clip_seconds
    # Clips overlap, and a second is read from the clip that gives it context on both sides.
    context = min(length // 6, 30)
    hop = length - 2 * context
    starts = np.arange(0, len(windows), hop) - context
    together = max(1, _STRETCH_SECONDS // hop)
    parts = []
    with progress_bar(description, len(starts) * hop, "s") as bar:
        for first in range(0, len(starts), together):
            clips = read_clips(windows, starts[first : first + together].tolist(), length)
            logits = sample_outputs(model.classifier, model.params, clips).logits
            samples = expit(logits[..., context : context + hop].swapaxes(1, 2))
            samples = samples.reshape(-1, samples.shape[-1])
            uncertainty = map_tiles(lambda tile: bundl_uncertainty(tile.T), samples, 1024)
            parts.append((samples.mean(axis=1), uncertainty))
            bar.update(len(samples))
    probability, uncertainty = np.concatenate(parts, axis=1)[:, : len(windows)]
    return probability, uncertainty


def find_events(probability: np.ndarray, rule: EventRule) -> list[Event]:
    spans: list[tuple[int, int]] = []
    for start, stop in runs(smoothed(probability, rule) >= rule.threshold):
        if spans and start - spans[-1][1] <= rule.longest_gap:
            start, _ = spans.pop()
        spans.append((start, stop))
    return [
        Event(start, stop, confidence=float(probability[start:stop].mean()))
        for start, stop in spans
        if stop - start >= rule.shortest_event
    ]


def smoothed(probability: np.ndarray, rule: EventRule) -> np.ndarray:
    return uniform_filter1d(probability, rule.smoothing, mode="nearest")


def run_detection(model: SeizureModel, signal: Signal, description: str | None) -> Detection:
    probability, uncertainty = predict(model, signal, description)
    events = find_events(probability, model.rule)
    if model.zone_params is None or not events:
        return Detection(events, probability, uncertainty, model.threshold, {}, {})
    maps = zone_maps(model, signal, events)
    likeliest = maps.mean(axis=1).argmax(axis=1)
    events = [
        event._replace(channels=(model.channels[channel],))
        for event, channel in zip(events, likeliest, strict=True)
    ]
    mean = dict(zip(model.channels, maps.mean(axis=(0, 1)).tolist(), strict=True))
    spread = dict(zip(model.channels, maps.std(axis=(0, 1)).tolist(), strict=True))
    return Detection(events, probability, uncertainty, model.threshold, mean, spread)
