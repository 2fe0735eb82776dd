"""Where a seizure starts, by the default network: what it makes of each channel alone."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from bnnood.eeg.channels.electrodes import opposite, parse_channels, side_of, sites_of
from bnnood.eeg.events import Event
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.baseline import BaselinedFeatures
from bnnood.eeg.training.clips import read_clips
from bnnood.noisy.classifier import sample_outputs

Side = Literal["left", "right", "unclear"]
FIRST_SECONDS = 20
_LEAST_ASYMMETRY = 0.3
"""In log-odds, between the channels on the left and their mirror images."""


class Onset(NamedTuple):
    side: Side
    evidence: dict[str, float]
    """For each electrode, the probability of a seizure by its channels alone."""

    @property
    def electrodes(self) -> tuple[str, ...]:
        """The likeliest on its side, if it has one."""
        own = [name for name in self.evidence if side_of(name) == self.side]
        return (max(own, key=self.evidence.__getitem__),) if own else ()


def find_onset(model: SeizureModel, windows: BaselinedFeatures, event: Event) -> Onset:
    if not any(parse_channels(windows.features.recording.labels)):
        return Onset("unclear", {})
    start = int(event.onset)
    first = windows[start : min(start + FIRST_SECONDS, int(event.offset))]
    clip = read_clips(first, [0], FIRST_SECONDS)[0]
    alone = clip.swapaxes(0, 1)[:, :, None]
    logits = sample_outputs(model.classifier, model.params, alone).logits.mean(axis=1)
    is_live = clip[..., -1].T > 0
    log_odds = {
        channel: float(own[live].mean())
        for channel, own, live in zip(windows.features.channels, logits, is_live, strict=True)
        if sites_of(channel) and live.mean() >= 0.5
    }
    return Onset(side_from(log_odds), _by_electrode(log_odds))


def side_from(by_channel: dict[str, float], least: float = _LEAST_ASYMMETRY) -> Side:
    """Only channels with a mirror image count, so that a lost electrode favours neither side."""
    by_sites = {frozenset(sites_of(channel)): value for channel, value in by_channel.items()}
    differences = [
        value - by_sites[twin]
        for sites, value in by_sites.items()
        if set(map(side_of, sites)) - {"midline"} == {"left"}
        and (twin := frozenset(map(opposite, sites))) in by_sites
    ]
    if not differences or abs(np.mean(differences)) <= least:
        return "unclear"
    return "left" if np.mean(differences) > 0 else "right"


def _by_electrode(log_odds: dict[str, float]) -> dict[str, float]:
    collected = defaultdict(list)
    for channel, value in log_odds.items():
        for site in sites_of(channel):
            collected[site].append(value)
    return {site: float(expit(np.mean(values))) for site, values in collected.items()}
