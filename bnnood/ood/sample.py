"""A bounded sample of embeddings, from the calibration inputs or from a batch."""

from typing import NamedTuple

import numpy as np

from bnnood.runtime.tiles import join_rows

SAMPLE_SIZE = 2500
MOST_COLUMNS = 512
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Sample(NamedTuple):
    rows: np.ndarray
    """Each one's place among all the inputs."""
    points: np.ndarray


def sample_of(embeddings: np.ndarray, first_row: int = 0, earlier: Sample | None = None) -> Sample:
    """Of consecutive inputs, together with a sample of those before them."""
    rows = first_row + np.arange(len(embeddings))
    new = thinned(Sample(rows, embeddings))
    new = Sample(new.rows, _narrowed(new.points))
    return new if earlier is None else thinned(join_rows([earlier, new]))


def thinned(sample: Sample) -> Sample:
    """The row numbers alone decide who stays, so it does not matter how the rows came in."""
    if len(sample.rows) <= SAMPLE_SIZE:
        return sample
    # Multiples of the golden ratio spread evenly, whatever period the data's order has.
    kept = np.sort(np.argsort(sample.rows.astype(np.uint64) * _GOLDEN)[:SAMPLE_SIZE])
    return Sample(sample.rows[kept], sample.points[kept])


def _narrowed(points: np.ndarray) -> np.ndarray:
    """Wide embeddings are folded with fixed random signs, which nearly keeps their distances."""
    points = np.nan_to_num(points.astype(np.float32))
    width = points.shape[1]
    if width <= MOST_COLUMNS:
        return points
    signs = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), width)
    padded = np.pad(points * signs, [(0, 0), (0, -width % MOST_COLUMNS)])
    return np.nan_to_num(padded.reshape(len(points), -1, MOST_COLUMNS).sum(axis=1))
