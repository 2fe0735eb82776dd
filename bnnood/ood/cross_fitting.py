"""The default's views of frozen features. Every input is a reference, and calibrates too.

The views are fitted on all the data. They are also fitted once without each fold, to score that
fold. An input thus meets a slightly smaller reference than a new one does, and scores a little
higher, which errs towards fewer false alarms.
"""

from typing import Any

import jax
import numpy as np

from bnnood.data.splits import make_folds
from bnnood.features.source import Source
from bnnood.nn.sampler import Output
from bnnood.ood.averaging import DRAWS
from bnnood.ood.contract import Explanation, fix_keys
from bnnood.ood.methods import default
from bnnood.ood.methods.default import ViewsState
from bnnood.ood.reading import Ordinary
from bnnood.ood.views import VIEWS
from bnnood.ood.views.neighbours import BANK_SIZE
from bnnood.ood.views.view import Finding, Setting, View, unit_length
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows

_REFERENCE_PER_CLASS = 40
_ALIKE = 0.1
_VARIED = 0.25
"""Cosine distances from a photograph to its fifth neighbour, between which `variety` rises."""
_SURVEYED = 1000


def choose_reference(ordinary: Ordinary, classes: np.ndarray) -> np.ndarray:
    """Rows in random order, with no copy of another. The first of them are the bank."""
    rows = ordinary.order
    if not ordinary.repeat_by_nature:
        _, firsts = np.unique(ordinary.fingerprints[rows], return_index=True)
        rows = rows[np.sort(firsts)]
    return rows[: max(BANK_SIZE, _REFERENCE_PER_CLASS * (classes.max() + 1))]


def cross_fit(
    key: jax.Array,
    source: Source,
    ordinary: Ordinary,
    classes: np.ndarray,
    reference: np.ndarray,
    seed: int,
) -> tuple[ViewsState, Explanation]:
    """The state, and what it says of each ordinary input when that input's fold is left out."""
    vectors = ordinary.encoded
    folds = make_folds(ordinary.every_group(), _fold_count(vectors[reference]), seed)
    variety = _variety(ordinary, reference) if source.feature_kind == "photographs" else 1.0
    class_size = float(np.median(np.unique(classes[reference], return_counts=True)[1]))
    setting = Setting(
        source.feature_kind, bool(classes.any()), variety=variety, class_size=class_size
    )
    shares = default.shares_for(setting)
    views = {}
    findings = {}
    with progress_bar("Calibrating", len(shares) * (folds.max() + 1), "fold") as bar:
        for name, share in shares.items():
            learned: Any
            if name == "patches":
                learned = ordinary.patch_bank
                findings[name] = Finding(ordinary.patch_scores)
                bar.update(folds.max() + 1)
            else:
                view = VIEWS[name]
                seen = view.vectors(Output(vectors))
                learned = view.fit(seen[reference], classes[reference], None)
                findings[name] = _held_out(view, learned, seen, classes, reference, folds, bar)
            views[name] = default.fitted_view(learned, findings[name].score, share)
    state = ViewsState(fix_keys(key, source.model, DRAWS), views, is_frozen=np.asarray(True))
    return state, default.add_up(views, findings)


def _held_out(
    view: View,
    whole: Any,
    vectors: np.ndarray,
    classes: np.ndarray,
    reference: np.ndarray,
    folds: np.ndarray,
    bar: Any,
) -> Finding:
    parts = []
    for fold in range(folds.max() + 1):
        kept = np.flatnonzero(folds[reference] != fold)
        learned = view.fit(vectors[reference[kept]], classes[reference[kept]], whole)
        found = default.look(view, view.prepare(learned), vectors[folds == fold])
        if found.nearest is not None:
            found = found._replace(nearest=kept[np.minimum(found.nearest, len(kept) - 1)])
        parts.append(found)
        bar.update()
    place_of = np.argsort(np.argsort(folds, kind="stable"))
    return jax.tree.map(lambda leaf: leaf[place_of], join_rows(parts))


def _fold_count(reference: np.ndarray) -> int:
    """Many folds lose little of a small reference. A large one can spare more, and costs more."""
    if len(reference) <= 1000 and reference.size <= 2**20:
        return 30
    return 10 if reference.size <= 2**21 else 5


def _variety(ordinary: Ordinary, reference: np.ndarray) -> float:
    """By neighbours, so that a folder of several products still counts as all alike."""
    rows = reference[:_SURVEYED]
    directions = unit_length(ordinary.encoded[rows])
    groups = ordinary.every_group()[rows]
    distances = np.where(groups[:, None] == groups, np.inf, 1 - directions @ directions.T)
    fifth = np.sort(distances, axis=1)[:, min(4, len(rows) - 1)]
    return float(np.interp(np.median(fifth), (_ALIKE, _VARIED), (0, 1)))
