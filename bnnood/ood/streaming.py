"""Scoring an iterable, which can be read only once and may not fit in memory."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.ood.sample import thinned
from bnnood.ood.scoring import Scored
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows

KEPT = 100
"""How many of the most unusual inputs are kept, for their pictures, heat maps and cells."""


class Streamed(NamedTuple):
    ids: list[Any]
    scored: Scored
    kept: dict[int, Inputs]
    """By row."""


def score_stream(
    pieces: Iterable[Inputs],
    score: Callable[[Inputs, int], Scored],
    p_values: Callable[[Scored], np.ndarray] | None = None,
) -> Streamed:
    """`score` also takes the piece's first row. Without `p_values`, no input is kept."""
    ids: list[Any] = []
    parts = []
    sample = None
    kept: list[tuple[float, float, int, Inputs]] = []
    with progress_bar("Scoring", None) as bar:
        for piece in pieces:
            scored = score(piece, len(ids))
            sample = (
                scored.sample if sample is None else thinned(join_rows([sample, scored.sample]))
            )
            parts.append(scored._replace(sample=None))
            if p_values is not None:
                p = p_values(scored)
                for row in np.lexsort((-scored.score, p))[:KEPT].tolist():
                    kept.append((p[row], -scored.score[row], len(ids) + row, piece.copy_of(row)))
                kept = sorted(kept)[:KEPT]
            ids.extend(piece.ids)
            bar.update(len(piece))
    whole = join_rows(parts)._replace(sample=sample)
    return Streamed(ids, whole, {row: one for _, _, row, one in kept})
