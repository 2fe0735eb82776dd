"""Has a batch shifted as a whole, and why? docs/methods.md describes the test."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np

from bnnood.ood.scoring.changes import Change, Legend, Yardstick, noise_of, strongest
from bnnood.runtime.errors import listed
from bnnood.runtime.tiles import join_rows
from bnnood.stats import dependent_means, permutation
from bnnood.stats.permutation import evidence, p_value

FEWEST_INPUTS = 5
CAUSE_LEVEL = 0.05
_RESIDUAL_LEVEL = 0.01
"""What is left, once a cause has been allowed for, must be this clear to count against it."""
_MARGIN = 4
_USUAL_SHARE = 0.8
_FEW_PERMUTATIONS = 100
_MANY_UNFAMILIAR = 0.25
_NEARLY_ALL = 0.8
_MOST_FLAGGED = 0.5
"""Of a batch, at 5%. Ordinary inputs in any mix are not flagged so often."""
_FEW_EXTREME = 0.06
"""Of a batch, beyond the top 1% of ordinary scores. Hard classes alone may put that many there."""

Cause = Literal["unfamiliar inputs", "class mix", "drift"]


class Shift(NamedTuple):
    """Whether a batch, as a whole, is like the calibration inputs."""

    p_value: float
    """At least the chance that an ordinary batch of this size differs as much, and 0.0005."""
    cause: Cause | None
    """The likeliest, or None if the p-value is over 5%."""
    detail: str
    """The evidence for the cause, in plain words."""
    columns: tuple[str, ...] = ()
    """In a table, those that have changed, most of all first."""
    size: float = 0.0
    """How far the batch's mean has moved, in standard deviations. With no shift it is about 0."""
    changes: tuple[Change, ...] = ()
    """The rows of `to_frame`."""

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self._fields if name != "changes")
        return f"Shift({', '.join(shown)})"

    def to_frame(self) -> Any:
        """A pandas frame with a row for each column of a table and each class, most changed first.

        `before`, `now` and `change` are in the column's own units, or are shares. `effect` is the
        move in standard deviations, and `spread` the ratio of the two standard deviations.
        """
        import pandas

        index = pandas.Index([change.name for change in self.changes])
        frame = pandas.DataFrame(list(self.changes), index, Change._fields)
        frame.insert(Change._fields.index("effect"), "change", frame["now"] - frame["before"])
        return frame


class Side(NamedTuple):
    """The batch, or the calibration inputs. Each field has a row for each input."""

    scores: np.ndarray
    classes: np.ndarray
    """As the detector assigned them."""
    points: np.ndarray
    """Embeddings. A version 1 detector has none, and then there are no columns."""


class Names(NamedTuple):
    classes: np.ndarray | None = None
    columns: Sequence[str] | None = None
    """For each column of the points, if they are a table's."""
    legend: Legend | None = None


class Related(NamedTuple):
    """The calibration inputs depend on each other, and the batch's are taken to do likewise."""

    spans: np.ndarray
    """Of the scores, and then of each column."""
    sizes: tuple[int, int]
    """Of the calibration set and of the batch, before they were sampled."""


class _Evidence(NamedTuple):
    """Each statistic has the batch's value, and then each permutation's."""

    unusual: np.ndarray
    familiar: np.ndarray
    mix: np.ndarray
    location: np.ndarray
    spread: np.ndarray
    column_p_values: np.ndarray
    """For each column, allowing for how many there are."""
    distance: float = 0.0
    """The squared distance between the two sides' mean ranks, less what chance gives."""

    def total(self) -> np.ndarray:
        return self.unusual + self.location + (self.mix + self.spread) / 2 + self.familiar / 4


_Weigh = Callable[[Side, np.ndarray, np.ndarray], _Evidence]
"""`(pooled, is_batch, strata)`."""


def compare_batch(
    ordinary: Side,
    batch: Side,
    names: Names,
    is_cross_fitted: bool,
    related: Related | None = None,
    flagged: float = 0.0,
) -> Shift:
    """`flagged` is the share of the batch whose own p-values are at most 5%."""
    ordinary, batch = _in_order(ordinary), _in_order(batch)
    yardstick = Yardstick(measured(ordinary), ordinary.classes, names.legend, names.classes)
    standardised = yardstick.standardised(measured(batch))
    changes = yardstick.changes(yardstick.moments(batch.points, standardised, batch.classes))
    order = [change.name for change in strongest(changes)]
    shift = _test(ordinary, batch, names, is_cross_fitted, related, flagged, order)

    sampled = len(ordinary.scores), len(batch.scores)
    spans, sizes = related or (None, sampled)
    return shift._replace(
        size=yardstick.ruler.distance(standardised, noise_of(sizes, sampled, spans)),
        changes=tuple(strongest(changes, "class" if shift.cause == "class mix" else "column")),
    )


