"""What a monitor has seen, and its saved form. docs/files.md describes the format."""

from collections import deque
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from bnnood.monitoring.observation import Observation, Observer, Oddity
from bnnood.monitoring.sequential import SequentialTest
from bnnood.ood.scoring.changes import Moments
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike

KIND = "history"
VERSION = 1
_DETAILED_BATCHES = 400
_DETAILED_NUMBERS = 2**17
_ODDITIES = 48
_COINCIDENCE = 0.01


class Batch(NamedTuple):
    name: str
    time: float
    digest: int
    inputs: int
    flagged: int
    counted: float
    size: float
    evidence: float
    since: int
    """Once the alarm is up, the likeliest first batch of the change. Before that, -1."""


class Life(NamedTuple):
    """From a monitor's start, or from a reset, to the next reset."""

    first: int
    level: float


class Arrival(NamedTuple):
    observation: Observation
    name: str | None
    """The user's."""
    file_name: str | None


class History:
    def __init__(self, observer: Observer, level: float) -> None:
        self._observer = observer
        self.batches: list[Batch] = []
        self.lives: list[Life] = []
        width = observer.yardstick.width
        self.moments: deque[Moments] = deque(
            maxlen=min(_DETAILED_BATCHES, _DETAILED_NUMBERS // max(width, 1))
        )
        """Of the latest batches."""
        self.oddities: deque[Oddity] = deque(maxlen=_ODDITIES)
        self._names: set[str] = set()
        self.reset(level)

    @property
    def latest(self) -> Batch | None:
        """Of this life."""
        return self.batches[-1] if len(self.batches) > self.lives[-1].first else None

    def reset(self, level: float) -> None:
        self.lives.append(Life(len(self.batches), level))
        self._test = SequentialTest(self._observer.baseline, level)
        self._last_with: dict[int, int] = {}
        """For each digest in this life, the last batch that had it."""
        self._digest_of: dict[str, int | None] = {}
        """None for a name that several batches have had."""

    def add(self, arrival: Arrival) -> bool:
        """Whether it was counted, which the same batch is only once."""
        if self._is_repeat(arrival):
            return False
        seen, life, latest = arrival.observation, self.lives[-1], self.latest
        verdict = self._test.add(seen.draws)
        since = -1 if latest is None else latest.since
        if since < 0 and verdict.evidence >= 1 / life.level:
            since = life.first + verdict.start
        self.moments.append(seen.moments)
        self.oddities += [x._replace(batch=len(self.batches)) for x in reversed(seen.oddities)]
        batch = Batch(
            self._name_of(arrival),
            seen.time,
            seen.digest,
            seen.inputs,
            seen.flagged,
            verdict.counted,
            seen.size,
            verdict.evidence,
            since,
        )
        self._append(batch)
        return True

    def begins_with(self, other: "History", batches: int, lives: int) -> bool:
        """Whether it has the first so many batches and lives of `other`."""
        own, others = ([x.digest for x in side.batches[:batches]] for side in (self, other))
        return own == others and self.lives[:lives] == other.lives[:lives]

    def _is_repeat(self, arrival: Arrival) -> bool:
        """Equal batches can be chance. To drop those would leave too many of the rare inputs."""
        seen = arrival.observation
        if seen.digest not in self._last_with:
            return False
        if arrival.name is not None:
            if self._digest_of.get(arrival.name) == seen.digest:
                return True
            if not np.ptp(seen.draws.keys):  # A feed that is stuck on one input.
                return False
        age = len(self.batches) - self._last_with[seen.digest]
        return age * self._observer.baseline.most_tie_chance**seen.inputs < _COINCIDENCE

    def _name_of(self, arrival: Arrival) -> str:
        if arrival.name is not None:
            return arrival.name
        number = len(self.batches) + 1
        if arrival.file_name is None:
            return f"batch {number}"
        return arrival.file_name + (f" ({number})" if arrival.file_name in self._names else "")

    def _append(self, batch: Batch) -> None:
        if len(self.batches) >= self.lives[-1].first:
            self._last_with[batch.digest] = len(self.batches)
            self._digest_of[batch.name] = None if batch.name in self._digest_of else batch.digest
        self._names.add(batch.name)
        self.batches.append(batch)

    def save(self, path: PathLike, thumbnails: bool) -> None:
        files = [x.thumbnail if thumbnails else b"" for x in self.oddities]
        header = {
            "detector": self._observer.identity,
            "lives": self.lives,
            "names": [batch.name for batch in self.batches],
            "oddities": [(x.id, x.score, x.p_value, x.reason, x.batch) for x in self.oddities],
        }
        columns = {x: np.array([getattr(y, x) for y in self.batches]) for x in Batch._fields[1:]}
        arrays = {
            "batches": columns,
            "moments": {
                "value": np.array([x.value for x in self.moments], np.float64),
                "standardised": np.array([x[1:] for x in self.moments], np.float32),
            },
            "thumbnails": np.frombuffer(b"".join(files), np.uint8),
            "thumbnail_ends": np.cumsum([0, *map(len, files)]),
            "test": self._test.to_tree(),
        }
        storage.save(path, KIND, VERSION, header, arrays)

    @classmethod
    def load(cls, path: PathLike, observer: Observer) -> Self:
        _, _, header, arrays = storage.load(path, KIND, VERSION)
        if header["detector"] != observer.identity:
            raise BnnoodError(
                f"{path} is the history of another detector, or of this one before it was "
                "recalibrated. Give that detector, or start a history in another file."
            )
        lives = [Life(*life) for life in header["lives"]]
        history = cls(observer, lives[-1].level)
        history.lives = lives
        history._test = SequentialTest.from_tree(observer.baseline, lives[-1].level, arrays["test"])
        columns = (arrays["batches"][name].tolist() for name in Batch._fields[1:])
        for fields in zip(header["names"], *columns, strict=True):
            history._append(Batch(*fields))
        moments = arrays["moments"]
        for value, standardised in zip(moments["value"], moments["standardised"], strict=True):
            history.moments.append(Moments(value, *standardised))
        for (*facts, batch), ends in zip(
            header["oddities"], pairwise(arrays["thumbnail_ends"]), strict=True
        ):
            thumbnail = arrays["thumbnails"][slice(*ends)].tobytes()
            history.oddities.append(Oddity(*facts)._replace(thumbnail=thumbnail, batch=batch))
        return history
