"""How far a batch's mean has moved, from the terms of ARHT. docs/methods.md has the formula.

Sizes differ from call to call, so this is NumPy, and compiles nothing.
"""

from typing import NamedTuple, Self

import numpy as np

_RIDGE = 1.0
_KNEE = 5.0
"""In standard deviations. Beyond it values are taken in logarithms, so no wild cell decides."""
_CLEAR = 2.0
"""In standard errors. A squared distance that is less counts as none."""


class Ruler(NamedTuple):
    """A regularised Mahalanobis distance from ordinary rows, and what chance alone makes of it."""

    whitening: np.ndarray
    theta1: float
    theta2: float

    @classmethod
    def of(cls, ordinary: np.ndarray) -> Self:
        """From rows whose columns are of about unit size."""
        freedom = max(len(ordinary) - 1, 1)
        centred = ordinary - ordinary.mean(axis=0)
        eigenvalues, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / freedom)
        eigenvalues = np.maximum(eigenvalues, 0)
        kept = eigenvalues / (eigenvalues + _RIDGE)
        aspect = len(kept) / freedom
        slack = max(1 - aspect * kept.mean(), 1e-6)
        spread = max(np.mean(kept**2) - aspect * kept.mean() ** 2, 0)
        return cls(axes / np.sqrt(eigenvalues + _RIDGE), kept.mean() / slack, spread / slack**4)

    def distance(self, difference: np.ndarray, noise: float) -> float:
        """Of two means, less what chance gives. `noise` is 1 / n1 + 1 / n2.

        One column that moves by a standard deviation, and is unrelated to the rest, gives 1.
        """
        width = len(difference)
        whitened = difference @ self.whitening
        excess = whitened @ whitened - noise * width * self.theta1
        doubt = _CLEAR * noise * np.sqrt(2 * width * self.theta2)
        if excess <= doubt:
            return 0.0
        # Breiman's garrote, which hardly shrinks a clear distance.
        return float(np.sqrt((1 + _RIDGE) * (excess - doubt**2 / excess)))


def damped(standardised: np.ndarray) -> np.ndarray:
    return _KNEE * np.arcsinh(standardised / _KNEE)


def undamped(mean: np.ndarray) -> np.ndarray:
    """Of a mean of damped values. A move of every row thus keeps its size, however large."""
    return _KNEE * np.sinh(mean / _KNEE)
