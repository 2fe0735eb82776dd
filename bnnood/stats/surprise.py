"""Put any score on one scale: minus the log of how often ordinary inputs score as high."""

from typing import NamedTuple

import numpy as np


class SurpriseScale(NamedTuple):
    knots: np.ndarray
    """The distinct ordinary scores up to their 95th percentile, sorted."""
    levels: np.ndarray
    """The surprise at each knot. Between knots it is interpolated."""
    tail_scale: np.ndarray
    """Past the last knot, the surprise grows by 1 for each step of this size."""


def fit_surprise(ordinary: np.ndarray) -> SurpriseScale:
    """From the scores of ordinary inputs. An exponential tail orders those beyond them all."""
    ordered = np.sort(ordinary).astype(np.float64)
    tail_size = max(2, len(ordered) // 20)
    body, tail = np.split(ordered, [-tail_size])
    # Tied scores share one knot: a jump there would magnify another processor's rounding.
    knots, ties = np.unique(body, return_counts=True)
    levels = -np.log1p(-np.cumsum(ties) / (len(ordered) + 1))
    tail_scale = max(np.mean(tail - knots[-1]), 1e-3 * np.ptp(ordered), 1e-12)
    return SurpriseScale(knots, levels, np.asarray(tail_scale))


def surprise(scale: SurpriseScale, scores: np.ndarray) -> np.ndarray:
    beyond = np.maximum(scores - scale.knots[-1], 0)
    return np.interp(scores, scale.knots, scale.levels) + beyond / scale.tail_scale
