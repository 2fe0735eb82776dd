"""From encoded inputs to scores and what they consist of, a chunk at a time."""

from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from bnnood.features.own_model import OwnModelSource
from bnnood.features.source import Encoded, Source
from bnnood.nn.sampler import Output, sample_chunks
from bnnood.ood.calibration import UNSEEN, UNSEEN_SCORE
from bnnood.ood.contract import Explanation, State, keys_of
from bnnood.ood.methods import METHODS
from bnnood.ood.methods.default import ViewsState
from bnnood.ood.sample import Sample, sample_of
from bnnood.runtime.errors import warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.uncertainty import log_predictive

_OVERFLOW_SCORE = float(np.finfo(np.float32).max)


class Scored(NamedTuple):
    """Each array has a row for each input."""

    score: np.ndarray
    explanation: Explanation
    predicted: np.ndarray
    """Class indices."""
    unseen: np.ndarray
    """As in `Encoded`."""
    sample: Sample | None = None
    """Unlike the rest, it has only some of the inputs."""


def score_chunks(
    source: Source,
    method: str,
    state: State,
    chunks: Iterable[Encoded],
    count: int,
    description: str | None = "Scoring",
    first_row: int = 0,
) -> Scored:
    keys = keys_of(state)
    model = source.model
    whole = None
    sample = None
    done = 0
    overflowed: list[int] = []
    with progress_bar(description, count) as bar, np.errstate(over="ignore", invalid="ignore"):
        for chunk in chunks:
            chunk_start = done
            for draws in sample_chunks(model, keys, chunk.inputs):
                size = len(draws.embedding)
                rows = slice(done - chunk_start, done - chunk_start + size)
                encoded = jax.tree.map(itemgetter(rows), chunk)
                part = _score(source, method, state, draws, encoded)
                points = encoded.inputs if is_frozen(state) else draws.embedding.mean(axis=1)
                sample = sample_of(points, first_row + done, sample)
                overflowed += (first_row + done + _not_finite(draws)).tolist()
                if whole is None:
                    whole = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), part)
                for into, new in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
                    into[done : done + size] = new
                done += size
                bar.update(size)
    assert whole is not None
    if overflowed and source.kind == OwnModelSource.kind:
        warn(
            f"The model returned NaN or infinity for {len(overflowed):,} of the inputs, first for "
            f"row {overflowed[0]}, where finite numbers were expected. They get the highest score."
        )
    return whole._replace(sample=sample)


def is_frozen(state: State) -> bool:
    """Whether the views see the encoded inputs themselves."""
    return isinstance(state, ViewsState) and bool(state.is_frozen)


def finish(explanation: Explanation, predicted: np.ndarray, unseen: np.ndarray | None) -> Scored:
    if unseen is None:
        unseen = np.full(len(predicted), -1, np.int16)
    else:
        parts = explanation.parts | {UNSEEN: UNSEEN_SCORE * (unseen >= 0)}
        explanation = explanation._replace(parts=parts)
    finite_parts = {name: _finite(part) for name, part in explanation.parts.items()}
    score = _finite(explanation.total())
    return Scored(score, explanation._replace(parts=finite_parts), predicted, unseen)


def _score(source: Source, name: str, state: State, draws: Output, encoded: Encoded) -> Scored:
    method = METHODS[name]
    if method.explain:
        explanation = method.explain(state, draws, encoded)
    else:
        explanation = Explanation({name: method.score(state, draws)})
    predicted = np.zeros(len(draws.embedding), np.int32)
    if source.classes is not None:
        predicted[:] = map_tiles(log_predictive, method.class_logits(state, draws)).argmax(axis=-1)
    return finish(explanation, predicted, encoded.unseen)


def _not_finite(draws: Output) -> np.ndarray:
    is_finite = [np.isfinite(leaf).all(axis=(1, 2)) for leaf in jax.tree.leaves(draws)]
    return np.flatnonzero(~np.all(is_finite, axis=0))


def _finite(scores: np.ndarray) -> np.ndarray:
    """A finite input that overflows the model is as unusual as an input can be."""
    exact = np.asarray(scores, np.float64)
    return np.nan_to_num(exact, nan=_OVERFLOW_SCORE, posinf=_OVERFLOW_SCORE)
