"""Whatever channels a recording has, as differences between neighbouring electrodes.

The reference then cancels, so a referential recording and its bipolar export read the same.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnnood.eeg.cap import electrode_named, parse_signal, place
from bnnood.eeg.electrodes import BIPOLAR
from bnnood.eeg.io.recording import Recording
from bnnood.eeg.montage import FEWEST_CHANNELS, Montage, index_signals
from bnnood.runtime.errors import BnnoodError

MOST_CHANNELS = 512
_USUAL_SPACING = 0.7
"""Between neighbours of the 10-20 system, on a head of unit radius."""
_LONGEST_CHAIN_SHARING = 4
"""An electrode that more channels than this are measured against is their reference."""
_EARS = ("A1", "A2", "M1", "M2")

_Found = dict[tuple[str, str], int]
"""Each signal's index, by its electrode and reference."""
_Weights = dict[int, float]


class Derivations(NamedTuple):
    names: tuple[str, ...]
    montage: Montage


def derive(recording: Recording, wanted: Sequence[str] = ()) -> Derivations:
    """From the `wanted` electrodes, pairs or signals, or else from all that are scalp EEG."""
    found, twins = index_signals(recording.labels, parse_signal)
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
        gaps = [abs(np.linalg.norm(place(name) - place(other)) - _USUAL_SPACING) for other in free]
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
        plus, minus = parse_signal(name) or ("", "")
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
            f"{recording.name} lacks {', '.join(missing)}. Its signals are {_listed(recording)}. "
            "Choose among them with --channels."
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
            f"needed. Its signals are {_listed(recording)}. If they are not named by the 10-20 "
            "or 10-10 system, list those that are EEG with --channels."
        )


def _plain(label: str) -> str:
    return " ".join(label.casefold().split())


def _listed(recording: Recording) -> str:
    return ", ".join(recording.labels[:24]) + (", ..." if recording.labels[24:] else "")
