"""From the signals that a recording has to the channels that a network takes.

`fit_montage` gives a fixed list of channels. `derive` gives whichever differences between
neighbouring electrodes there are: the reference then cancels, so a referential recording and its
bipolar export read the same.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.channels.electrodes import (
    BIPOLAR,
    ELECTRODES,
    electrode_named,
    grid_position,
    parse_channel,
    parse_channels,
)
from bnnood.eeg.recording import Recording
from bnnood.runtime.errors import BnnoodError, listed

FEWEST_CHANNELS = 4
_LEAST_SHARE = 2 / 3
"""Of a model's channels, that a recording must supply."""
MOST_CHANNELS = 512
_USUAL_SPACING = 0.7
"""Between neighbours of the 10-20 system, on a head of unit radius."""
_LONGEST_CHAIN_SHARING = 4
"""An electrode that more channels than this are measured against is their reference."""
_MOST_LISTED = 24
_EARS = ("A1", "A2", "M1", "M2")

_Found = dict[tuple[str, str], int]
"""Each signal's index, by its electrode and reference."""
_Weights = dict[int, float]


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
        plus, minus = parse_channel(label) or ("", "")
        if plus not in ELECTRODES:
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
        f"{listed(recording.labels, _MOST_LISTED)}. Give two thirds or more, named by the 10-20 "
        "system."
    )


def _supplied(montage: Montage) -> np.ndarray:
    return np.asarray(montage.matrix.any(axis=1))


def _index_signals(labels: Sequence[str]) -> tuple[_Found, list[tuple[int, int]]]:
    """The first signal of each electrode and reference, and the pairs of signals with one name."""
    found: _Found = {}
    twins = []
    for index, name in enumerate(parse_channels(labels)):
        if name and found.setdefault(name, index) != index:
            twins.append((found[name], index))
    return found, twins


def _montage(recording: Recording, channels: Sequence[str]) -> Montage:
    found, twins = _index_signals(recording.labels)
    referential, _ = _split({pair: found[pair] for pair in found if pair[0] in ELECTRODES})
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


class Derivations(NamedTuple):
    names: tuple[str, ...]
    montage: Montage


def derive(recording: Recording, wanted: Sequence[str] = ()) -> Derivations:
    """From the `wanted` electrodes, pairs or signals, or else from all that are scalp EEG."""
    found, twins = _index_signals(recording.labels)
    referential, pairs = _split(found)
    if wanted:
        rows = _chosen(recording, referential, pairs, wanted)
    else:
        rows = _neighbours(referential) | _given_pairs(pairs)
    sources = sorted({index for row in rows.values() for index in row})
    _require_count(recording, len(sources), len(wanted))
    usual_first = sorted(rows, key=lambda name: (*BIPOLAR, name).index(name))
    matrix = [[rows[name].get(index, 0) for index in sources] for name in usual_first]
    twins = [pair for pair in twins if pair[0] in sources]
    montage = Montage(sources, np.array(matrix, np.float32), False, twins)
    return Derivations(tuple(usual_first), montage)


def _split(found: _Found) -> tuple[dict[str, int], _Found]:
    """The electrodes that share the commonest reference, and the bipolar pairs."""

    def reference(against: str) -> str:
        return "EAR" if against in _EARS else against or "REF"

    counts = Counter(reference(against) for _, against in found)
    shared = [
        name
        for name, count in counts.most_common()
        if not electrode_named(name) or count > _LONGEST_CHAIN_SHARING
    ]
    referential = {
        name: index
        for (name, against), index in found.items()
        if [reference(against)] == shared[:1]
    }
    pairs = {
        pair: index
        for pair, index in found.items()
        if electrode_named(pair[1]) and pair[1] not in shared
    }
    return referential, pairs


def _given_pairs(pairs: _Found) -> dict[str, _Weights]:
    rows: dict[str, _Weights] = {}
    for (plus, minus), index in pairs.items():
        name, reverse = f"{plus}-{minus}", f"{minus}-{plus}"
        if reverse in BIPOLAR:
            rows.setdefault(reverse, {index: -1})
        elif reverse not in rows:
            rows[name] = {index: 1}
    return rows


def _neighbours(referential: dict[str, int]) -> dict[str, _Weights]:
    """The longitudinal montage, and for each electrode outside it a partner about as far away."""
    usual = (tuple(name.split("-")) for name in BIPOLAR)
    pairs = [pair for pair in usual if set(pair) <= referential.keys()]
    paired = {name for pair in pairs for name in pair}
    for name in sorted(referential.keys() - paired):
        free = [other for other in sorted(referential) if (other, name) not in pairs]
        free.remove(name)
        gaps = [
            abs(np.linalg.norm(grid_position(name) - grid_position(other)) - _USUAL_SPACING)
            for other in free
        ]
        if free:
            pairs.append((name, free[int(np.argmin(np.round(gaps, 6)))]))
    return {f"{a}-{b}": {referential[a]: 1, referential[b]: -1} for a, b in pairs}


def _chosen(
    recording: Recording, referential: dict[str, int], pairs: _Found, wanted: Sequence[str]
) -> dict[str, _Weights]:
    by_label = {_plain(label): index for index, label in enumerate(recording.labels)}
    electrodes = set()
    unplaced = {}
    rows: dict[str, _Weights] = {}
    missing = []
    for name in wanted:
        plus, minus = parse_channel(name) or ("", "")
        pair = {key: index for key, index in pairs.items() if set(key) == {plus, minus}}
        if pair:
            rows |= _given_pairs(pair)
        elif plus in referential and minus in referential:
            rows[f"{plus}-{minus}"] = {referential[plus]: 1, referential[minus]: -1}
        elif not electrode_named(minus) and (plus in referential or any(plus in p for p in pairs)):
            electrodes.add(plus)
        elif _plain(name) in by_label:
            unplaced[name] = by_label[_plain(name)]
        else:
            missing.append(name)
    if missing:
        raise BnnoodError(
            f"{recording.name} lacks {', '.join(missing)}. Its signals are "
            f"{listed(recording.labels, _MOST_LISTED)}. Choose among them with --channels."
        )
    rows |= _neighbours({name: referential[name] for name in electrodes & referential.keys()})
    rows |= _given_pairs({key: index for key, index in pairs.items() if set(key) <= electrodes})
    # With no place on the head, a signal's best neighbour is the average of the others.
    average = dict.fromkeys(unplaced.values(), -1 / max(len(unplaced) - 1, 1))
    return rows | {name: average | {index: 1} for name, index in unplaced.items()}


def _require_count(recording: Recording, count: int, wanted: int) -> None:
    if count > MOST_CHANNELS:
        raise BnnoodError(f"{count} channels are over the limit of {MOST_CHANNELS}. Choose fewer.")
    if count < (1 if wanted >= FEWEST_CHANNELS else FEWEST_CHANNELS):
        raise BnnoodError(
            f"{recording.name} gives {count} channels of scalp EEG, and {FEWEST_CHANNELS} are "
            f"needed. Its signals are {listed(recording.labels, _MOST_LISTED)}. If they are not "
            "named by the 10-20 or 10-10 system, list those that are EEG with --channels."
        )


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())
