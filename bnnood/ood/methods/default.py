"""Several views of an input, each turned into a surprise, and added up.

No single view is safe: outliers often lie near the mean of a network's embeddings, or get confident
predictions. docs/methods.md says what each view catches.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.features.source import Encoded
from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, averaged_outputs, reference_outputs
from bnnood.ood.contract import DrawKeys, Explanation, Method, Reference, fix_keys
from bnnood.ood.methods.examples import KNOWN, Examples, KnownOutliers
from bnnood.ood.views import DECIDING_WEIGHT, PATCH_VIEWS, VIEWS, patches, together, weights_for
from bnnood.ood.views.view import (
    Context,
    Finding,
    OddParts,
    Patches,
    Setting,
    ViewWeight,
)
from bnnood.runtime.binding import Bound
from bnnood.runtime.storage import from_tree, to_tree
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.surprise import SurpriseScale, fit_surprise, surprise


class FittedView(NamedTuple):
    scale: SurpriseScale
    weight: np.ndarray
    floor: np.ndarray
    """Only the surprise above this counts."""
    learned: dict = {}  # noqa: RUF012
    """The view's own state, as a tree of arrays."""

    def part(self, scores: np.ndarray) -> np.ndarray:
        """What these scores of the view add to the detector's."""
        return self.weighed(surprise(self.scale, scores))

    def weighed(self, surprises: np.ndarray) -> np.ndarray:
        return self.weight * np.maximum(surprises - self.floor, 0)


class ViewsState(NamedTuple):
    keys: np.ndarray
    views: dict[str, FittedView]
    """By their names in `VIEWS`."""
    is_frozen: np.ndarray = np.asarray(False)
    """Whether the views see the encoded inputs themselves, and not a network's draws."""
    ordinary: Examples | None = None
    """Inputs that the user added."""
    known: KnownOutliers | None = None


class PlacedViews(NamedTuple):
    state: ViewsState
    whole: Bound
    """The views of whole inputs, as `together` prepared them."""
    searches: dict[str, patches.Search]
    """For each view of patches."""


class Examined(NamedTuple):
    """Some inputs, and all that the views made of them."""

    state: ViewsState
    vectors: dict[str, Any]
    findings: dict[str, Finding]
    explanation: Explanation
    peak: np.ndarray | None = None
    """Each photograph's highest heat."""

    def odd_parts(self, name: str, rows: np.ndarray | None = None) -> OddParts:
        """To the view of that name, of all the inputs or of `rows`."""
        found = self.findings[name]
        rows = np.arange(len(found.score)) if rows is None else rows
        odd_parts = VIEWS[name].odd_parts
        assert odd_parts is not None
        chosen = jax.tree.map(lambda leaf: leaf[rows], found)
        return odd_parts(learned_by(self.state, name), self.vectors[name], rows, chosen)


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> ViewsState:
    """On a network's outputs. `fitting/cross.py` fits the views of frozen features."""
    drawn = DrawKeys(fix_keys(key, model, draws))
    fitted, classes = reference_outputs(model, drawn, reference)
    held_out = averaged_outputs(model, drawn, reference.validation, "Validation")
    setting = Setting("network", fitted.logits is not None, fitted.features is not None)
    views = {}
    for name, weight in weights_for(setting).items():
        view = VIEWS[name]
        learned = view.fit(view.vectors(fitted), Context(classes), None)
        if learned is not None:
            alone = together.prepare({name: view}, {name: learned})
            ordinary = together.score(alone, {name: view.vectors(held_out)})[name]
            views[name] = fitted_view(learned, ordinary.score, weight)
    return ViewsState(drawn.keys, views)


def place(state: ViewsState) -> PlacedViews:
    learned = {name: learned_by(state, name) for name in state.views}
    searches = {name: VIEWS[name].prepare(learned[name]) for name in patch_views(state)}
    whole = {name: VIEWS[name] for name in state.views if name not in searches}
    return PlacedViews(state, together.prepare(whole, learned), searches)


def explain(placed: PlacedViews, draws: Output, encoded: Encoded | None = None) -> Explanation:
    return examine(placed, draws, encoded).explanation


def examine(placed: PlacedViews, draws: Output, encoded: Encoded | None = None) -> Examined:
    state = placed.state
    if state.is_frozen:
        assert encoded is not None
        mean = Output(encoded.inputs, features=Patches(encoded.patches, encoded.details))
    else:
        mean = average(draws)
    vectors = {name: VIEWS[name].vectors(mean) for name in state.views}
    of_wholes = {name: own for name, own in vectors.items() if name not in placed.searches}
    findings = together.score(placed.whole, of_wholes)
    for name, search in placed.searches.items():
        findings[name] = map_tiles(partial(VIEWS[name].score, search), vectors[name], 1)
    examined = examined_by(state, vectors, findings)
    if state.ordinary is not None:
        examined = _vouched_for(examined)
    return examined if state.known is None else _beside_known_outliers(examined)