def measured(side: Side) -> np.ndarray:
    """What the size of a shift is measured in: the points, or without any the scores."""
    return side.points if side.points.shape[1] else side.scores[:, None]


def _test(
    ordinary: Side,
    batch: Side,
    names: Names,
    is_cross_fitted: bool,
    related: Related | None,
    flagged: float,
    most_changed: Sequence[str],
) -> Shift:
    """Cross-fitted scores run a little high, so a batch that scores lower is then no news."""
    if len(batch.scores) < FEWEST_INPUTS:
        return Shift(1.0, None, f"a test takes at least {FEWEST_INPUTS} inputs")
    pooled = join_rows([ordinary, batch])
    is_batch = np.arange(len(pooled.scores)) >= len(ordinary.scores)
    weigh: _Weigh = partial(_weigh, is_cross_fitted=is_cross_fitted)
    if related is not None:
        weigh = partial(_weigh_related, related=related)
    found = weigh(pooled, is_batch, np.zeros(len(is_batch)))
    p = _with_margin(p_value(found.total()), batch_share=is_batch.mean())
    if p > CAUSE_LEVEL:
        return Shift(p, None, "")
    within = found
    # Inputs that are far from every class are assigned to one all the same, which means nothing.
    if np.ptp(pooled.classes) and flagged <= _MOST_FLAGGED:
        within = weigh(pooled, is_batch, pooled.classes)
        # Wrongly assigned inputs leave some difference within the classes, even under a pure mix.
        extreme = np.mean(batch.scores > np.quantile(ordinary.scores, 0.99))
        is_mostly_mix = within.distance < found.distance / 2 and extreme <= _FEW_EXTREME
        is_all_mix = p_value(within.total()) > _RESIDUAL_LEVEL
        if p_value(found.mix) <= CAUSE_LEVEL and (is_all_mix or is_mostly_mix):
            return Shift(p, "class mix", _mix_in_words(ordinary, batch, names))

    columns = _changed_columns(within, names, most_changed)
    beyond = np.mean(batch.scores > np.quantile(ordinary.scores, 0.95, method="higher"))
    if p_value(within.unusual) <= CAUSE_LEVEL:
        if beyond < _MANY_UNFAMILIAR:
            is_explained = _rest_is_ordinary(weigh, pooled, is_batch)
        elif columns:  # Columns that moved in all the rows are the better account.
            is_confined = 2 * len(columns) <= len(set(names.columns or ()))
            has_rest = beyond <= _NEARLY_ALL and not is_confined
            is_explained = has_rest and _rest_is_ordinary(weigh, pooled, is_batch)
        else:
            is_explained = True
        if is_explained:
            detail = f"{beyond:.0%} of the batch is as unusual as the top 5% of ordinary inputs"
            return Shift(p, "unfamiliar inputs", detail, columns)
    return Shift(p, "drift", _drift_in_words(within, columns, names), columns)


def _with_margin(p: float, batch_share: float) -> float:
    """The test is exact over calibration sets, but every batch meets the same one.

    The larger the batch, the more that set's own chance error decides, and it does not average out.
    """
    least = 1 / (permutation.PERMUTATIONS + 1)
    return float(min(1, round(least + (p - least) * (1 + _MARGIN * batch_share), 6)))


def _in_order(side: Side) -> Side:
    """So that the order of a batch's rows does not change its permutations."""
    order = np.argsort(side.scores, kind="stable")
    return Side(*(field[order] for field in side))


def _weigh(
    pooled: Side, is_batch: np.ndarray, strata: np.ndarray, is_cross_fitted: bool
) -> _Evidence:
    members = permutation.memberships(is_batch, strata)
    as_high = len(is_batch) - np.searchsorted(np.sort(pooled.scores), pooled.scores)
    rarity = as_high.astype(np.float32) / len(is_batch)
    # Fisher's statistic, and one that listens to fewer, more extreme inputs.
    unusual = evidence([members @ -np.log(rarity), members @ rarity**-0.5])
    familiar = evidence([members @ rarity]) * (not is_cross_fitted)

    _, member_of, counts = np.unique(pooled.classes, return_inverse=True, return_counts=True)
    class_sums = members @ np.eye(len(counts), dtype=np.float32)[member_of]
    has_mix = len(counts) > 1 and not np.ptp(strata)
    mix = evidence([class_sums**2 @ (1 / counts)]) * has_mix

    nothing = np.zeros_like(unusual)
    if not np.ptp(pooled.points, axis=0).any():
        return _Evidence(unusual, familiar, mix, nothing, nothing, np.empty(0))
    plain_ranks = permutation.standard_ranks(pooled.points)
    distances = np.sum((members[:_FEW_PERMUTATIONS] @ plain_ranks) ** 2, axis=1)
    distance = float(distances[0] - distances[1:].mean())
    ranks = _within(plain_ranks, strata)
    location, moved = _compare_means(members, ranks)
    spread, widened = _compare_means(members, _within(np.abs(ranks), strata))
    sizes = np.maximum(moved, widened)
    column_p_values = permutation.rank_p_values(sizes.max(axis=1), sizes[0])
    return _Evidence(unusual, familiar, mix, location, spread, column_p_values, distance)


