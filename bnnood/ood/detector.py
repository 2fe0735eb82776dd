"""A fitted detector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bnnood.data import copies
from bnnood.data.inputs import Inputs, open_inputs
from bnnood.features.source import Encoded, Request, Source
from bnnood.ood import detector_file
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import State
from bnnood.ood.evidence import Evidence
from bnnood.ood.familiar import Familiar
from bnnood.ood.result import Result
from bnnood.ood.scoring import Scored, score_chunks
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.storage import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Scores inputs by how unusual they are. Get one from `bnnood.fit` or `bnnood.load`."""

    source: Source
    method: str
    state: State
    calibration: Calibration
    familiar: Familiar = Familiar()  # noqa: RUF009

    def __repr__(self) -> str:
        return (
            f"Detector(encoder={self.encoder!r}, method={self.method!r}, "
            f"calibration_size={len(self.calibration_scores)})"
        )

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
    def score(self, data: Any, *, skip_unreadable: bool = False) -> Result:
        """Score an array, a frame, one input, or a path. Folders and `.npy` files are streamed.

        An input's score depends on that input alone, not on the batch it comes in.
        """
        inputs = self._open(data, skip_unreadable)
        chunks = self.source.chunks(inputs)
        scored = score_chunks(self.source, self.method, self.state, chunks, len(inputs))
        strata = assigned_classes(self.familiar, scored)
        p_values, least = self.calibration.p_values(scored.score, strata, scored.unseen >= 0)
        classes = self.classes
        return Result(
            score=scored.score,
            p_value=p_values,
            prediction=np.full(len(inputs), None) if classes is None else classes[scored.predicted],
            id=inputs.ids,
            method=self.method,
            calibration_scores=self.calibration_scores,
            least_p_value=least,
            evidence=Evidence(inputs, self.source, self.state, self.familiar, scored),
        )

    @pinned_settings()
    def recalibrate(self, ordinary: Any, *, skip_unreadable: bool = False) -> Self:
        """A copy whose p-values refer to `ordinary`: inputs that it was not fitted on."""
        inputs = self._open(ordinary, skip_unreadable)
        chunks = self._held_out_chunks(inputs)
        scored = score_chunks(
            self.source, self.method, self.state, chunks, len(inputs), "Calibrating"
        )
        return calibrated(self, scored, per_class=self.calibration.strata is not None)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An interrupted save leaves the old file whole."""
        detector_file.write(
            path, self.source, self.method, self.state, self.calibration, self.familiar
        )

    def _open(self, data: Any, skip_unreadable: bool) -> Inputs:
        return self.source.conversion.batched(open_inputs(data, skip_unreadable=skip_unreadable))

    def _held_out_chunks(self, inputs: Inputs) -> Iterator[Encoded]:
        prints = []
        for converted in self.source.conversion.chunks(inputs):
            prints.append(copies.fingerprints(converted))
            yield self.source.encode(converted)
        self.familiar.require_held_out(np.concatenate(prints))


@pinned_settings()
def load(path: PathLike, *, model: Any = None, encoder: PathLike | None = None) -> Detector:
    """Open a saved detector.

    Args:
        path: What `Detector.save` wrote.
        model: Your own model again, if the detector was fitted with `model=`.
        encoder: A folder that holds the pretrained encoder, if it is no longer where it was.
    """
    return Detector(*detector_file.read(path, Request(encoder, model)))


def calibrated(detector: Any, held_out: Scored, per_class: bool) -> Any:
    """A copy of a `Detector` whose p-values refer to these scores."""
    strata = assigned_classes(detector.familiar, held_out) if per_class else None
    unseen = np.asarray(np.sum(held_out.unseen >= 0))
    return replace(detector, calibration=Calibration(held_out.score, strata, unseen))


def assigned_classes(familiar: Familiar, scored: Scored) -> np.ndarray:
    """The class of the nearest ordinary input, since a classifier rarely predicts a rare class."""
    nearest = scored.explanation.nearest
    if nearest is None or familiar.classes is None:
        return scored.predicted
    return familiar.classes[np.minimum(nearest[:, 0], len(familiar.classes) - 1)]