def examined_by(
    state: ViewsState, vectors: dict[str, Any], findings: dict[str, Finding]
) -> Examined:
    """By the views alone."""
    examined = Examined(state, vectors, findings, add_up(state.views, findings))
    if not patch_views(state):
        return examined
    return examined._replace(peak=_heat(state, findings[patch_views(state)[-1]].distances[:, 0]))


def heat_of(state: ViewsState, image: np.ndarray) -> np.ndarray:
    """For each patch of one photograph, at the finest scale."""
    name = patch_views(state)[-1]
    bank = learned_by(state, name)
    distances = np.array(patches.every_distance(bank, image))
    if state.known is not None and leading_view(state) == name:
        oddest = np.argsort(-distances)[None, : len(bank.worst)]
        found = Finding(distances.max(keepdims=True), patches=oddest, distances=distances[oddest])
        parts = patches.odd_parts(bank, [image], np.arange(1), found)
        raised = state.known.raised_distances(state.known.surprises(parts), parts.distances)
        distances[oddest] = raised**2 / 2
    return _heat(state, distances)


def raised_peaks(state: ViewsState, surprises: np.ndarray, parts: OddParts) -> np.ndarray | None:
    """Each photograph's highest heat, or None if the known outliers have no part in it."""
    assert state.known is not None
    if leading_view(state) not in PATCH_VIEWS:
        return None
    return _heat(
        state, state.known.raised_distances(surprises, parts.distances).max(axis=1) ** 2 / 2
    )


def patch_views(state: ViewsState) -> list[str]:
    return [name for name in PATCH_VIEWS if name in state.views]


def neighbour_view(state: ViewsState) -> str:
    """The one that compares a whole input with the reference. Version 1 may have none."""
    names = (name for name in state.views if name not in PATCH_VIEWS and VIEWS[name].odd_parts)
    return next(names, "")


def leading_view(state: ViewsState) -> str:
    """The one in which an input is compared with the known outliers."""
    names = patch_views(state)
    do_patches_decide = sum(state.views[name].weight for name in names) >= DECIDING_WEIGHT
    return names[-1] if do_patches_decide else neighbour_view(state)


def learned_by(state: ViewsState, name: str) -> Any:
    return from_tree(VIEWS[name].state_type, state.views[name].learned)


def _heat(state: ViewsState, distances: np.ndarray) -> np.ndarray:
    usual = learned_by(state, patch_views(state)[-1]).usual
    return (np.maximum(distances, 0) / usual).astype(np.float32)


def _vouched_for(examined: Examined) -> Examined:
    """No view of whole inputs is more surprised than the distance to an added input warrants."""
    state = examined.state
    assert state.ordinary is not None
    name = neighbour_view(state)
    points = examined.odd_parts(name).vectors[:, 0]
    scores = VIEWS[name].score_at(state.ordinary.distances(points, 1)[:, 0])
    most = surprise(state.views[name].scale, scores)
    parts = {
        own: part if own in PATCH_VIEWS else np.minimum(part, state.views[own].weighed(most))
        for own, part in examined.explanation.parts.items()
    }
    found = examined.findings[name]
    findings = examined.findings | {name: found._replace(score=np.minimum(found.score, scores))}
    explanation = examined.explanation._replace(parts=parts)
    return examined._replace(findings=findings, explanation=explanation)


def _beside_known_outliers(examined: Examined) -> Examined:
    state = examined.state
    assert state.known is not None
    parts = examined.odd_parts(leading_view(state))
    surprises = state.known.surprises(parts)
    explanation = examined.explanation
    added = {KNOWN: state.known.added_score(surprises, explanation.total())}
    peak = raised_peaks(state, surprises, parts)
    return examined._replace(
        explanation=explanation._replace(parts=explanation.parts | added),
        peak=examined.peak if peak is None else peak,
    )


def score(state: ViewsState, draws: Output) -> np.ndarray:
    return explain(place(state), draws).total()


def fitted_view(learned: Any, ordinary_scores: np.ndarray, weight: ViewWeight) -> FittedView:
    scale = fit_surprise(ordinary_scores)
    factor, floor = (np.asarray(number, float) for number in weight)
    return FittedView(scale, factor, floor, to_tree(learned))


def add_up(views: Mapping[str, FittedView], findings: Mapping[str, Finding]) -> Explanation:
    names = sorted(views)
    parts = {name: views[name].part(findings[name].score) for name in names}
    found = [findings[name] for name in names]
    nearest = next((own.nearest for own in found if own.nearest is not None), None)
    columns = next((own.columns for own in found if own.columns is not None), None)
    return Explanation(parts, nearest, columns)


METHOD = Method(fit, score, state_type=ViewsState, explain=explain, place=place)
