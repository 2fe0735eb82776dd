"""Fitted inputs that look out of place. Left in the reference, they would vouch for their kind."""

from collections.abc import Callable

import numpy as np

from bnnood.data.dependence import Dependence
from bnnood.features.columns import robust_scaling
from bnnood.ood.views.view import unit_length
from bnnood.stats.nearest import nearest_unrelated, unbounded_angle
from bnnood.stats.tail import count_beyond_gap

_DEPTH = 1 / 20
"""Of the reference. Strangers that are fewer than this cannot be each other's neighbours."""
_BANK_SIZE = 1500
_SMALLEST_BANK = 400
_MOST_PRODUCTS = 2**36
_FENCE = 2.5
_ANGLE_FENCE = 3.5
"""Ordinary angles have a longer tail than ordinary distances."""
_FEW_VALUES = 10
_UPPER_QUARTILE = 0.6745
"""Of the standard normal distribution."""
_MOST_SHARE = 0.03
_MOST_OF_FEW = 10
_SMALLEST_CLASS = 4


def remoteness(
    points: np.ndarray, bank: np.ndarray, classes: np.ndarray, dependence: Dependence
) -> np.ndarray:
    """Each point's distance to a distant neighbour in `bank`, which is rows in random order."""
    bank = bank[: _bank_size(points, classes)]
    centre, scale = robust_scaling(points[bank])
    # A rare category or count makes a row remote, and is still ordinary.
    is_measured = (
        np.count_nonzero(np.diff(np.sort(points[bank], axis=0), axis=0), axis=0) >= _FEW_VALUES
    )
    scale = np.where(is_measured & (scale > 0), scale, np.inf)
    return _to_distant_neighbour(points, lambda x: (x - centre) / scale, bank, classes, dependence)


def remoteness_in_angle(
    embeddings: np.ndarray, bank: np.ndarray, classes: np.ndarray, dependence: Dependence
) -> np.ndarray:
    """Among varied embeddings every distance is long, and only a direction stands out."""
    bank = bank[: _bank_size(embeddings, classes)]
    distances = _to_distant_neighbour(embeddings, unit_length, bank, classes, dependence)
    return unbounded_angle(distances)


def find_strangers(
    distances: list[np.ndarray], classes: np.ndarray, angles: np.ndarray | None = None
) -> np.ndarray:
    """Their rows, oddest first. Each measure of remoteness has an entry for each input."""
    excesses = [_standardised(measure, classes) - _FENCE for measure in distances]
    if angles is not None:
        excesses.append(_standardised(angles, classes) - _ANGLE_FENCE)
    oddness = np.max(excesses, axis=0)
    count = len(classes)
    most = max(round(_MOST_SHARE * count), min(_MOST_OF_FEW, count // 10))
    oddest = np.argsort(-oddness, kind="stable")[:most]
    return oddest[oddness[oddest] > 0]


def gross_among(strangers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those whose held-out scores stand so far above all others that they must not calibrate.

    If they are ordinary after all, false alarms rise by their share. So this takes more evidence.
    """
    highest = np.argsort(-scores, kind="stable")[: count_beyond_gap(scores, len(strangers))]
    return np.intersect1d(strangers, highest)


def not_to_calibrate(strangers: np.ndarray, outliers: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rows of known outliers, and of the strangers that are gross among the others."""
    others = np.delete(np.arange(len(scores)), outliers)
    gross = gross_among(np.flatnonzero(np.isin(others, strangers)), scores[others])
    return np.union1d(outliers, others[gross])


def _bank_size(points: np.ndarray, classes: np.ndarray) -> int:
    """Very large data get a smaller one. The neighbour is then at the same quantile of distance."""
    least = max(_SMALLEST_BANK, 2 * _SMALLEST_CLASS * (classes.max() + 1))
    return min(_BANK_SIZE, max(least, _MOST_PRODUCTS // points.size))


def _to_distant_neighbour(
    points: np.ndarray,
    scaled: Callable[[np.ndarray], np.ndarray],
    bank: np.ndarray,
    classes: np.ndarray,
    dependence: Dependence,
) -> np.ndarray:
    # Where the classes are many, such a neighbour would be of another class.
    class_size = np.median(np.bincount(classes[bank])[classes[bank]])
    depth = max(2, min(round(_DEPTH * len(bank)), int(class_size) // 3))
    groups = dependence.groups
    _, distances = nearest_unrelated(points, groups, bank, depth, "Surveying", transform=scaled)
    return np.max(distances, axis=1, where=np.isfinite(distances), initial=0)


def _standardised(distances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A class that is remote as a whole is rare or varied, and its members are not strange."""
    median, upper = np.quantile(distances, [0.5, 0.75])
    usual = np.full(len(distances), median)
    for index in np.flatnonzero(np.bincount(classes) >= _SMALLEST_CLASS):
        usual[classes == index] = max(median, np.median(distances[classes == index]))
    spread = (upper - median) / _UPPER_QUARTILE or distances.std() or 1
    return (distances - usual) / (spread * (usual / median if median else 1))