def _weigh_related(
    pooled: Side, is_batch: np.ndarray, strata: np.ndarray, related: Related
) -> _Evidence:
    """With few independent rows, a covariance cannot be inverted, so each column counts alone."""

    def sizes_of(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
        return dependent_means.differences(_within(values, strata), is_batch, spans, related.sizes)

    def in_any_column(sizes: np.ndarray) -> np.ndarray:
        return evidence([np.sum(sizes**2, axis=1), np.abs(sizes).max(axis=1, initial=0)])

    score_span, spans = related.spans[:1], related.spans[1:]
    scores = dependent_means.normal_scores(pooled.scores[:, None], is_batch, score_span)
    unusual = evidence([sizes_of(scores, score_span)[:, 0]])
    is_member = pooled.classes[:, None] == np.unique(pooled.classes)
    has_mix = is_member.shape[1] > 1 and not np.ptp(strata)
    class_spans = np.full(is_member.shape[1], related.spans.max())
    mix = in_any_column(sizes_of(is_member.astype(float), class_spans)) * has_mix

    points = dependent_means.normal_scores(pooled.points, is_batch, spans)
    moved = np.abs(sizes_of(points, spans))
    from_middle = dependent_means.normal_scores(np.abs(points), is_batch, spans)
    widened = np.abs(sizes_of(from_middle, spans))
    sizes = np.maximum(moved, widened)
    column_p_values = permutation.rank_p_values(sizes.max(axis=1), sizes[0])
    location, spread = in_any_column(moved), in_any_column(widened)
    distance = float(np.sum(moved[0] ** 2) - moved.shape[1])
    familiar = np.zeros_like(unusual)
    return _Evidence(unusual, familiar, mix, location, spread, column_p_values, distance)


def _compare_means(members: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ARHT's evidence, with that of the one column that differs most; and each column's sum."""
    sums = members @ rows
    sizes = np.abs(sums)
    return evidence([*permutation.ridge_hotellings(sums, rows), sizes.max(axis=1)]), sizes


def _within(rows: np.ndarray, strata: np.ndarray) -> np.ndarray:
    centred = rows.copy()
    for stratum in np.unique(strata):
        centred[strata == stratum] -= rows[strata == stratum].mean(axis=0)
    return permutation.standardised(centred)


def _rest_is_ordinary(weigh: _Weigh, pooled: Side, is_batch: np.ndarray) -> bool:
    """Whether the two sides agree once the more unusual inputs of both are set aside."""
    kept = pooled.scores <= np.quantile(pooled.scores[~is_batch], _USUAL_SHARE)
    if not is_batch[kept].any():
        return False
    rest = Side(*(field[kept] for field in pooled))
    found = weigh(rest, is_batch[kept], rest.classes)
    return p_value(found.location + found.spread / 2) > _RESIDUAL_LEVEL


def _changed_columns(found: _Evidence, names: Names, order: Sequence[str]) -> tuple[str, ...]:
    """Ranks cannot tell a large move from a huge one, so the `order` comes from elsewhere."""
    if names.columns is None:
        return ()
    changed = set(compress(names.columns, found.column_p_values <= CAUSE_LEVEL))
    return tuple(name for name in dict.fromkeys(order) if name in changed)


def _mix_in_words(ordinary: Side, batch: Side, names: Names) -> str:
    count = max(ordinary.classes.max(), batch.classes.max()) + 1
    before, now = (
        np.bincount(x.classes, minlength=count) / len(x.classes) for x in (ordinary, batch)
    )
    change = now - before
    return ", and ".join(
        f"class {index if names.classes is None else names.classes[index]} went from "
        f"{before[index]:.0%} to {now[index]:.0%}"
        for index in (change.argmax(), change.argmin())
    )


def _drift_in_words(found: _Evidence, columns: tuple[str, ...], names: Names) -> str:
    if columns:
        return f"most of all in {listed(columns)}"
    if p_value(found.familiar) <= _RESIDUAL_LEVEL:
        return "it is more familiar than expected, and may hold inputs that were fitted on"
    if p_value(found.unusual) <= _RESIDUAL_LEVEL:
        return "its inputs are in general a little more unusual than expected"
    unlabelled = "; without labels, a changed mix looks the same" if names.classes is None else ""
    return f"its inputs have moved, though few are unusual on their own{unlabelled}"
