"""Teaching a fitted detector from examples. It needs nothing of the data that it was fitted on.

The user picks examples by how they were scored, so none of them ever calibrates.
"""

import logging
from collections.abc import Iterator

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.features.source import Encoded, Source
from bnnood.nn.sampler import Output
from bnnood.ood.calibration import UNSEEN_SCORE, Calibration
from bnnood.ood.methods import default, examples
from bnnood.ood.methods.default import ViewsState
from bnnood.ood.scoring.scorer import Scorer
from bnnood.ood.views import patches
from bnnood.ood.views.view import BANK_SIZE, OddParts
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import from_tree, to_tree
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")

_WORTH_ADDING = 0.75
"""An input that scores below this quantile of the calibration scores has nothing to teach."""


def with_ordinary(
    source: Source, state: ViewsState, calibration: Calibration, inputs: Inputs
) -> ViewsState:
    """Each vouches for its like. Scores can only fall, so the calibration errs towards silence."""
    bar = np.quantile(calibration.seen_scores, _WORTH_ADDING)
    scorer = Scorer(source, "default", state)
    banks = {
        name: from_tree(patches.PatchBank, state.views[name].learned)
        for name in default.patch_views(state)
    }
    added = []
    for encoded, draws in _drawn(scorer, source.chunks(inputs), len(inputs)):
        examined = default.examine(scorer.placed, draws, encoded)
        rows = np.flatnonzero(examined.explanation.total() > bar)
        added.append(examined.odd_parts(default.neighbour_view(state), rows).vectors[:, 0])
        for name, bank in banks.items():
            banks[name] = patches.with_added(bank, examined.vectors[name][rows])
    vectors = np.concatenate(added)
    if not len(vectors):
        return state
    ordinary = examples.extended(state.ordinary, vectors)
    _require_few(ordinary, "ordinary inputs")
    views = {name: state.views[name]._replace(learned=to_tree(banks[name])) for name in banks}
    return state._replace(views=state.views | views, ordinary=ordinary)


def with_outliers(
    source: Source, state: ViewsState, calibration: Calibration, sets: list[Inputs]
) -> tuple[ViewsState, Calibration]:
    """The calibration inputs are scored anew, from what was kept of them."""
    kept = calibration.kept
    if kept is None:
        raise BnnoodError(
            "This detector is from an earlier release, and keeps too little to learn from "
            "outliers. Recalibrate it on new ordinary inputs first, or fit again."
        )
    scorer = Scorer(source, "default", state)
    outliers = join_rows(_odd_parts_of(scorer, source, inputs) for inputs in sets)
    known = examples.fit_known(state.known, outliers, kept.parts, kept.scores)
    _require_few(known.examples, "odd parts of known outliers")
    state = state._replace(known=known)

    surprises = known.surprises(kept.parts)
    scores = kept.scores + known.added_score(surprises, kept.scores)
    scores += UNSEEN_SCORE * kept.is_unseen
    peaks = default.raised_peaks(state, surprises, kept.parts)
    if len(scores) < len(calibration.scores):
        logger.info(
            "Of the %s calibration inputs, %s were kept and now calibrate alone. For smaller "
            "p-values, recalibrate on new ordinary inputs.",
            f"{len(calibration.scores):,}",
            f"{len(scores):,}",
        )
    return state, calibration.rescored(scores, peaks)


def _odd_parts_of(scorer: Scorer, source: Source, inputs: Inputs) -> OddParts:
    view = default.leading_view(scorer.placed.state)
    parts = join_rows(
        default.examine(scorer.placed, draws, encoded).odd_parts(view)
        for encoded, draws in _drawn(scorer, source.chunks(inputs), len(inputs))
    )
    if not np.isfinite(parts.distances).all():
        raise BnnoodError(f"Some of {inputs.name} overflow the model. Leave those out.")
    return parts


def _drawn(
    scorer: Scorer, chunks: Iterator[Encoded], count: int
) -> Iterator[tuple[Encoded, Output]]:
    with progress_bar("Learning", count) as bar:
        for encoded, draws, _ in scorer.drawn(chunks):
            yield encoded, draws
            bar.update(len(draws.embedding))


def _require_few(held: examples.Examples, what: str) -> None:
    count = int(np.sum(held.is_real))
    if count > BANK_SIZE:
        raise BnnoodError(
            f"The detector would hold {count:,} added {what}; the limit is {BANK_SIZE:,}. Give a "
            "random part of them, or fit again."
        )
