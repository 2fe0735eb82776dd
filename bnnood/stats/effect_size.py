"""How far a batch's mean has moved, from the terms of ARHT. docs/methods.md has the formula.

Sizes differ from call to call, so this is NumPy, and compiles nothing.
"""

import math
from typing import NamedTuple, Self

import numpy as np

_RIDGE = 1.0
_KNEE = 5.0
"""In standard deviations. Beyond it values are taken in logarithms, so no wild cell decides."""
_CLEAR = 2.0
"""In standard errors. A squared distance that is less counts as none."""
_TINY = 1e-6


class Ruler(NamedTuple):
    """A regularised Mahalanobis distance from ordinary rows, and what chance alone makes of it."""

    inputs: int
    mean: np.ndarray
    whitening: np.ndarray
    theta1: float
    theta2: float

    @classmethod
    def of(cls, ordinary: np.ndarray) -> Self:
        """From `damped` rows."""
        freedom = max(len(ordinary) - 1, 1)
        mean = column_means(ordinary)
        centred = ordinary - mean
        eigenvalues, axes = np.linalg.eigh(centred.T @ centred / freedom)
        eigenvalues = np.maximum(eigenvalues, 0)
        kept = eigenvalues / (eigenvalues + _RIDGE)
        aspect = len(kept) / freedom
        slack = max(1 - aspect * kept.mean(), _TINY)
        spread = max(np.mean(kept**2) - aspect * kept.mean() ** 2, 0)
        whitening = (axes / np.sqrt(eigenvalues + _RIDGE)).astype(np.float32)
        theta1, theta2 = max(kept.mean() / slack, _TINY), spread / slack**4
        return cls(len(ordinary), undamped(mean), whitening, theta1, theta2)

    def distance(self, batch: np.ndarray, noise: float) -> float:
        """Of the mean of `damped` rows, less what chance gives.

        `noise` is 1 / n1 + 1 / n2, or more if the rows are related.
        One column that moves by a standard deviation, and is unrelated to the rest, gives 1.
        """
        count, width = batch.shape
        mean = column_means(batch)
        whitened = (undamped(mean) - self.mean).astype(np.float32) @ self.whitening
        # Heavy tails give more by chance than theta1 says, and the batch's own scatter shows it.
        scatter = (batch - mean.astype(np.float32)) @ self.whitening
        own_theta1 = np.vdot(scatter, scatter) / max(count - 1, 1) / width
        noise = max(noise, (1 / count + 1 / self.inputs) * own_theta1 / self.theta1)
        excess = float(whitened @ whitened - noise * width * self.theta1)
        doubt = _CLEAR * noise * math.sqrt(2 * width * self.theta2)
        if excess <= doubt:
            return 0.0
        # Breiman's garrote, which hardly shrinks a clear distance.
        return math.sqrt((1 + _RIDGE) * (excess - doubt**2 / excess))


def column_means(rows: np.ndarray) -> np.ndarray:
    return np.add.reduce(rows, dtype=np.float64) / len(rows)


def damped(standardised: np.ndarray) -> np.ndarray:
    is_far = np.abs(standardised) > _KNEE
    if not is_far.any():
        return standardised
    values, far = standardised.copy(), standardised[is_far]
    values[is_far] = np.copysign(_KNEE * (1 + np.log(np.abs(far) / _KNEE)), far)
    return values


def undamped(mean: np.ndarray) -> np.ndarray:
    """Of a mean of damped values. A move of every row thus keeps its size, however large."""
    size = np.abs(mean)
    return np.where(size > _KNEE, np.copysign(_KNEE * np.exp(size / _KNEE - 1), mean), mean)
