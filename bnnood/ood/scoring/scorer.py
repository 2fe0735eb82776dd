"""From encoded inputs to scores and what they consist of, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.features.own_model import OwnModelSource
from bnnood.features.source import Encoded, Source
from bnnood.nn.sampler import Output, Sampler
from bnnood.ood.calibration import UNSEEN, UNSEEN_SCORE
from bnnood.ood.contract import Explanation, State, keys_of
from bnnood.ood.methods import METHODS, default
from bnnood.ood.methods.default import Examined, ViewsState
from bnnood.ood.sample import Sample, narrowed, sampled_places, thinned
from bnnood.ood.views.view import OddParts
from bnnood.runtime import devices
from bnnood.runtime.errors import warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import filled_in, join_rows, map_tiles
from bnnood.stats.uncertainty import log_predictive

KEPT = 100
"""Of an iterable's most unusual inputs, this many are kept for their pictures and cells."""
_OVERFLOW_SCORE = float(np.finfo(np.float32).max)


class PartsOf(NamedTuple):
    """The odd parts of some of the inputs."""

    rows: np.ndarray
    parts: OddParts


class Scored(NamedTuple):
    """Each array has a row for each input."""

    score: np.ndarray
    explanation: Explanation
    predicted: np.ndarray
    """Class indices."""
    unseen: np.ndarray
    """As in `Encoded`."""
    peak: np.ndarray | None = None
    """A photograph's highest heat."""
    sample: Sample | None = None
    """Unlike the rest, this and the next have only some of the inputs."""
    odd_parts: PartsOf | None = None
    """Of inputs that are to calibrate: at least the sampled ones."""

    @property
    def seen_score(self) -> np.ndarray:
        """Without what anything unseen added."""
        return self.score - UNSEEN_SCORE * (self.unseen >= 0)

    def of(self, rows: np.ndarray) -> Self:
        """`rows` must ascend."""
        assert self.sample is not None
        chosen = jax.tree.map(itemgetter(rows), self._replace(sample=None, odd_parts=None))
        return chosen._replace(
            sample=_renumbered(self.sample, rows),
            odd_parts=self.odd_parts and _renumbered(self.odd_parts, rows),
        )


