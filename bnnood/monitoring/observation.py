"""From a scored batch to the little that a monitor needs of it."""

import hashlib
import time
from typing import NamedTuple

import numpy as np

from bnnood.data.images.thumbnails import as_jpeg, picture_of
from bnnood.data.texts import excerpt
from bnnood.monitoring.baseline import Baseline, Draws, keys_of
from bnnood.ood.detector import Detector
from bnnood.ood.sample import sample_of
from bnnood.ood.scoring.changes import Legend, Moments, Yardstick, noise_of
from bnnood.ood.scoring.evidence import as_side
from bnnood.ood.scoring.result import Result
from bnnood.ood.scoring.scorer import is_frozen
from bnnood.ood.scoring.shift import Side, measured
from bnnood.runtime import places, storage

FLAG_LEVEL = 0.05
_ODDITIES = 3
"""The most that one batch adds."""
_THUMBNAIL_SIDE = 128
_LONGEST_TEXT = 300


class Oddity(NamedTuple):
    """One of a batch's most unusual inputs."""

    id: str
    score: float
    p_value: float
    reason: str
    thumbnail: bytes = b""
    """A JPEG file, or the start of a text."""
    batch: int = -1


class Observation(NamedTuple):
    time: float
    digest: int
    """Equal for batches that hold the same inputs."""
    inputs: int
    flagged: int
    size: float
    moments: Moments
    oddities: list[Oddity]
    draws: Draws


class Observer:
    """All that a monitor derives from its detector."""

    def __init__(self, detector: Detector) -> None:
        calibration, index = detector.calibration, detector.reference_index
        self._index = index
        self._has_points = calibration.sample is not None
        sample = calibration.sample or _scores_only(calibration.scores)
        legend = None
        if is_frozen(detector.state):
            legend = Legend.of(detector.source, sample.points.shape[1])
        self._compared: slice | np.ndarray = slice(None if self._has_points else 0)
        if legend is not None and len(legend.compared) < sample.points.shape[1]:
            self._compared = legend.compared
        self._spans = calibration.spans
        if self._spans is not None:
            self._spans = np.r_[self._spans[0], self._spans[1:][self._compared]]
        self._sampled = len(sample.scores)

        labels = index.class_labels()
        labels = detector.classes if labels is None else labels
        points = self._measured(sample)
        self.yardstick = Yardstick(points, sample.classes, legend, labels)
        standardised = self.yardstick.standardised(points)
        self.baseline = Baseline(calibration, sample, standardised, index.fingerprints is None)
        self.flag_level = max(FLAG_LEVEL, 1 / (self.baseline.size + 1))
        strata = {"strata": calibration.strata} if calibration.strata is not None else {}
        self.identity = storage.checksum(detector.method, {"scores": calibration.scores} | strata)

    def observe(self, result: Result) -> Observation:
        count = len(result.score)
        batch = as_side(self._index, result.evidence.scored)
        keys = keys_of(batch if self._has_points else batch._replace(points=batch.points[:, :0]))
        points = self._measured(batch)
        standardised = self.yardstick.standardised(points)
        noise = noise_of((self.baseline.size, count), (self._sampled, len(keys)), self._spans)
        return Observation(
            time=time.time(),
            digest=self._digest(keys if len(keys) == count else result.score),
            inputs=count,
            flagged=int(np.count_nonzero(result.p_value <= self.flag_level)),
            size=self.yardstick.ruler.distance(standardised, noise),
            moments=self.yardstick.moments(points, standardised, batch.classes),
            oddities=_oddities(result),
            draws=self.baseline.draws(batch, keys, standardised, count),
        )

    def _measured(self, side: Side) -> np.ndarray:
        return measured(Side(side.scores, side.classes, side.points[:, self._compared]))

    def _digest(self, values: np.ndarray) -> int:
        """Where inputs repeat by nature, two batches can hold the same ones in another order."""
        ordered = values if self.baseline.repeats_by_nature else np.sort(values)
        digest = hashlib.blake2b(ordered.tobytes(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)


def _scores_only(scores: np.ndarray) -> Side:
    rows, points = sample_of(np.zeros((len(scores), 0)))
    return Side(scores[rows], np.zeros(len(rows), int), points)


def _oddities(result: Result) -> list[Oddity]:
    suspects = np.flatnonzero(result.suspect)
    oddities = []
    for row in suspects[np.argsort(-result.score[suspects])[:_ODDITIES]].tolist():
        place = result.evidence.locate(row)
        picture = picture_of(*place, _THUMBNAIL_SIDE) if place and place[0].are_images else None
        text = (place and excerpt(*place)) or ""
        oddities.append(
            Oddity(
                str(places.shortened(result.id[row]))[:_LONGEST_TEXT],
                float(result.score[row]),
                float(result.p_value[row]),
                result.evidence.reason(row)[:_LONGEST_TEXT],
                as_jpeg(picture) if picture else text.encode(),
            )
        )
    return oddities
