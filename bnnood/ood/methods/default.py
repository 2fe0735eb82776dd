"""Several views of an input, each turned into a surprise, and added up.

No single view is safe: outliers often lie near the mean of a network's embeddings, or get confident
predictions. docs/methods.md says what each view catches.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.sampler import Model, Output
from bnnood.ood.averaging import DRAWS, average, averaged_outputs, reference_outputs
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys
from bnnood.ood.views import VIEWS
from bnnood.ood.views.view import View
from bnnood.runtime.records import from_tree, to_tree
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.surprise import SurpriseScale, fit_surprise, surprise


class FittedView(NamedTuple):
    scale: SurpriseScale
    weight: np.ndarray
    floor: np.ndarray
    """Only the surprise above this counts."""
    learned: dict = {}  # noqa: RUF012
    """The view's own state, as a tree of arrays."""


class ViewsState(NamedTuple):
    keys: np.ndarray
    views: dict[str, FittedView]
    """By their names in `VIEWS`."""


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> ViewsState:
    drawn = DrawKeys(fix_keys(key, model, draws))
    fitted, classes = reference_outputs(model, drawn, reference)
    held_out = averaged_outputs(model, drawn, reference.validation, "Validation")
    views = {}
    for name, view in VIEWS.items():
        weight = view.weight(fitted)
        learned = view.fit(view.vectors(fitted), classes) if weight else None
        if learned is not None:
            scale = fit_surprise(_view_scores(view, learned, held_out))
            views[name] = FittedView(
                scale, np.asarray(weight), np.asarray(view.floor), to_tree(learned)
            )
    return ViewsState(drawn.keys, views)


def score(state: ViewsState, draws: Output) -> np.ndarray:
    return np.sum(list(weighted_surprises(state, draws).values()), axis=0)


def weighted_surprises(state: ViewsState, draws: Output) -> dict[str, np.ndarray]:
    """Each view's part of the score."""
    mean = average(draws)
    parts = {}
    for name, fitted in sorted(state.views.items()):
        view = VIEWS[name]
        scores = _view_scores(view, from_tree(view.state_type, fitted.learned), mean)
        excess = np.maximum(surprise(fitted.scale, scores) - fitted.floor, 0)
        parts[name] = fitted.weight * excess
    return parts


def _view_scores(view: View, learned: Any, mean: Output) -> np.ndarray:
    return map_tiles(partial(view.score, jax.device_put(learned)), view.vectors(mean))


METHOD = Method(fit, score, state_type=ViewsState)
