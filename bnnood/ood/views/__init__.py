"""The table of views: the ways in which an input can be unusual."""

from bnnood.ood.views import (
    claim,
    classes,
    distance,
    local,
    margin,
    nearest_class,
    neighbours,
    patches,
)
from bnnood.ood.views.view import View

# A saved state names its views, so a name must keep its meaning.
VIEWS: dict[str, View] = {
    # Of a network that was trained on the ordinary inputs.
    "margin": margin.MARGIN,
    "embedding": nearest_class.EMBEDDING,
    "direction": nearest_class.DIRECTION,
    "neighbours": neighbours.NEIGHBOURS,
    "channels": nearest_class.CHANNELS,
    # Of frozen features: photographs, given embeddings and tables.
    "distance": distance.DISTANCE,
    "angle": distance.ANGLE,
    "local": local.LOCAL,
    "class": classes.CLASS,
    "class angle": classes.CLASS_ANGLE,
    "between": classes.BETWEEN,
    "claim": claim.CLAIM,
    "patches": patches.PATCHES,
}
