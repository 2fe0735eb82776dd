"""The far tail of ordinary scores, where their ranks say nothing more.

It is taken to be Pareto's, above the median. Most tails are lighter, so that errs towards silence.
"""

import numpy as np

_TAIL_SHARE = 0.1
_LEAST_INDEX = 0.2
_CLEAR_GAP = 8.0
"""In a Pareto tail, each gap passes this with a chance of 1 in 3,000."""


def chance_beyond(scores: np.ndarray, highest: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
    """Of the ordinary inputs that pass `highest`, the share that reaches each score."""
    if np.all(scores <= highest):  # The usual case for a lone input, which then sorts nothing.
        return np.ones(len(scores))
    median = np.median(ordinary)
    excess = np.maximum(highest - median, np.std(ordinary) or np.inf)
    ratio = np.maximum((scores - median) / excess, 1)
    return ratio ** (-1 / _index(_gaps(ordinary)[: _tail_size(ordinary)]))


def count_beyond_gap(scores: np.ndarray, most: int) -> int:
    """How many of the highest scores stand too far above the others to be part of their tail."""
    gaps = _gaps(scores)
    size = _tail_size(scores)
    clarity = [
        gaps[count - 1] / _index(gaps[count : count + size])
        for count in range(1, min(most, len(gaps) - size) + 1)
    ]
    return int(np.flatnonzero(np.r_[np.inf, clarity] > _CLEAR_GAP)[-1])


def _gaps(scores: np.ndarray) -> np.ndarray:
    """From the top down. By Renyi's theorem they are exponential, with the tail's index as mean."""
    excess = np.sort(scores - np.median(scores))[::-1]
    logs = np.log(excess[excess > 0])
    return -np.diff(logs) * np.arange(1, len(logs))


def _index(gaps: np.ndarray) -> float:
    """Hill's estimate."""
    return max(float(gaps.mean()), _LEAST_INDEX) if len(gaps) else 1.0


def _tail_size(scores: np.ndarray) -> int:
    return int(np.clip(_TAIL_SHARE * len(scores), 5, 100))
