"""A fitted detector."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from bnnood.data import copies
from bnnood.data.defect_folders import check_no_defect_folders
from bnnood.data.dependence import Dependence, find_dependence
from bnnood.data.inputs import Inputs
from bnnood.data.labels import label_array
from bnnood.data.opening import is_stream_of_inputs, open_inputs, open_pieces
from bnnood.data.tables.reading import TableOptions
from bnnood.features.source import Encoded, Source, SourceOptions
from bnnood.ood import adding
from bnnood.ood.calibration import UNSEEN, Calibration, Kept, Ranks, Ties, rare_strata
from bnnood.ood.contract import State
from bnnood.ood.methods import default
from bnnood.ood.methods.examples import KNOWN
from bnnood.ood.reference_index import ReferenceIndex
from bnnood.ood.saving import detector_file
from bnnood.ood.scoring.evidence import Evidence, as_side, assigned_classes
from bnnood.ood.scoring.repeats import without_fitted
from bnnood.ood.scoring.result import Result
from bnnood.ood.scoring.scorer import Scored, Scorer, score_stream
from bnnood.ood.scoring.shift import Side
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError, warn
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
            inputs, kept = open_for(self, data, skip_unreadable, encoding), None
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

    @pinned_settings()
    def add(
        self,
        ordinary: Any = None,
        outliers: Any = None,
        *,
        skip_unreadable: bool = False,
        encoding: str | None = None,
    ) -> Self:
        """A copy that has learned from its mistakes, without the data that it was fitted on.

        Neither kind of example calibrates, so the error rate holds however they were picked.

        Args:
            ordinary: Inputs that should pass, such as false alarms. Their like then passes too.
            outliers: Inputs that should be flagged. Their like then scores higher.
            skip_unreadable: Warn about a broken image file and go on, instead of stopping.
            encoding: Of tables in text files, such as "cp1252". The default is UTF-8.
        """
        if ordinary is None and outliers is None:
            raise BnnoodError("There is nothing to add. Give --ordinary, --outliers or both.")
        if self.method != "default" or not default.neighbour_view(self.state):
            raise BnnoodError("Only the method `default` learns from examples. Fit again with it.")
        passing, failing = (
            None if data is None else open_for(self, data, skip_unreadable, encoding, name)
            for data, name in ((ordinary, "the ordinary inputs"), (outliers, "the outliers"))
        )
        detector = self
        if passing is not None:
            check_no_defect_folders(passing, self.classes)
            source = self.source.accepting(passing)
            state = adding.with_ordinary(source, self.state, self.calibration, passing)
            detector = replace(self, source=source, state=state)
        if failing is not None:
            _check_not_fitted(detector, failing)
            detector = with_outliers(detector, [failing])
        return detector

    def save(self, path: PathLike, *, thumbnails: bool = False) -> None:
        """Write one safetensors file. An interrupted save leaves the old file whole.

        It holds no path of this machine. With `thumbnails`, it holds small pictures of the fitted
        images, or the start of each text, so that a report can show the nearest ones where their
        files are out of reach.
        """
        index = self.reference_index.for_file(self.source.conversion, thumbnails)
        strangers = self.reference_index.shortened(self.strangers)
        shared = replace(self, reference_index=index, strangers=strangers)
        storage.save(path, detector_file.KIND, detector_file.VERSION, *described(shared))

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
        encoder: A folder that holds the pretrained encoder, if it is no longer where it was; or
            its name on the hub, to allow the download of another than the default.
    """
    saved = storage.load(path, detector_file.KIND, detector_file.VERSION)
    return Detector(*detector_file.restore(saved, SourceOptions(encoder, model)))


def open_for(
    detector: Detector, data: Any, skip_unreadable: bool, encoding: str | None, name: str = _NAME
) -> Inputs:
    conversion = detector.source.conversion
    tables = TableOptions(encoding=encoding, fitted=conversion.table)
    return conversion.batched(open_inputs(data, name, skip_unreadable, tables))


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

    score = partial(detector._scorer.score, is_to_calibrate=True)
    if is_stream_of_inputs(data):
        scored = score_stream(
            detector._pieces(data, skip_unreadable),
            lambda piece, start: score(chunks(piece), len(piece), None, start),
        ).scored
    else:
        inputs = open_for(detector, data, skip_unreadable, encoding)
        check_no_defect_folders(inputs, detector.classes)
        scored = score(chunks(inputs), len(inputs), description)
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
    peaks, kept = held_out.peak, _kept(held_out)
    calibration = Calibration(
        held_out.score, strata, unseen, sample, spans=spans, peaks=peaks, kept=kept, **about
    )
    return replace(detector, calibration=calibration)


def with_outliers(detector: Any, outliers: list[Inputs]) -> Any:
    state, calibration = adding.with_outliers(
        detector.source, detector.state, detector.calibration, outliers
    )
    return replace(detector, state=state, calibration=calibration)


def _check_not_fitted(detector: Detector, outliers: Inputs) -> None:
    fitted = detector.reference_index.fingerprints
    if fitted is None:
        return
    count = np.isin(detector.source.conversion.fingerprints(outliers), fitted).sum()
    if count:
        warn(
            f"{count:,} of the outliers were fitted as ordinary inputs, and may still vouch for "
            "their kind. To undo that, fit again with --outliers (outliers=)."
        )


def _kept(held_out: Scored) -> Kept | None:
    if held_out.odd_parts is None:
        return None
    assert held_out.sample is not None
    rows, parts = held_out.odd_parts
    views = held_out.explanation.parts.keys() - {KNOWN, UNSEEN}
    scores = np.sum([held_out.explanation.parts[name][rows] for name in sorted(views)], axis=0)
    return Kept(
        rows, parts, scores, held_out.unseen[rows] >= 0, np.isin(rows, held_out.sample.rows)
    )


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
