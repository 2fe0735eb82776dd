"""The views of whole inputs, scored and cross-fitted together so that they share their work."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.sampler import Output
from bnnood.ood.views.view import Context, Finding, Folds, View
from bnnood.runtime import rowwise
from bnnood.runtime.binding import Bound, bind
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows


class _Step(NamedTuple):
    name: str
    basis: str
    measure: Callable[[Any, Any], Any]
    score: Callable[[Any, Any], Finding]


def prepare(views: Mapping[str, View], learned: Mapping[str, Any], rows: float = math.inf) -> Bound:
    """What `score` takes, for this many rows in all."""
    prepared = {name: view.prepare(learned[name]) for name, view in views.items()}
    steps = (_Step(name, x.basis or name, x.measure, x.score) for name, x in views.items())
    return bind(_score_tile, rowwise.placed(prepared, rows), steps=tuple(steps))


def score(prepared: Bound, vectors: Mapping[str, np.ndarray]) -> dict[str, Finding]:
    return rowwise.map_rows(prepared, vectors)


def cross_fit(
    views: Mapping[str, View], encoded: np.ndarray, folds: Folds
) -> tuple[dict[str, Any], dict[str, Finding]]:
    """The states that all the data give, and each input's findings when its fold is left out."""
    reference = encoded[folds.reference]
    whole = _fit(views, reference, folds.context, {})
    parts = []
    with progress_bar("Calibrating", len(folds.folds), "fold") as bar:
        for fold in folds.folds:
            kept = np.flatnonzero(~fold.is_hidden[folds.reference])
            learned = _fit(views, reference[kept], folds.context.of(kept), whole)
            prepared = prepare(views, learned, len(fold.rows))
            findings = score(prepared, _vectors(views, encoded[fold.rows]))
            parts.append({name: _renumbered(found, kept) for name, found in findings.items()})
            bar.update()
    place_of = np.argsort(np.concatenate([fold.rows for fold in folds.folds]))
    return whole, jax.tree.map(lambda leaf: leaf[place_of], join_rows(parts))


def _fit(
    views: Mapping[str, View], encoded: np.ndarray, context: Context, whole: Mapping[str, Any]
) -> dict[str, Any]:
    """Views that have the same `fit` and `vectors` get one state."""
    vectors = _vectors(views, encoded)
    states = {}
    for name, view in views.items():
        if (view.fit, view.vectors) not in states:
            states[view.fit, view.vectors] = view.fit(vectors[name], context, whole.get(name))
    return {name: states[view.fit, view.vectors] for name, view in views.items()}


def _vectors(views: Mapping[str, View], encoded: np.ndarray) -> dict[str, np.ndarray]:
    return {name: view.vectors(Output(encoded)) for name, view in views.items()}


def _renumbered(found: Finding, kept: np.ndarray) -> Finding:
    if found.nearest is None:
        return found
    return found._replace(nearest=kept[np.minimum(found.nearest, len(kept) - 1)])


def _score_tile(
    prepared: Mapping[str, Any], vectors: Mapping[str, Any], *, steps: tuple[_Step, ...]
) -> dict[str, Finding]:
    measured = {}
    findings = {}
    for name, basis, measure, score_measured in steps:
        if basis not in measured:
            measured[basis] = measure(prepared[name], vectors[name])
        findings[name] = score_measured(prepared[name], measured[basis])
    return findings
