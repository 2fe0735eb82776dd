"""A fitted detector."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bnnood.data import copies
from bnnood.data.dependence import Dependence, find_dependence
from bnnood.data.inputs import Inputs
from bnnood.data.labels import label_array
from bnnood.data.opening import is_stream_of_inputs, open_inputs, open_pieces
from bnnood.data.tables.reading import TableOptions
from bnnood.features.source import Encoded, Source, SourceOptions
from bnnood.ood.calibration import Calibration, Ranks, Ties, rare_strata
from bnnood.ood.contract import State
from bnnood.ood.reference_index import ReferenceIndex
from bnnood.ood.saving import detector_file
from bnnood.ood.scoring.evidence import Evidence, as_side, assigned_classes
from bnnood.ood.scoring.repeats import without_fitted
from bnnood.ood.scoring.result import Result
from bnnood.ood.scoring.scorer import Scored, Scorer, score_stream
from bnnood.ood.scoring.shift import Side
from bnnood.runtime import storage
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.storage import PathLike

_NAME = "the data"
_NOTABLE_SPAN = 1.15


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Scores inputs by how unusual they are. Get one from `bnnood.fit` or `bnnood.load`.

    It never changes, so threads may share it. It can be pickled for worker processes.
    """

    source: Source
    method: str
    state: State
    calibration: Calibration
    reference_index: ReferenceIndex = ReferenceIndex()  # noqa: RUF009
    strangers: list[Any] = field(default_factory=list)
    """The ids of the fitted inputs that look out of place, oddest first. None is a reference."""

    def __repr__(self) -> str:
        return (
            f"Detector(encoder={self.encoder!r}, method={self.method!r}, "
            f"calibration_size={len(self.calibration_scores)})"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without what is on the devices."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def encoder(self) -> str:
        return self.source.name

    @property
    def classes(self) -> np.ndarray | None:
        return self.source.classes

    @property
    def calibration_scores(self) -> np.ndarray:
        return self.calibration.scores.copy()

    @pinned_settings()
    def score(
        self, data: Any, *, skip_unreadable: bool = False, encoding: str | None = None
    ) -> Result:
        """Score one input, or many in any form that `fit` takes.

        Folders, `.npy` files and iterables are streamed. An input's score depends on that input
        alone. Sent by itself, it takes a faster path that may round differently.
        """
        if is_stream_of_inputs(data):
            pieces = self._pieces(data, skip_unreadable)
            ids, scored, kept = score_stream(pieces, self._score_new, lambda x: self._rank(x)[0])
            inputs = Inputs(_NAME, ids)
        else:
            inputs, kept = self._open(data, skip_unreadable, encoding), None
            scored = self._score_new(inputs, 0, "Scoring")
        ranks = self._rank(scored)
        classes = None if self.classes is None else label_array(self.classes.tolist())
        return Result(
            score=scored.score,
            p_value=ranks.p_value,
            prediction=np.full(len(inputs), None) if classes is None else classes[scored.predicted],
            id=inputs.ids,
            method=self.method,
            calibration_scores=self.calibration_scores,
            least_p_value=ranks.least,
            extrapolated_p_value=ranks.extrapolated,
            evidence=Evidence(
                inputs,
                self.source,
                self.state,
                self.reference_index,
                scored,
                self.calibration,
                kept,
            ),
        )

    @pinned_settings()
    def recalibrate(
        self, ordinary: Any, *, skip_unreadable: bool = False, encoding: str | None = None
    ) -> Self:
        """A copy whose p-values refer to `ordinary`: inputs that it was not fitted on."""
        scored, prints = score_ordinary(self, ordinary, skip_unreadable, "Calibrating", encoding)
        scored = without_fitted(self.state, self.reference_index, scored, prints)
        return calibrated(self, scored, self.calibration.is_per_class)

    def save(self, path: PathLike, *, thumbnails: bool = False) -> None:
        """Write one safetensors file. An interrupted save leaves the old file whole.

        It holds no path of this machine. With `thumbnails`, it holds small pictures of the fitted
        images, so that a report can show the nearest ones where their folder is out of reach.
        """
        index = self.reference_index.for_file(self.source.conversion, thumbnails)
        strangers = self.reference_index.shortened(self.strangers)
        shared = replace(self, reference_index=index, strangers=strangers)
        storage.save(path, detector_file.KIND, detector_file.VERSION, *described(shared))

    def _open(self, data: Any, skip_unreadable: bool, encoding: str | None = None) -> Inputs:
        tables = TableOptions(encoding=encoding, fitted=self.source.conversion.table)
        return self.source.conversion.batched(open_inputs(data, _NAME, skip_unreadable, tables))

    def _pieces(self, stream: Any, skip_unreadable: bool) -> Iterator[Inputs]:
        tables = TableOptions(fitted=self.source.conversion.table)
        pieces = open_pieces(stream, _NAME, skip_unreadable, tables)
        return map(self.source.conversion.batched, pieces)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.source, self.method, self.state)

    @cached_property
    def _ties(self) -> Ties:
        return Ties.among(self.calibration)

    def _score_new(self, inputs: Inputs, start: int, description: str | None = None) -> Scored:
        chunks = self.source.chunks(inputs)
        return self._scorer.score(chunks, len(inputs), description, start, self._ties.settle)

    def _rank(self, scored: Scored) -> Ranks:
        classes = assigned_classes(self.reference_index, scored)
        return self.calibration.ranks(scored.score, classes, scored.unseen >= 0)


