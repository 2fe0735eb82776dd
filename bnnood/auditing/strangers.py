"""Inputs that belong to no class, in data that may hold several of them."""

from typing import NamedTuple

import numpy as np

from bnnood.stats.nearest import nearest_unrelated, unbounded_angle

FENCE = 3.0
"""The score above which an input is called a stranger."""
_PER_CLASS = 200
_SMALLEST_BANK = 1000
_LARGEST_BANK = 20_000
_DEEPEST = 25
_UPPER_DECILE = 1.2816
"""Of the standard normal distribution."""


class Strangeness(NamedTuple):
    score: np.ndarray
    p_value: np.ndarray


def score_strangers(
    points: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    copy_of: np.ndarray,
    are_directions: bool,
    seed: int,
) -> Strangeness:
    """By the distance to a neighbour so far down the list that other strangers cannot be it.

    The neighbours are a sample of each class, so a cluster that is a small share of its class
    stands out in data of any size. A small class is held to a nearer neighbour. `targets` is -1
    where there is no label.
    """
    _, class_of = np.unique(targets, return_inverse=True)
    bank = _sample_classes(class_of, copy_of, seed)
    sizes = np.bincount(class_of[bank], minlength=class_of.max() + 1)
    depths = np.clip(np.maximum(sizes // 4, np.minimum(sizes // 2, 5)), 1, _DEEPEST)
    # A lone or unlabelled input has no class to be like, so it must be like one of the others.
    is_classless = (sizes[class_of] < 2) | (targets < 0)
    depth = np.where(is_classless, np.median(depths[class_of]).astype(int), depths[class_of])
    distances = nearest_unrelated(points, groups, bank, depths.max(), "Looking for strangers")[1]
    available = np.isfinite(distances).sum(axis=1)
    distance = distances[np.arange(len(points)), np.minimum(depth, available) - 1]
    distance = distance.astype(np.float64)
    score = _standardised(unbounded_angle(distance) if are_directions else np.sqrt(distance))
    as_high = len(score) - np.searchsorted(np.sort(score), score)
    return Strangeness(score, as_high / len(score))


def _sample_classes(class_of: np.ndarray, copy_of: np.ndarray, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(class_of))
    _, firsts = np.unique(copy_of[order], return_index=True)
    distinct = order[np.sort(firsts)]
    count = class_of.max() + 1
    most = np.clip(_PER_CLASS, _SMALLEST_BANK // count, max(_LARGEST_BANK // count, 10))
    return np.concatenate([distinct[class_of[distinct] == index][:most] for index in range(count)])


def _standardised(values: np.ndarray) -> np.ndarray:
    """By the median and the upper decile, which a few strangers do not move."""
    median, upper = np.quantile(values, [0.5, 0.9])
    spread = (upper - median) / _UPPER_DECILE
    return (values - median) / (spread or values.std() or 1)
