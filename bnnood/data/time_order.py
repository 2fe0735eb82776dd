"""Do rows resemble their neighbours in time, and for how long? docs/methods.md has the test."""

import numpy as np
import scipy  # Its parts load on first use.

_CHANCE = 1e-3
"""That independent rows are taken for a series."""
_LEAST_SHARE = 0.72
"""Of the windows. The steps between the classes of a sorted file touch fewer."""
_FEWEST_WINDOWS = 40
_SHORTEST_WINDOWS = (4, 8)
_ONE_WAY = 0.95
_LEAST_KEY_STEPS = 0.01
_JUMP_ROWS = 6
_JUMP = 4.5
"""In standard errors."""
_SLOW = 0.5
"""The correlation of neighbours."""
_FEW_TURNS = 20
"""A random walk seems to have 4 to 10 independent values, however long it is."""
_LEAST_WEIGHT = 0.025
_FADED = 0.05
"""An autocorrelation."""


def is_series(ranks: np.ndarray) -> bool:
    """From `(rows, columns)` in time order. Rows that are only sorted are no series."""
    is_sorted = _is_sorted(ranks)
    if _bends(ranks[:, ~is_sorted]):
        return True
    # Sorting by a measurement makes its relatives rise slowly too.
    is_key = np.mean(np.diff(ranks[:, is_sorted], axis=0) != 0, axis=0) > _LEAST_KEY_STEPS
    return not is_key.any() and _wanders(ranks[:, ~is_sorted])


def _bends(ranks: np.ndarray) -> bool:
    """In a short window a series bends more than it zigzags. Independent rows do each as much.

    Neither measure sees a steady rise.
    """
    longer = 2 ** np.arange(4, (len(ranks) // _FEWEST_WINDOWS).bit_length())
    widths = [*_SHORTEST_WINDOWS, *longer]
    for width in widths:
        windows = ranks[: len(ranks) // width * width].reshape(-1, width, ranks.shape[1])
        bend, zigzag = np.square(np.einsum("cw,nwp->cnp", _contrasts(width), windows))
        excess = np.c_[np.sum(bend - zigzag, axis=1), bend - zigzag].round(9)
        bent, counted = np.sum(excess > 0, axis=0), np.sum(excess != 0, axis=0)
        # The columns together get half of the chance, and each alone a share of the rest.
        tests = 2 * len(widths) * np.r_[1, np.full(ranks.shape[1], ranks.shape[1])]
        is_clear = scipy.special.bdtrc(bent - 1, counted, 0.5) < _CHANCE / tests
        if np.any(is_clear & (bent > _LEAST_SHARE * counted)):
            return True
    return False


def _wanders(ranks: np.ndarray) -> bool:
    """Whether a column moves slowly, and not only in jumps, as from one class to the next."""
    least = max(_SLOW, 5 / np.sqrt(len(ranks)))
    if np.all(_lag_correlation(ranks - ranks.mean(axis=0)) < least / 2):
        return False  # Taking out the jumps would not double it.
    noise = np.sqrt(np.mean(np.diff(ranks, axis=0) ** 2, axis=0) / 2).clip(1e-6)
    step, step_on_a_slope = (
        scipy.ndimage.correlate1d(ranks, np.repeat(shape, _JUMP_ROWS), axis=0) / noise
        for shape in ([1, -1], [-0.5, 1.5, -1.5, 0.5])
    )
    jumps = np.minimum(step**2, step_on_a_slope**2) / (2 * _JUMP_ROWS)
    size = np.maximum(jumps.max(axis=1, initial=0) / _JUMP**2, _beyond_chance(jumps))
    starts, _ = scipy.signal.find_peaks(size, height=1, distance=_JUMP_ROWS)
    rest = np.concatenate([part - part.mean(axis=0) for part in np.split(ranks, starts)])
    return bool(np.any(_lag_correlation(rest) > least))


def _lag_correlation(centred: np.ndarray) -> np.ndarray:
    squares = np.maximum(np.sum(centred**2, axis=0), 1e-6)
    return np.sum(centred[1:] * centred[:-1], axis=0) / squares


def _beyond_chance(squares: np.ndarray) -> np.ndarray:
    """Over 1 where the squares of independent normals rarely add up to as much."""
    return squares.sum(axis=1) / scipy.special.chdtri(max(squares.shape[1], 1), _CHANCE / 100)


def spans_in_time(values: np.ndarray) -> np.ndarray:
    """For each column, how many consecutive rows say as much about its mean as one independent row.

    That is the integrated autocorrelation time, summed until the correlation first fades.
    """
    count = len(values)
    power = np.abs(scipy.fft.rfft(values - values.mean(axis=0), 2 * count, axis=0)) ** 2
    covariance = scipy.fft.irfft(power, axis=0)[: count // 2]
    correlation = covariance[1:] / np.maximum(covariance[0], 1e-12)
    has_lasted = np.logical_and.accumulate(correlation > _FADED)
    return 1 + 2 * np.sum(correlation, axis=0, where=has_lasted)


def column_weights(spans: np.ndarray, count: int) -> np.ndarray:
    """Up to 1. A column that has turned only a few times has not yet shown how far it can go."""
    # Spans are too uncertain to tell apart columns that are all slow.
    longest_fast = max(count / _FEW_TURNS, 3 * spans.min())
    return np.clip((longest_fast / spans) ** 4, _LEAST_WEIGHT, 1)


def _is_sorted(values: np.ndarray) -> np.ndarray:
    """Also if it is sorted only within the values of another column, or is constant."""
    steps = np.sign(np.diff(values, axis=0))
    return np.abs(steps.sum(axis=0)) >= (2 * _ONE_WAY - 1) * np.abs(steps).sum(axis=0)


def _contrasts(width: int) -> np.ndarray:
    """A parabola and a zigzag, of unit length, and at right angles to each other and any line."""
    time = np.linspace(-1, 1, width)
    shapes = np.c_[np.ones(width), time, time**2, (-1.0) ** np.arange(width)]
    return np.linalg.qr(shapes)[0][:, 2:].T
