"""Where marked seizures really start and end, given a network's opinion of each second.

A mark is taken to be one seizure whose two ends are each off by some seconds. How far they are off
is the annotator's habit, which all marks share and which is learned with them. A few clear
seizures then settle the unclear ones, and marks that are right stay as they are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit, softmax

from bnnood.eeg.events import runs

_ROUNDS = 8
_SECONDS_PER_WITNESS = 5.0
"""Neighbouring seconds share their evidence, so this many count as one."""
_BURDEN = {"over": -1.25, "under": 1.25, "both": 0.0}
"""Added to the log-odds. A network leans towards its labels, so a doubted one must be earned."""
_SUREST = 0.98
_SHORTEST = 5
_FIRST_EXACT_SHARE = 0.3
_BLUR = 2.0
_IMAGINED_MARKS = 0.05
"""For each possible shift, so that none becomes impossible."""


class _Mark(NamedTuple):
    recording: int
    onsets: np.ndarray
    offsets: np.ndarray
    """Where each end lies, for each shift inwards."""
    evidence: np.ndarray
    """`(onsets, offsets)`: the log-likelihood of each pair."""


def refit(
    labels: Sequence[np.ndarray], probabilities: Sequence[np.ndarray], noise: str, reach: int
) -> list[np.ndarray]:
    """For each second of each recording, the probability that it lies in a marked seizure.

    The ends move up to `reach` seconds: inwards for "over", outwards for "under", or "both".
    """
    shifts = np.arange(0 if noise == "over" else -reach, (0 if noise == "under" else reach) + 1)
    sceptical = [expit(logit(own) + _BURDEN[noise]) for own in probabilities]
    marks = [
        mark
        for number, pair in enumerate(zip(labels, sceptical, strict=True))
        for mark in _marks(number, *pair, shifts)
    ]
    is_exact = shifts == 0
    inexact_share = (1 - _FIRST_EXACT_SHARE) / max(len(shifts) - 1, 1)
    habit = np.tile(np.where(is_exact, _FIRST_EXACT_SHARE, inexact_share), (2, 1))
    ends = np.zeros((len(marks), 2, len(shifts)))
    for _ in range(_ROUNDS):
        for row, mark in enumerate(marks):
            joint = softmax(mark.evidence + np.log(np.outer(*habit)))
            ends[row] = joint.sum(axis=1), joint.sum(axis=0)
        counts = ends.sum(axis=0)
        counts[:, ~is_exact] = gaussian_filter1d(counts[:, ~is_exact], _BLUR, axis=1)
        habit = counts + _IMAGINED_MARKS
    refitted = [np.zeros(len(own) + 1) for own in labels]
    for mark, (onset, offset) in zip(marks, ends, strict=True):
        np.add.at(refitted[mark.recording], mark.onsets, onset)
        np.subtract.at(refitted[mark.recording], mark.offsets, offset)
    return [np.cumsum(steps[:-1]).clip(0, 1).astype(np.float32) for steps in refitted]


def _marks(
    number: int, labels: np.ndarray, probability: np.ndarray, shifts: np.ndarray
) -> list[_Mark]:
    log_odds = logit(np.clip(probability, 1 - _SUREST, _SUREST)) / _SECONDS_PER_WITNESS
    before = np.concatenate([[0], np.cumsum(log_odds)])
    marks = []
    for start, stop in runs(labels):
        onsets, offsets = start + shifts, stop - shifts
        is_possible = offsets - onsets[:, None] >= min(_SHORTEST, stop - start)
        is_possible &= (onsets[:, None] >= 0) & (offsets <= len(labels))
        onsets, offsets = onsets.clip(0, len(labels)), offsets.clip(0, len(labels))
        evidence = np.where(is_possible, before[offsets] - before[onsets, None], -np.inf)
        marks.append(_Mark(number, onsets, offsets, evidence))
    return marks
