"""The table of views: the ways in which an input can be unusual."""

from bnnood.ood.views import margin, nearest_class, neighbours
from bnnood.ood.views.view import View

# A saved state names its views, so a name must keep its meaning.
VIEWS: dict[str, View] = {
    "margin": margin.MARGIN,
    "embedding": nearest_class.EMBEDDING,
    "direction": nearest_class.DIRECTION,
    "neighbours": neighbours.NEIGHBOURS,
    "channels": nearest_class.CHANNELS,
}
