"""How far a batch has moved, and how each column and class has changed, in the user's own units."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from bnnood.features.columns import robust_scaling
from bnnood.features.source import Source
from bnnood.features.table import TableSource
from bnnood.stats.effect_size import Ruler, column_means, damped, undamped

_LEAST_SCALE = 0.2
"""Of a column, relative to the usual one, or of a share. A share of 4% has this scale."""
_LARGEST = 1e30


class Change(NamedTuple):
    """A row of `Shift.to_frame`."""

    name: str
    kind: Literal["column", "class"]
    measure: str
    """What `before` and `now` are, such as "mean" or "share of north"."""
    before: float
    now: float
    effect: float
    """The move, in standard deviations of the ordinary inputs."""
    spread: float
    """The standard deviation, over theirs. It is 1 for a share, or if theirs is 0."""

    @property
    def strength(self) -> float:
        return max(abs(self.effect), abs(self.spread - 1) / 2)

    @property
    def description(self) -> str:
        before, now = self.in_words(self.before), self.in_words(self.now)
        spread = f", and its spread is {self.spread:.2g} times what it was"
        spread *= abs(self.spread - 1) / 2 >= self.strength / 2
        return f"its {self.measure} went from {before} to {now} ({self.effect:+.2f} SD){spread}"

    def to_dict(self) -> dict[str, Any]:
        """For JSON, which has no NaN."""
        return self._asdict() | ({"now": None} if np.isnan(self.now) else {})

    def in_words(self, value: float) -> str:
        if np.isnan(value):
            return "missing"
        if self.measure != "mean":
            return f"{value:.0%}"
        # Enough digits to tell the two values apart, however large their common part.
        ratio = abs(self.before) / (abs(self.now - self.before) or np.inf)
        digits = int(np.clip(np.log10(np.nan_to_num(ratio) + 1) + 2, 3, 9))
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


class Legend(NamedTuple):
    """What a table's encoded columns stand for. Each field has an entry for each compared one."""

    compared: np.ndarray
    """Its place among all the encoded columns."""
    names: Sequence[str]
    measures: Sequence[str]
    coding: np.ndarray
    """The rows are its scale, centre, knee and median, as in `Columns`."""
    gap_flags: np.ndarray
    """For a number, the compared column that marks its gaps, or else -1."""

    @classmethod
    def of(cls, source: Source, width: int) -> Self | None:
        """None unless points of this width, from frozen features, are the user's own columns."""
        every_origin = source.column_origins
        if (
            not isinstance(source, TableSource)
            or every_origin is None
            or len(every_origin) != width
        ):
            return None
        columns, compared = source.columns, source.columns.comparable()
        origins = every_origin[compared]
        numbers = int(np.sum(~columns.is_text))
        levels = source.conversion.levels or ()
        coding = np.stack([columns.scale, columns.centre, columns.knee, columns.median])[:, origins]
        gap_flags = np.full(len(compared), -1)
        measures = ["mean" if scale else "share changed" for scale in coding[0, :numbers]]
        for place in range(numbers, len(compared)):
            level = columns.flag_value[compared[place] - numbers]
            if np.isnan(level):
                gap_flags[:numbers][origins[:numbers] == origins[place]] = place
                measures.append("share missing")
            else:
                own = levels[origins[place]] or ()
                measures.append(f"share of {own[int(level)] if level >= 0 else 'rare values'}")
        coding[:, np.array(measures) != "mean"] = [[1], [0], [0], [0]]
        names = [source.conversion.column_name(origin) for origin in origins]
        return cls(compared, names, measures, coding, gap_flags)

    def means(self, points: np.ndarray) -> np.ndarray:
        """In the user's units, without the gaps. NaN for a column of gaps alone."""
        scale, centre, knee, median = self.coding
        means = column_means(points) * scale + centre
        skewed = np.flatnonzero(knee)
        if len(skewed):
            tamed = (points[:, skewed] * scale[skewed] + centre[skewed]).clip(-300, 300)
            means[skewed] = median[skewed] + knee[skewed] * np.sinh(tamed).mean(axis=0)
        gapped = np.flatnonzero(self.gap_flags >= 0)
        if len(gapped):  # The median stood in for each gap.
            present = 1 - means[self.gap_flags[gapped]]
            excess = (means - median)[gapped] / np.where(present > 0, present, np.nan)
            means[gapped] = median[gapped] + excess
        return means


