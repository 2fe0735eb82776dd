"""From the signals that a recording has to the channels that a model takes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.electrodes import BIPOLAR, ELECTRODES, parse_label
from bnnood.eeg.io.recording import Recording
from bnnood.runtime.errors import BnnoodError

FEWEST_CHANNELS = 4
_LEAST_SHARE = 2 / 3
"""Of a model's channels, that a recording must supply."""


class Montage(NamedTuple):
    sources: list[int]
    """The recording's signals that are used."""
    matrix: np.ndarray
    """`(channels, sources)`. A missing channel has a row of zeros."""
    average: bool
    """Whether the channels then lose their common average."""
    twins: list[tuple[int, int]]
    """Pairs of signals with one name."""

    def apply(self, windows: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Mix `(seconds, sources, samples)`. A channel is zero while a source of it is not live."""
        used = self.matrix != 0
        valid = (used.any(axis=1) & ~(~live @ used.T))[..., None]
        mixed = self.matrix @ windows * valid
        if self.average:
            count = np.maximum(valid.sum(axis=1, keepdims=True, dtype=np.float32), 1)
            mixed -= mixed.sum(axis=1, keepdims=True) / count * valid
        return mixed


def choose_channels(recordings: Sequence[Recording], wanted: Sequence[str] = ()) -> tuple[str, ...]:
    """Referential unless some recording is bipolar; less the channels that no recording has."""
    if wanted:
        return _named_channels(wanted)
    fits = [
        [_supplied(_montage(recording, channels)) for recording in recordings]
        for channels in (ELECTRODES, BIPOLAR)
    ]
    referential, bipolar = (np.mean(fit, axis=1) for fit in fits)
    use_bipolar = bool(np.any((referential < _LEAST_SHARE) & (bipolar > referential)))
    channels = np.array(BIPOLAR if use_bipolar else ELECTRODES)
    present = channels[np.any(fits[use_bipolar], axis=0)]
    return tuple((present if len(present) >= FEWEST_CHANNELS else channels).tolist())


def _named_channels(wanted: Sequence[str]) -> tuple[str, ...]:
    names = []
    for label in wanted:
        plus, minus = parse_label(label) or ("", "")
        if not plus:
            raise BnnoodError(f"This network takes only the 19 electrodes of 10-20, not {label}.")
        names.append(f"{plus}-{minus}" if minus in ELECTRODES else plus)
    if len({"-" in name for name in names}) > 1:
        raise BnnoodError("This network takes either electrodes or pairs. Name only one kind.")
    return tuple(dict.fromkeys(names))


def fit_montage(recording: Recording, channels: Sequence[str]) -> tuple[Montage, list[str]]:
    """The montage, and the channels that it lacks."""
    montage = _montage(recording, channels)
    missing = [name for name, has in zip(channels, _supplied(montage), strict=True) if not has]
    if len(channels) - len(missing) >= _LEAST_SHARE * len(channels):
        return montage, missing
    if montage.average and _supplied(_montage(recording, BIPOLAR)).mean() >= _LEAST_SHARE:
        raise BnnoodError(
            f"{recording.name} is bipolar, and this model takes referential channels, which cannot "
            "be recovered from it. Use a model trained with bipolar recordings."
        )
    raise BnnoodError(
        f"{recording.name} has {len(channels) - len(missing)} of the {len(channels)} channels "
        f"needed, and lacks {', '.join(missing)}. Its signals are "
        f"{', '.join(recording.labels[:24])}. Give two thirds or more, named by the 10-20 system."
    )


def _supplied(montage: Montage) -> np.ndarray:
    return np.asarray(montage.matrix.any(axis=1))


def index_signals(
    labels: Sequence[str], parse: Callable[[str], tuple[str, str] | None]
) -> tuple[dict[tuple[str, str], int], list[tuple[int, int]]]:
    """The first signal of each electrode and reference, and the pairs of signals with one name."""
    found: dict[tuple[str, str], int] = {}
    twins = []
    for index, label in enumerate(labels):
        if (name := parse(label)) and found.setdefault(name, index) != index:
            twins.append((found[name], index))
    return found, twins


def _montage(recording: Recording, channels: Sequence[str]) -> Montage:
    found, twins = index_signals(recording.labels, parse_label)
    referential = _referential(found)
    matrix = np.zeros((len(channels), len(recording.labels)), np.float32)
    for row, channel in zip(matrix, channels, strict=True):
        plus, _, minus = channel.partition("-")
        if (plus, minus) in found and minus:
            row[found[plus, minus]] = 1
        elif (minus, plus) in found:
            row[found[minus, plus]] = -1
        elif plus in referential and not minus:
            row[referential[plus]] = 1
        elif plus in referential and minus in referential:
            row[[referential[plus], referential[minus]]] = 1, -1
    sources = np.flatnonzero(matrix.any(axis=0)).tolist()
    twins = [pair for pair in twins if pair[0] in sources]
    return Montage(sources, matrix[:, sources], "-" not in channels[0], twins)


def _referential(found: dict[tuple[str, str], int]) -> dict[str, int]:
    """The electrodes that share the commonest reference. Both ears count as one."""
    same = {"": "REF", "A1": "EAR", "A2": "EAR", "M1": "EAR", "M2": "EAR"}
    named = {(name, same.get(against, against)): index for (name, against), index in found.items()}
    counts = Counter(against for _, against in named).most_common(1)
    if not counts or (counts[0][0] in ELECTRODES and counts[0][1] < 5):  # A bipolar chain.
        return {}
    return {name: index for (name, against), index in named.items() if against == counts[0][0]}
