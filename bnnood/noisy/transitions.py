"""From what an input seems to be, and from its label, to what it is.

P(class k | x, label l) is proportional to P(class k | x) * transition[k, l]
"""

import numpy as np
from scipy.stats import foldnorm

_ROUNDS = 20
_IMAGINED_LABELS = 20
"""For each class. They follow the noise of all classes together, which steadies a small one."""
_LEAST_NOISE = 0.005
_LEAST_CHANCE = 1e-30
_RARE = 4
"""How many times smaller than the largest a class must be, to count as rare."""
_SEPARATIONS = np.linspace(0, 8, 81)
_LOW = 0.1
_ALLOWANCE = 2.0
_MOST_SHARPNESS = 8.0


def fit_transitions(probabilities: np.ndarray, given: np.ndarray, noise: float) -> np.ndarray:
    """`(true, given)`, by expectation maximisation from a rate of `noise` spread evenly."""
    transitions = even_transitions(max(noise, _LEAST_NOISE), probabilities.shape[1])
    for _ in range(_ROUNDS):
        transitions = estimate_transitions(posterior(probabilities, given, transitions), given)
    return transitions


def even_transitions(noise: float, classes: int) -> np.ndarray:
    return np.where(np.eye(classes, dtype=bool), 1 - noise, noise / (classes - 1))


def estimate_transitions(beliefs: np.ndarray, given: np.ndarray) -> np.ndarray:
    counts = expected_counts(beliefs, given)
    noise = max(1 - np.trace(counts) / counts.sum(), _LEAST_NOISE / 10)
    counts += _IMAGINED_LABELS * even_transitions(noise, len(counts))
    return counts / counts.sum(axis=1, keepdims=True)


def expected_counts(beliefs: np.ndarray, given: np.ndarray) -> np.ndarray:
    """`(true, given)`."""
    by_label = np.zeros((beliefs.shape[1],) * 2)
    np.add.at(by_label, given, beliefs)
    return by_label.T


def posterior(probabilities: np.ndarray, given: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    joint = (probabilities + _LEAST_CHANCE) * transitions.T.astype(np.float32)[given]
    return joint / joint.sum(axis=1, keepdims=True)


def without_rarity(probabilities: np.ndarray, given: np.ndarray) -> np.ndarray:
    """With each input's own class made about as common as the largest, if it is rare.

    Where a rare class overlaps a common one, its rarity alone would speak against its every label.
    """
    sizes = np.bincount(given)
    factor = np.maximum(sizes.max() / sizes[given] - (_RARE - 1), 1)
    evened = probabilities.copy()
    evened[np.arange(len(given)), given] *= factor
    return evened


def margins(logits: np.ndarray) -> np.ndarray:
    """By how much each input's first class leads its second."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    return first - second


def sharpness(evidence: np.ndarray, given: np.ndarray) -> float:
    """The factor that turns log-odds of the label into log-odds of the class.

    People err most on hard inputs, so a model of their labels takes those errors for overlap
    between the classes. The margins tell the two apart without any label: classes that overlap
    leave many inputs near a tie. If signed margins are normal with the means -m and m and the
    variance v, the log-odds of the class are 2 m / v times the margin.

    `evidence` is the logits less the classes' prior. Each given class counts the same, so that a
    large one does not hide the overlap of a small one.
    """
    weights = 1 / np.bincount(given)[given]
    shares = [_LOW, 0.5]
    low, median = np.quantile(margins(evidence), shares, weights=weights, method="inverted_cdf")
    if median <= 0:
        return 1.0
    # Less one standard error, so that a small sample does not show a gap by chance.
    effective_size = weights.sum() ** 2 / np.sum(weights**2)
    ratio = low / median * (1 - 1 / np.sqrt(_LOW * effective_size))
    lows, medians = (foldnorm.ppf(share, _SEPARATIONS) for share in shares)
    separation = np.interp(ratio, lows / medians, _SEPARATIONS)
    deviation = median / np.interp(separation, _SEPARATIONS, medians)
    # Real margins have long tails, which make a clear gap look narrower than it is.
    allowance = np.interp(separation, (1, 1.5), (1, _ALLOWANCE))
    return float(np.clip(allowance * 2 * separation / deviation, 1, _MOST_SHARPNESS))
