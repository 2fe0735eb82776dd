"""All that a model finds in one recording."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import Event, find_events, runs
from bnnood.eeg.inference.guard import UNFAMILIAR_SHARE, unfamiliar_seconds
from bnnood.eeg.inference.prediction import read_probabilities
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing import quality
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.training.onset_zone import zone_maps

_NOTABLE_UNREADABLE_SHARE = 0.1
_WRONG_UNIT = " If it is EEG, its unit is wrong: an array must be in microvolts."


class Stretch(NamedTuple):
    """Seconds in which a detection, or the lack of one, should not be trusted."""

    onset: int
    duration: int
    kind: str
    """"unreadable" or "unfamiliar"."""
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
    """Each electrode's score, at most 1. Empty without an event or an onset-zone head."""
    onset_zone_spread: dict[str, float] = field(repr=False)
    """The standard deviation of that score over the draws and the events."""
    faults: np.ndarray = field(repr=False, default_factory=lambda: np.zeros(0, np.int8))
    unfamiliar: np.ndarray = field(repr=False, default_factory=lambda: np.zeros(0, bool))
    """For each second, whether it is readable but unlike the training data."""

    @property
    def unreadable(self) -> np.ndarray:
        """For each second, whether it is flat, saturated, wrongly scaled or only mains hum."""
        return self.faults > 0

    @property
    def stretches(self) -> list[Stretch]:
        """The unreadable and the unfamiliar ones, in order."""
        causes = [(a, b, np.bincount(self.faults[a:b]).argmax()) for a, b in runs(self.unreadable)]
        found = [Stretch(a, b - a, "unreadable", quality.FAULTS[code]) for a, b, code in causes]
        unlike = "unlike the training data"
        found += [Stretch(a, b - a, "unfamiliar", unlike) for a, b in runs(self.unfamiliar)]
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
        return cautions


def run_detection(
    model: SeizureModel, prepared: PreparedRecording, description: str | None
) -> Detection:
    probability, uncertainty, faults = read_probabilities(model, prepared, description)
    unfamiliar = np.zeros(prepared.seconds, bool)
    if model.guard is not None and prepared.features is not None:
        unfamiliar = unfamiliar_seconds(model.guard, prepared.features) & (faults == 0)
    events = find_events(probability, model.rule, faults > 0)
    found = Detection(events, probability, uncertainty, model.threshold, {}, {}, faults, unfamiliar)
    if model.zone_params is None or prepared.windows is None or not events:
        return found
    maps = zone_maps(model, prepared.windows, events)
    likeliest = maps.mean(axis=1).argmax(axis=1)
    located = [
        event._replace(channels=(model.channels[channel],))
        for event, channel in zip(events, likeliest, strict=True)
    ]
    mean = dict(zip(model.channels, maps.mean(axis=(0, 1)).tolist(), strict=True))
    spread = dict(zip(model.channels, maps.std(axis=(0, 1)).tolist(), strict=True))
    return replace(found, events=located, onset_zone=mean, onset_zone_spread=spread)
