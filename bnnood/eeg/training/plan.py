"""What the user chose about training, checked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bnnood.eeg.channels.montage import FEWEST_CHANNELS
from bnnood.eeg.networks import DEFAULT_NETWORK, NETWORKS
from bnnood.eeg.training.clips import Margins
from bnnood.noisy.bundl import NOISES
from bnnood.noisy.two_stage import LOSSES
from bnnood.runtime.checks import require_choice, require_seed, require_whole
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike

REFIT = "refit-"
"""Before a loss's name: the marks' boundaries are refitted, and then that loss is used."""
REFITTED_LOSSES = (f"{REFIT}ce", f"{REFIT}bundl")
_LOSSES = {"refitted marks": (*REFITTED_LOSSES, *LOSSES), "two stages": LOSSES}
"""For each kind of training. The first is its default."""
FALSE_ALARMS = 12.0


class Plan(NamedTuple):
    network: str = DEFAULT_NETWORK
    loss: str = REFITTED_LOSSES[0]
    noise: str = "over"
    epochs: int | None = None
    margins: Margins = Margins()
    seed: int = 0
    channels: tuple[str, ...] = ()
    false_alarms: float = FALSE_ALARMS


def make_plan(
    network: str | None,
    loss: str | None,
    noise: str,
    epochs: int | None,
    margins: tuple[int, int],
    seed: int,
    channels: Sequence[str] | str | None,
    false_alarms: float,
) -> Plan:
    network = DEFAULT_NETWORK if network is None else network
    require_choice("network", network, NETWORKS)
    losses = _LOSSES[NETWORKS[network].training]
    if loss is None:
        # Where marks are short or missing, refitting them does worse than the first stage alone.
        loss = "pretrain" if noise == "under" and losses[0] in REFITTED_LOSSES else losses[0]
    require_choice(f"loss for the network {network}:", loss, losses)
    require_choice("noise", noise, NOISES)
    require_seed(seed)
    require_whole("epochs", 1 if epochs is None else epochs, 1)
    for margin in margins:
        require_whole("A margin", margin, 0)
    if not 0 < false_alarms <= 1440:
        raise BnnoodError(
            f"{false_alarms} false alarms a day were asked for. Give above 0 to 1,440."
        )
    wanted = channel_names(channels)
    return Plan(network, loss, noise, epochs, Margins(*margins), seed, wanted, float(false_alarms))


def channel_names(channels: Sequence[str] | str | None) -> tuple[str, ...]:
    """From a list, or from text with commas between the names."""
    if channels is None:
        return ()
    listed = channels.split(",") if isinstance(channels, str) else channels
    names = tuple(dict.fromkeys(filter(None, (str(name).strip() for name in listed))))
    if len(names) < FEWEST_CHANNELS:
        raise BnnoodError(f"Name {FEWEST_CHANNELS} or more channels, such as C3,C4,T3,T4.")
    return names


def stage_file(checkpoint: PathLike | None, stage: str) -> Path | None:
    return None if checkpoint is None else Path(checkpoint, f"{stage}.safetensors")
