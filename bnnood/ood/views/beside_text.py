"""Views of one side of a table that has text, so that neither side drowns the other."""

from typing import Any

import numpy as np

from bnnood.ood.views import distance, local
from bnnood.ood.views.distance import Differences, PlacedBank
from bnnood.ood.views.view import Context, Finding, View
from bnnood.stats.precision import Array


def _of_one_side(view: View, is_text: bool) -> View:
    """The text is a row's last columns. The view of whole rows names the neighbours."""

    def fit(vectors: np.ndarray, context: Context, whole: Any) -> Any:
        if is_text:
            plain = Context(context.classes, context.dependence)
            return view.fit(vectors[:, -context.text_width :], plain, whole)
        own = slice(-context.text_width)
        context = context._replace(
            is_wild=None if context.is_wild is None else context.is_wild[:, own],
            column_weights=np.broadcast_to(context.column_weights, vectors.shape[1])[own],
        )
        return view.fit(vectors[:, own], context, whole)

    def measure(prepared: Any, vectors: Array) -> Differences:
        bank = prepared if isinstance(prepared, PlacedBank) else prepared[0]
        width = bank.points.shape[1]
        return view.measure(prepared, vectors[:, -width:] if is_text else vectors[:, :width])

    def score(prepared: Any, measured: Differences) -> Finding:
        found = view.score(prepared, measured)
        return Finding(found.score, columns=None if is_text else found.columns)

    basis = None if is_text else "neighbours beside the text"
    return view._replace(fit=fit, measure=measure, basis=basis, score=score, odd_parts=None)


COLUMNS = _of_one_side(distance.DISTANCE, is_text=False)
LOCAL_COLUMNS = _of_one_side(local.LOCAL, is_text=False)
TEXT = _of_one_side(distance.ANGLE, is_text=True)._replace(
    reason="its text is unlike any ordinary one"
)
