"""A bounded sample of embeddings, which stands for a batch or for the calibration inputs."""

from typing import NamedTuple

import numpy as np

SAMPLE_SIZE = 2500
MOST_COLUMNS = 512
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Sample(NamedTuple):
    rows: np.ndarray
    """Each one's place among all the inputs."""
    points: np.ndarray


def sample_of(embeddings: np.ndarray) -> Sample:
    rows = sampled_places(np.arange(len(embeddings)))
    return Sample(rows, narrowed(embeddings[rows]))


def sampled_places(rows: np.ndarray) -> np.ndarray:
    """The row numbers alone decide who stays, so it does not matter how the rows came in."""
    if len(rows) <= SAMPLE_SIZE:
        return np.arange(len(rows))
    # Multiples of the golden ratio spread evenly, whatever period the data's order has.
    return np.sort(np.argpartition(rows.astype(np.uint64) * _GOLDEN, SAMPLE_SIZE)[:SAMPLE_SIZE])


def thinned(sample: Sample) -> Sample:
    kept = sampled_places(sample.rows)
    return Sample(sample.rows[kept], sample.points[kept])


def narrowed(points: np.ndarray) -> np.ndarray:
    """Wide embeddings are folded with fixed random signs, which nearly keeps their distances."""
    points = np.nan_to_num(points.astype(np.float32))
    width = points.shape[1]
    if width <= MOST_COLUMNS:
        return points
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), width)
    padded = np.pad(points * signs, [(0, 0), (0, -width % MOST_COLUMNS)])
    return np.nan_to_num(
        padded.reshape(-1, padded.shape[1] // MOST_COLUMNS, MOST_COLUMNS).sum(axis=1)
    )
