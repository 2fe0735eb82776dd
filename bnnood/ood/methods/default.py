"""Several views of an input, each turned into a surprise, and added up.

No single view is safe: outliers often lie near the mean of a network's embeddings, or get confident
predictions. docs/methods.md says what each view catches.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.features.source import Encoded
from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, averaged_outputs, reference_outputs
from bnnood.ood.contract import DrawKeys, Explanation, Method, Reference, fix_keys
from bnnood.ood.views import VIEWS, weights_for
from bnnood.ood.views.view import Context, Finding, Setting, ViewWeight, score_view
from bnnood.runtime.storage import from_tree, to_tree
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
        return self.weight * np.maximum(surprise(self.scale, scores) - self.floor, 0)


class ViewsState(NamedTuple):
    keys: np.ndarray
    views: dict[str, FittedView]
    """By their names in `VIEWS`."""
    is_frozen: np.ndarray = np.asarray(False)
    """Whether the views see the encoded inputs themselves, and not a network's draws."""


class PlacedViews(NamedTuple):
    state: ViewsState
    prepared: dict[str, Any]
    """What each view's `score` takes."""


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
            ordinary = score_view(view, view.prepare(learned), view.vectors(held_out))
            views[name] = fitted_view(learned, ordinary.score, weight)
    return ViewsState(drawn.keys, views)


def place(state: ViewsState) -> PlacedViews:
    prepared = {}
    for name, fitted in state.views.items():
        view = VIEWS[name]
        prepared[name] = view.prepare(from_tree(view.state_type, fitted.learned))
    return PlacedViews(state, prepared)


def explain(placed: PlacedViews, draws: Output, encoded: Encoded | None = None) -> Explanation:
    state = placed.state
    if state.is_frozen:
        assert encoded is not None
        mean = Output(encoded.inputs, features=encoded.patches)
    else:
        mean = average(draws)
    vectors = {name: VIEWS[name].vectors(mean) for name in state.views}
    if len(mean.embedding) == 1:
        return add_up(state.views, jax.tree.map(np.asarray, _at_once(placed.prepared, vectors)))
    findings = {
        name: score_view(VIEWS[name], placed.prepared[name], vectors[name]) for name in vectors
    }
    return add_up(state.views, findings)


@jax.jit
def _at_once(prepared: dict[str, Any], vectors: dict[str, jax.Array]) -> dict[str, Finding]:
    """For a lone input, each call to the device costs more than a view's arithmetic."""
    return {name: VIEWS[name].score(prepared[name], vectors[name]) for name in prepared}


def score(state: ViewsState, draws: Output) -> np.ndarray:
    return explain(place(state), draws).total()


def fitted_view(learned: Any, ordinary_scores: np.ndarray, weight: ViewWeight) -> FittedView:
    scale = fit_surprise(ordinary_scores)
    factor, floor = (np.asarray(number, float) for number in weight)
    return FittedView(scale, factor, floor, to_tree(learned))


def add_up(views: Mapping[str, FittedView], findings: Mapping[str, Finding]) -> Explanation:
    names = sorted(views)
    parts = {name: views[name].part(findings[name].score) for name in names}
    for name in names:
        if findings[name].nearest is not None:
            return Explanation(parts, findings[name].nearest, findings[name].columns)
    return Explanation(parts)


METHOD = Method(fit, score, state_type=ViewsState, explain=explain, place=place)
