"""All that a model finds in one recording."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import Event, find_events, runs
from bnnood.eeg.inference.guard import UNFAMILIAR_SHARE, unfamiliar_seconds
from bnnood.eeg.inference.onsets import Onset, Side, find_onset
from bnnood.eeg.inference.prediction import read_probabilities
from bnnood.eeg.inference.quiet import with_baseline
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing import quality
from bnnood.eeg.preprocessing.baseline import BaselinedFeatures
from bnnood.eeg.preprocessing.prepared import PreparedRecording, Windows
from bnnood.eeg.training.onset_zone import zone_maps

_NOTABLE_UNREADABLE_SHARE = 0.1
_WRONG_UNIT = " If it is EEG, its unit is wrong: an array must be in microvolts."


class Stretch(NamedTuple):
    """Seconds in which a detection, or the lack of one, should not be trusted."""

    onset: int
    duration: int
    kind: str
    """"unreadable", "unfamiliar" or "no baseline"."""
    cause: str


@dataclass(frozen=True, eq=False)
class Detection:
    events: list[Event]
    """Seizures only."""
    probability: np.ndarray = field(repr=False)
    """Of a seizure in each second, averaged over 20 dropout draws. It is 0 where unreadable."""
    uncertainty: np.ndarray = field(repr=False)
    """Each second's expected entropy, from 0 to 1."""
    threshold: float
    onset_zone: dict[str, float] = field(repr=False)
    """Each electrode's score, at most 1, over all events. Empty if the network gives none."""
    onset_zone_spread: dict[str, float] = field(repr=False)
    """The standard deviation of that score over the events, and DeepSOZ's draws."""
    faults: np.ndarray = field(repr=False, default_factory=lambda: np.zeros(0, np.int8))
    unfamiliar: np.ndarray = field(repr=False, default_factory=lambda: np.zeros(0, bool))
    """For each second, whether it is readable but unlike the training data."""
    without_baseline: np.ndarray = field(repr=False, default_factory=lambda: np.zeros(0, bool))
    """For each second, whether it was judged by absolute amplitude, for want of a quiet stretch."""
    onsets: list[Onset] = field(repr=False, default_factory=list)
    """For each event, its `side` and each electrode's `evidence`. Only from the default network."""

    @property
    def side(self) -> list[Side]:
        """For each event, where it starts: "left", "right" or "unclear"."""
        unknown: list[Side] = ["unclear"] * len(self.events)
        return [onset.side for onset in self.onsets] or unknown

    @property
    def unreadable(self) -> np.ndarray:
        """For each second, whether it is flat, saturated, wrongly scaled or only mains hum."""
        return self.faults > 0

    @property
    def stretches(self) -> list[Stretch]:
        """The unreadable ones, the unfamiliar ones and those with no baseline, in order."""
        causes = [(a, b, np.bincount(self.faults[a:b]).argmax()) for a, b in runs(self.unreadable)]
        found = [Stretch(a, b - a, "unreadable", quality.FAULTS[code]) for a, b, code in causes]
        unlike = "unlike the training data"
        found += [Stretch(a, b - a, "unfamiliar", unlike) for a, b in runs(self.unfamiliar)]
        lack = "no quiet stretch to go by"
        found += [Stretch(a, b - a, "no baseline", lack) for a, b in runs(self.without_baseline)]
        return sorted(found)

    @property
    def cautions(self) -> list[str]:
        """About the recording as a whole."""
        cautions = []
        if self.unreadable.sum() > _NOTABLE_UNREADABLE_SHARE * len(self.faults):
            code = np.bincount(self.faults)[1:].argmax() + 1
            is_scale = code in (quality.FLAT, quality.TOO_LARGE) and self.unreadable.mean() > 0.5
            advice = _WRONG_UNIT if is_scale else ""
            cautions.append(
                f"{self.unreadable.mean():.0%} of it is unreadable ({quality.FAULTS[code]}), and "
                f"could hide seizures.{advice}"
            )
        share = self.unfamiliar.sum() / max(np.sum(~self.unreadable), 1)
        if share > UNFAMILIAR_SHARE:
            cautions.append(
                f"{share:.0%} of its readable EEG is unfamiliar: unlike the training data. Do not "
                "rely on the detections. Check its unit, or train on recordings like it."
            )
        if self.without_baseline.any():
            cautions.append(
                f"{self.without_baseline.sum():,} s of it have no quiet stretch to go by, so they "
                "were judged by absolute amplitude, which is less reliable. Give other EEG of this "
                "patient with --baseline (baseline=)."
            )
        return cautions


def run_detection(
    model: SeizureModel,
    prepared: PreparedRecording,
    description: str | None,
    baseline: PreparedRecording | None = None,
) -> Detection:
    prepared = with_baseline(model, prepared, baseline)
    probability, uncertainty, faults = read_probabilities(model, prepared, description)
    unfamiliar = np.zeros(prepared.seconds, bool)
    if model.guard is not None and prepared.features is not None:
        unfamiliar = unfamiliar_seconds(model.guard, prepared.features) & (faults == 0)
    events = find_events(probability, model.rule, faults > 0)
    found = Detection(events, probability, uncertainty, model.threshold, {}, {}, faults, unfamiliar)
    if isinstance(prepared.windows, BaselinedFeatures):
        absolute = prepared.windows.lacks_baseline() & (faults == 0)
        return _with_onsets(replace(found, without_baseline=absolute), model, prepared.windows)
    found = replace(found, without_baseline=np.zeros(prepared.seconds, bool))
    if model.zone_params is None or prepared.windows is None or not events:
        return found
    return _with_zone(found, model, prepared.windows)


def _with_onsets(found: Detection, model: SeizureModel, windows: BaselinedFeatures) -> Detection:
    onsets = [find_onset(model, windows, event) for event in found.events]
    located = [
        event._replace(channels=onset.electrodes)
        for event, onset in zip(found.events, onsets, strict=True)
    ]
    scores = defaultdict(list)
    for onset in onsets:
        for electrode, evidence in onset.evidence.items():
            scores[electrode].append(evidence / max(onset.evidence.values()))
    mean = {electrode: float(np.mean(own)) for electrode, own in scores.items()}
    spread = {electrode: float(np.std(own)) for electrode, own in scores.items()}
    return replace(found, events=located, onsets=onsets, onset_zone=mean, onset_zone_spread=spread)


def _with_zone(found: Detection, model: SeizureModel, windows: Windows) -> Detection:
    maps = zone_maps(model, windows, found.events)
    likeliest = maps.mean(axis=1).argmax(axis=1)
    located = [
        event._replace(channels=(model.channels[channel],))
        for event, channel in zip(found.events, likeliest, strict=True)
    ]
    mean = dict(zip(model.channels, maps.mean(axis=(0, 1)).tolist(), strict=True))
    spread = dict(zip(model.channels, maps.std(axis=(0, 1)).tolist(), strict=True))
    return replace(found, events=located, onset_zone=mean, onset_zone_spread=spread)