class Moments(NamedTuple):
    """Of each of a table's columns, and then each class. Being means, they can be pooled."""

    value: np.ndarray
    """In the user's units."""
    first: np.ndarray
    """Of the standardised values."""
    second: np.ndarray


class Yardstick:
    """The calibration inputs, as what a batch is measured against."""

    def __init__(
        self,
        points: np.ndarray,
        classes: np.ndarray,
        legend: Legend | None = None,
        labels: np.ndarray | None = None,
    ) -> None:
        self._legend = legend
        self._labels = labels if labels is not None and np.ptp(classes) else ()
        self._centre, scale = robust_scaling(points)
        usual = np.median(scale[scale > 0]) if legend is None and scale.any() else 1
        self._scale = np.maximum(scale, _LEAST_SCALE * usual).astype(np.float32)
        ordinary = self.standardised(points)
        self.ruler = Ruler.of(ordinary)
        self._ordinary = self.moments(points, ordinary, classes)
        self.width = len(self._ordinary.value)

    def standardised(self, points: np.ndarray) -> np.ndarray:
        return damped((points.clip(-_LARGEST, _LARGEST) - self._centre) / self._scale)

    def moments(self, points: np.ndarray, standardised: np.ndarray, classes: np.ndarray) -> Moments:
        count = len(self._labels)
        shares = np.bincount(classes, minlength=count)[:count] / len(classes)
        if self._legend is None:
            return Moments(shares, shares, shares)
        columns = (
            self._legend.means(points),
            column_means(standardised),
            column_means(np.square(standardised)),
        )
        return Moments(*(np.concatenate([x, shares]) for x in columns))

    def changes(self, batch: Moments) -> list[Change]:
        """One for each entry of `batch`."""
        names, measures = ((), ()) if self._legend is None else self._legend[1:3]
        kinds: list[Any] = ["column"] * len(names) + ["class"] * len(self._labels)
        names = [*names, *(f"class {label}" for label in self._labels)]
        measures = [*measures, *["share"] * len(self._labels)]
        before, now = (np.sqrt((x.second - x.first**2).clip(0)) for x in (self._ordinary, batch))
        has_spread = np.array([measure == "mean" for measure in measures], bool) & (before > 1e-3)
        spreads = np.divide(now, before, out=np.ones(len(now)), where=has_spread)
        numbers = np.c_[self._ordinary.value, batch.value, self.effects(batch), spreads]
        return [
            Change(name, kind, measure, *row)
            for name, kind, measure, row in zip(
                names, kinds, measures, numbers.tolist(), strict=True
            )
        ]

    def effects(self, batch: Moments) -> np.ndarray:
        effects = undamped(batch.first) - undamped(self._ordinary.first)
        classes = slice(len(effects) - len(self._labels), None)
        before = self._ordinary.value[classes]
        scale = np.maximum(np.sqrt(before * (1 - before)), _LEAST_SCALE)
        effects[classes] = (batch.value[classes] - before) / scale
        return effects


def strongest(changes: Sequence[Change], first_kind: str = "column") -> list[Change]:
    """Most changed first. Of a column with several measures, only the one that changed most."""
    kept: dict[tuple[str, str], Change] = {}
    for change in sorted(changes, key=lambda x: (x.kind != first_kind, -x.strength)):
        kept.setdefault((change.kind, change.name), change)
    return list(kept.values())


def noise_of(sizes: Sequence[int], sampled: Sequence[int], spans: np.ndarray | None) -> float:
    """The variance of a difference of two means, over that of one input.

    `sampled` of the `sizes` inputs made them, and `spans` is as in `Calibration`.
    """
    span = 1.0 if spans is None else float(spans[1:].mean() if len(spans) > 1 else spans[0])
    return sum(min(max(span / n, 1 / k), 1) for n, k in zip(sizes, sampled, strict=True))