@pinned_settings()
def load(path: PathLike, *, model: Any = None, encoder: PathLike | None = None) -> Detector:
    """Open a saved detector.

    Args:
        path: What `Detector.save` wrote.
        model: Your own model again, if the detector was fitted with `model=`. An ONNX file is
            found by itself, unless it has moved.
        encoder: A folder that holds the pretrained encoder, if it is no longer where it was.
    """
    saved = storage.load(path, detector_file.KIND, detector_file.VERSION)
    return Detector(*detector_file.restore(saved, SourceOptions(encoder, model)))


def described(detector: Detector) -> tuple[dict[str, Any], storage.Tree]:
    return detector_file.describe(
        detector.source,
        detector.method,
        detector.state,
        detector.calibration,
        detector.reference_index,
        detector.strangers,
    )


def score_ordinary(
    detector: Detector,
    data: Any,
    skip_unreadable: bool,
    description: str,
    encoding: str | None = None,
) -> tuple[Scored, np.ndarray]:
    """With the scores come fingerprints, which tell if an input was fitted on."""
    prints = []

    def chunks(inputs: Inputs) -> Iterator[Encoded]:
        for converted, encoded in detector.source.converted_and_encoded(inputs):
            prints.append(copies.fingerprints(converted))
            yield encoded

    if is_stream_of_inputs(data):
        scored = score_stream(
            detector._pieces(data, skip_unreadable),
            lambda piece, start: detector._scorer.score(chunks(piece), len(piece), None, start),
        ).scored
    else:
        inputs = detector._open(data, skip_unreadable, encoding)
        scored = detector._scorer.score(chunks(inputs), len(inputs), description)
    return scored, np.concatenate(prints)


def calibrated(
    detector: Any,
    held_out: Scored,
    per_class: bool,
    dependence: Dependence | None = None,
    **about: np.ndarray,
) -> Any:
    """A copy of a `Detector` whose p-values refer to these scores."""
    classes = assigned_classes(detector.reference_index, held_out)
    strata = classes if per_class else None
    if not per_class and detector.reference_index.classes is not None:
        strata = rare_strata(held_out.score, classes)
    unseen = np.asarray(np.sum(held_out.unseen >= 0))
    sample = as_side(detector.reference_index, held_out)
    spans = _spans(held_out, sample, dependence)
    calibration = Calibration(held_out.score, strata, unseen, sample, spans=spans, **about)
    return replace(detector, calibration=calibration)


def _spans(held_out: Scored, sample: Side, dependence: Dependence | None) -> np.ndarray | None:
    assert held_out.sample is not None
    if dependence is None:
        dependence = find_dependence(sample.points, classes=sample.classes)
    else:
        dependence = dependence.of(held_out.sample.rows)
    spans = dependence.spans(np.c_[sample.scores, sample.points])
    # A sample has fewer of each input's relatives than the whole has.
    spans = 1 + (spans - 1) * len(held_out.score) / len(sample.scores)
    return spans if spans.max() > _NOTABLE_SPAN else None
