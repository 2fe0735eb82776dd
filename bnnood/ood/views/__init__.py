"""The table of views, which are the ways in which an input can be unusual, and their weights.

docs/methods.md gives the evidence for each weight.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bnnood.ood.views import (
    beside_text,
    classes,
    confidence,
    detail,
    distance,
    local,
    network,
    patches,
)
from bnnood.ood.views.view import Setting, View, ViewWeight

Weighing = Callable[[Setting], ViewWeight]
TEXT_VIEW = "text"


def _if_labelled(weight: float) -> Weighing:
    return lambda setting: ViewWeight(weight * setting.has_classes)


def _if_classes_are_large(weight: float) -> Weighing:
    """From nothing at 150 examples in the median class, to all at 400."""
    rising = partial(np.interp, xp=(150, 400), fp=(0, weight))
    return lambda setting: ViewWeight(float(rising(setting.class_size)) * setting.has_classes)


def _if_early_layers(are_seen: bool, weight: float, floor: float = 0.0) -> Weighing:
    return lambda setting: ViewWeight(weight * (setting.has_features == are_seen), floor)


def _by_variety(is_detail: bool) -> Weighing:
    """Where ordinary photographs are all alike, only a part can differ, and patches decide.

    Where they vary, each has some odd patch, and only an extreme one counts. The two scales share
    that weight. An object has a layout, whose faults the overview sees, and a surface has none.
    """

    def weigh(setting: Setting) -> ViewWeight:
        of_detail = setting.has_detail * float(np.interp(setting.layout, (0.2, 0.5), (0.95, 0.5)))
        share = of_detail if is_detail else 1 - of_detail
        return ViewWeight(share * 20 ** (1 - setting.variety), floor=4 * setting.variety)

    return weigh


# A saved state names its views, so a name must keep its meaning.
VIEWS: dict[str, View] = {
    # Of a network that was trained on the ordinary inputs.
    "margin": confidence.MARGIN.weighted(network=_if_labelled(2)),
    "embedding": network.EMBEDDING.weighted(network=_if_early_layers(False, 1)),
    "direction": network.DIRECTION.weighted(network=1),
    "neighbours": network.NEIGHBOURS.weighted(network=1),
    # Mildly odd colours say nothing about a new class, and would only blur the other views.
    "channels": network.CHANNELS.weighted(network=_if_early_layers(True, 3, floor=1.5)),
    # Of frozen features.
    "distance": distance.DISTANCE.weighted(photographs=1, table=1, table_with_text=0.25),
    "angle": distance.ANGLE.weighted(embeddings=2),
    "local": local.LOCAL.weighted(table=1),
    "columns": beside_text.COLUMNS.weighted(table_with_text=1),
    "local columns": beside_text.LOCAL_COLUMNS.weighted(table_with_text=1),
    # Every text is a little odd, and that must not blur the other columns.
    TEXT_VIEW: beside_text.TEXT.weighted(table_with_text=ViewWeight(2.5, floor=1)),
    # It alone sees an embedding's length, which says little until it is extreme.
    "class": classes.CLASS.weighted(photographs=0.5, embeddings=ViewWeight(2, floor=2)),
    "class angle": classes.CLASS_ANGLE.weighted(embeddings=1),
    "between": classes.BETWEEN.weighted(
        photographs=_if_labelled(0.25), embeddings=_if_labelled(1), table=_if_labelled(0.25)
    ),
    "claim": confidence.CLAIM.weighted(
        photographs=_if_classes_are_large(3), embeddings=_if_classes_are_large(3)
    ),
    "patches": patches.PATCHES.weighted(photographs=_by_variety(is_detail=False)),
    "detail": detail.DETAIL.weighted(photographs=_by_variety(is_detail=True)),
}
PATCH_VIEWS = ("patches", "detail")
"""The finest is last."""
DECIDING_WEIGHT = 3.0
"""Patches with this much outweigh all the other views of photographs."""


def weights_for(setting: Setting) -> dict[str, ViewWeight]:
    """Of the views that count."""
    weights = {name: view.weight_in(setting) for name, view in VIEWS.items()}
    return {name: weight for name, weight in weights.items() if weight.weight}