class Scorer:
    """A fitted method, with its model and its state kept on the devices from call to call."""

    def __init__(self, source: Source, method: str, state: State) -> None:
        self._source = source
        self._name = method
        self._method = METHODS[method]
        self._state = state
        self.placed = self._method.place(state)

    @cached_property
    def _condenses(self) -> bool:
        can_condense = self._method.score_on_devices is not None
        return can_condense and not self._source.model.is_foreign and len(keys_of(self._state)) > 1

    @cached_property
    def _sampler(self) -> Sampler:
        model = self._source.model
        if is_frozen(self._state):
            model = model.without("embedding", "features")
        elif self._condenses:
            model = model.without("features")
        return Sampler(model, keys_of(self._state))

    def score(
        self,
        chunks: Iterable[Encoded],
        count: int,
        description: str | None,
        first_row: int = 0,
        settle_ties: Callable[[np.ndarray], np.ndarray] | None = None,
        is_to_calibrate: bool = False,
    ) -> Scored:
        whole = None
        sampled = sampled_places(first_row + np.arange(count))
        samples = []
        odd_parts = []
        done = 0
        overflowed: list[int] = []
        with progress_bar(description, count) as bar, np.errstate(over="ignore", invalid="ignore"):
            for encoded, draws, scores in self.drawn(chunks):
                explanation, examined = self._explanation(draws, scores, encoded)
                part = finish(explanation, self._predicted(draws), encoded.unseen)
                part = part._replace(peak=examined and examined.peak)
                if settle_ties:
                    part = part._replace(score=settle_ties(part.score))
                points = encoded.inputs if is_frozen(self._state) else draws.embedding.mean(axis=1)
                rows = sampled[(done <= sampled) & (sampled < done + len(points))] - done
                samples.append(Sample(first_row + done + rows, narrowed(points[rows])))
                if is_to_calibrate and examined:
                    odd_parts.append(leading_parts(examined, rows, first_row + done))
                if self._source.kind == OwnModelSource.kind:
                    overflowed += (first_row + done + _not_finite(draws)).tolist()
                whole = filled_in(whole, part, done, count)
                done += len(points)
                bar.update(len(points))
        assert whole is not None
        if overflowed:
            warn(
                f"The model returned NaN or infinity for {len(overflowed):,} of the inputs, first "
                f"for row {overflowed[0]}, where finite numbers were expected. They get the "
                "highest score."
            )
        return whole._replace(sample=join_rows(samples), odd_parts=join_rows(odd_parts or [None]))

    def drawn(
        self, chunks: Iterable[Encoded]
    ) -> Iterator[tuple[Encoded, Output, np.ndarray | None]]:
        """Some of the inputs at a time, with what `_sampled` gives for them."""
        for chunk in chunks:
            start = 0
            for draws, scores in self._sampled(chunk.inputs):
                stop = start + len(draws.embedding)
                encoded = jax.tree.map(itemgetter(slice(start, stop)), chunk)
                yield encoded, draws, scores
                start = stop

    def _sampled(self, inputs: np.ndarray) -> Iterator[tuple[Output, np.ndarray | None]]:
        """The draws, or else their mean and the scores that the devices gave them."""
        if is_frozen(self._state):
            return iter([(Output(inputs[:, None], self._head_logits(inputs)), None)])
        if not self._condenses:
            return ((draws, None) for draws in self._sampler.chunks(inputs))
        condense = partial(_condensed, self._method.score_on_devices, self.placed)
        return self._sampler.chunks(inputs, condense=condense)

    def _head_logits(self, inputs: np.ndarray) -> np.ndarray | None:
        if self._source.classes is None:
            return None
        return join_rows(self._sampler.chunks(inputs)).logits

    def _explanation(
        self, draws: Output, scores: np.ndarray | None, encoded: Encoded
    ) -> tuple[Explanation, Examined | None]:
        if self._method.explain is default.explain:
            examined = default.examine(self.placed, draws, encoded)
            return examined.explanation, examined
        if self._method.explain:
            return self._method.explain(self.placed, draws, encoded), None
        if scores is None:
            scores = self._method.score(self.placed, draws)
        return Explanation({self._name: scores}), None

    def _predicted(self, draws: Output) -> np.ndarray:
        if self._source.classes is None:
            return np.zeros(len(draws.embedding), np.int32)
        logits = self._method.class_logits(self._state, draws)
        return map_tiles(log_predictive, logits).argmax(axis=-1).astype(np.int32)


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
    """Score an iterable, which can be read only once and may not fit in memory.

    `score` also takes the piece's first row. Without `p_values`, no input is kept.
    """
    ids: list[Any] = []
    parts = []
    sample = None
    odd_parts = None
    kept: list[tuple[float, float, int, Inputs]] = []
    with progress_bar("Scoring", None) as bar:
        for piece in pieces:
            scored = score(piece, len(ids))
            sample = (
                scored.sample if sample is None else thinned(join_rows([sample, scored.sample]))
            )
            odd_parts = _sampled_parts(odd_parts, scored.odd_parts, sample)
            parts.append(scored._replace(sample=None, odd_parts=None))
            if p_values is not None:
                p = p_values(scored)
                for row in np.lexsort((-scored.score, p))[:KEPT].tolist():
                    kept.append((p[row], -scored.score[row], len(ids) + row, piece.copy_of(row)))
                kept = sorted(kept)[:KEPT]
            ids.extend(piece.ids)
            bar.update(len(piece))
    whole = join_rows(parts)._replace(sample=sample, odd_parts=odd_parts)
    return Streamed(ids, whole, {row: one for _, _, row, one in kept})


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


def leading_parts(examined: Examined, rows: np.ndarray, first_row: int = 0) -> PartsOf | None:
    view = default.leading_view(examined.state)
    return PartsOf(first_row + rows, examined.odd_parts(view, rows)) if view else None


def _sampled_parts(earlier: PartsOf | None, new: PartsOf | None, sample: Any) -> PartsOf | None:
    if new is None:
        return None
    return _among(new if earlier is None else join_rows([earlier, new]), sample.rows)


def _among(some: Any, rows: np.ndarray) -> Any:
    """Of a `Sample` or a `PartsOf`, the entries that are in `rows`."""
    return jax.tree.map(itemgetter(np.isin(some.rows, rows)), some)


def _renumbered(some: Any, rows: np.ndarray) -> Any:
    kept = _among(some, rows)
    return kept._replace(rows=np.searchsorted(rows, kept.rows))


def _condensed(score: Any, placed: Any, draws: Output) -> tuple[Output, jax.Array]:
    return devices.on_each_device(_as_one_draw)(draws), score(placed, draws)


def _as_one_draw(draws: Output) -> Output:
    logits = None if draws.logits is None else log_predictive(draws.logits)[:, None]
    return Output(draws.embedding.mean(axis=1, keepdims=True), logits)


def _not_finite(draws: Output) -> np.ndarray:
    is_finite = [np.isfinite(leaf).all(axis=(1, 2)) for leaf in jax.tree.leaves(draws)]
    return np.flatnonzero(~np.all(is_finite, axis=0))


def _finite(scores: np.ndarray) -> np.ndarray:
    """A finite input that overflows the model is as unusual as an input can be."""
    exact = np.asarray(scores, np.float64)
    if np.isfinite(exact).all():
        return exact
    return np.nan_to_num(exact, nan=_OVERFLOW_SCORE, posinf=_OVERFLOW_SCORE)
