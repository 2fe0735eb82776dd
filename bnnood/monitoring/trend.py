"""A history in tables and plain words, for the terminal, the report and programs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy  # Its parts load on first use.

from bnnood.monitoring.history import Batch, History
from bnnood.monitoring.observation import Observer, Oddity
from bnnood.ood.scoring.changes import Change, Moments, strongest

BAND = 0.95
RECENT_BATCHES = 7
RECENT_INPUTS = 300
"""Without an alarm, the latest batches are pooled until there are as many of both."""
_NOTABLE = 0.25
"""In standard deviations."""
_CLEAR = 3.0
"""In standard errors."""
_LARGEST_SHOWN = 10**12


class Trend:
    """It does not change when the history does."""

    def __init__(self, history: History, observer: Observer) -> None:
        self.batches, self.lives = list(history.batches), list(history.lives)
        self.latest = history.latest
        self.level = self.lives[-1].level
        self.evidence = 0.5 if self.latest is None else self.latest.evidence
        self.alarm = self.latest is not None and self.latest.since >= 0
        self.baseline, self.flag_level = observer.baseline, observer.flag_level
        self._yardstick = observer.yardstick
        self._moments, self._oddities = list(history.moments), list(history.oddities)
        self.first_detailed = len(self.batches) - len(self._moments)
        self.first_recent = max(self._first_recent(), self.first_detailed)

    @property
    def since(self) -> Batch | None:
        return self.batches[self.latest.since] if self.latest and self.alarm else None

    def column(self, name: str) -> np.ndarray:
        return np.array([getattr(batch, name) for batch in self.batches], float)

    def lives_of_batches(self) -> np.ndarray:
        firsts = [life.first for life in self.lives]
        return np.searchsorted(firsts, np.arange(len(self.batches)), "right") - 1

    def band(self, counted: np.ndarray) -> np.ndarray:
        """`(2, batches)`: the share flagged in ordinary batches of so many independent inputs."""
        size, span = self.baseline.size, self.baseline.span
        flagged = np.floor(self.flag_level * (size + 1) + 1e-9)
        law = max(flagged / span, 1), (size + 1 - flagged) / span
        counts, places = np.unique(np.ceil(counted), return_inverse=True)
        ends = np.empty((2, len(counts)))
        for place, count in enumerate(counts):
            below = np.cumsum(scipy.stats.betabinom.pmf(np.arange(count + 1), count, *law))
            ends[:, place] = np.searchsorted(below, [(1 - BAND) / 2, (1 + BAND) / 2]) / count
        return ends[:, places]

    def to_frame(self) -> Any:
        import pandas

        inputs, flagged = self.column("inputs"), self.column("flagged")
        low, high = self.band(self.column("counted"))
        lives = self.lives_of_batches()
        return pandas.DataFrame(
            {
                "name": [batch.name for batch in self.batches],
                "time": pandas.to_datetime(self.column("time").round(), unit="s", utc=True),
                "inputs": inputs.astype(int),
                "counted": self.column("counted"),
                "flagged": flagged.astype(int),
                "share": flagged / inputs,
                "share_low": low,
                "share_high": high,
                "size": self.column("size"),
                "evidence": self.column("evidence"),
                "threshold": np.array([1 / life.level for life in self.lives])[lives],
                "alarm": self.column("since") >= 0,
                "resets": lives,
            }
        )

    def effects(self, edges: np.ndarray) -> dict[str, np.ndarray]:
        """For each column and class, its move in each stretch of batches from an edge to the next.

        Those that have moved lately come first, and then those that moved most at any time.
        """
        pooled = [self._pooled(*ends) for ends in pairwise(edges)]
        effects = np.array([self._yardstick.effects(moments) for moments in pooled]).T
        names = [change.name for change in self._yardstick.changes(pooled[0])]
        rows: dict[str, np.ndarray] = {}
        for place in np.argsort(-np.sum(effects**2, axis=1)).tolist():
            rows.setdefault(names[place], effects[place])
        return {change.name: rows[change.name] for change in self.moved()} | rows

    def changes(self) -> list[Change]:
        """Over the recent batches, most changed first."""
        if self.latest is None:
            return []
        changes = self._yardstick.changes(self._pooled(self.first_recent, len(self.batches)))
        return sorted(strongest(changes), key=lambda change: -change.strength)

    def moved(self) -> list[Change]:
        """Those changes that are large enough to tell, and more than chance gives."""
        counted = max(self.column("counted")[self.first_recent :].sum(), 1)
        error = np.sqrt(1 / counted + self.baseline.span / self.baseline.size)
        least = max(_NOTABLE, min(_CLEAR * error, 1))
        return [change for change in self.changes() if change.strength >= least]

    def oddities(self) -> list[Oddity]:
        recent = [x for x in self._oddities if x.batch >= self.first_recent]
        return sorted(recent, key=lambda x: -x.score)

    @property
    def headline(self) -> str:
        if self.since is not None:
            return f"Alarm: a change, probably since {self.since.name}"
        count = len(self.batches) - self.lives[-1].first
        after = " since the reset" if len(self.lives) > 1 else ""
        return f"No alarm in {count:,} {'batch' if count == 1 else 'batches'}{after}"

    @property
    def standing(self) -> str:
        threshold = in_words(1 / self.level)
        words = f"The evidence is {in_words(self.evidence)}, and the alarm goes up at {threshold}."
        raised = next((x for x in self.batches[self.lives[-1].first :] if x.since >= 0), None)
        if raised is None:
            return words
        return f"{words} It did so at {raised.name}, and stays up until a reset."

    @property
    def promise(self) -> str:
        return (
            "While the inputs are like those that calibrated the detector, the chance that this "
            f"monitor ever raises an alarm is at most {100 * self.level:g}%."
        )

    def lines(self) -> Iterator[str]:
        """For the terminal."""
        yield f"{self.headline}."
        yield self.standing
        yield self.promise
        if self.latest is not None:
            batch = self.latest
            low, high = self.band(np.array([batch.counted]))[:, 0]
            yield (
                f"In {batch.name}, {batch.flagged:,} of {batch.inputs:,} inputs "
                f"({batch.flagged / batch.inputs:.0%}) are flagged at {self.flag_level:.0%}, where "
                f"{low:.0%} to {high:.0%} is usual. The size of its shift is {batch.size:.2f}."
            )
        for rank, change in enumerate(self.moved()[:5]):
            if not rank:
                yield f"Most changed, from {self.batches[self.first_recent].name} on:"
            yield f"  {change.name}: {change.description}"

    def to_dict(self) -> dict[str, Any]:
        """docs/files.md describes it. Later releases may add keys, and never remove one."""
        shown = "name", "inputs", "counted", "flagged", "size"
        return {
            "alarm": self.alarm,
            "evidence": self.evidence,
            "threshold": 1 / self.level,
            "level": self.level,
            "since": self.since and self.since.name,
            "batches": len(self.batches),
            "resets": len(self.lives) - 1,
            "latest": self.latest and {name: getattr(self.latest, name) for name in shown},
            "changes": [change.to_dict() for change in self.moved()],
        }

    def _first_recent(self) -> int:
        if self.latest is not None and self.alarm:
            return self.latest.since
        later = np.cumsum(self.column("inputs")[::-1])
        count = max(RECENT_BATCHES, int(np.searchsorted(later, RECENT_INPUTS)) + 1)
        return max(len(self.batches) - count, self.lives[-1].first)

    def _pooled(self, start: int, stop: int) -> Moments:
        own = np.array(self._moments[start - self.first_detailed : stop - self.first_detailed])
        inputs = np.array([batch.inputs for batch in self.batches[start:stop]])
        weights = inputs[:, None, None] * ~np.isnan(own)
        totals = weights.sum(axis=0)
        sums = np.sum(np.nan_to_num(own) * weights, axis=0)
        return Moments(*(sums / np.where(totals > 0, totals, np.nan)))


def in_words(number: float) -> str:
    if number > _LARGEST_SHOWN:
        return f"over {_LARGEST_SHOWN:,}"
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
