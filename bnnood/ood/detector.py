"""A fitted detector, and the one path from scores to p-values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bnnood.data.inputs import open_inputs
from bnnood.features.source import Request, Source
from bnnood.nn.sampler import sample_chunks
from bnnood.ood import detector_file
from bnnood.ood.contract import State, keys_of
from bnnood.ood.methods import METHODS
from bnnood.ood.result import Result
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.conformal import conformal_p_values
from bnnood.stats.uncertainty import log_predictive

_OVERFLOW_SCORE = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Scores inputs by how unusual they are. Get one from `bnnood.fit` or `bnnood.load`."""

    source: Source
    method: str
    state: State
    calibration: np.ndarray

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
        return self.calibration.copy()

    @pinned_settings()
    def score(self, data: Any, *, skip_unreadable: bool = False) -> Result:
        """Score an array, one input, or a path. Folders and `.npy` files are streamed.

        An input's score depends on that input alone, not on the batch it comes in.
        """
        inputs = self.source.conversion.batched(open_inputs(data, skip_unreadable=skip_unreadable))
        scores, predicted = score_chunks(self, self.source.chunks(inputs), len(inputs))
        calibration = self.calibration_scores
        p_values = conformal_p_values(scores, calibration)
        prediction = np.full(len(scores), None) if self.classes is None else self.classes[predicted]
        return Result(scores, p_values, prediction, inputs.ids, self.method, calibration, inputs)

    def recalibrate(self, ordinary: Any, *, skip_unreadable: bool = False) -> Self:
        """A copy whose p-values refer to `ordinary`: inputs that it was not fitted on."""
        scores = self.score(ordinary, skip_unreadable=skip_unreadable).score
        return replace(self, calibration=scores)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An interrupted save leaves the old file whole."""
        detector_file.write(path, self.source, self.method, self.state, self.calibration)


@pinned_settings()
def load(path: PathLike, *, model: Any = None, encoder: PathLike | None = None) -> Detector:
    """Open a saved detector.

    Args:
        path: What `Detector.save` wrote.
        model: Your own model again, if the detector was fitted with `model=`.
        encoder: A folder that holds the pretrained encoder, if it is no longer where it was.
    """
    return Detector(*detector_file.read(path, Request(encoder, model)))


def score_chunks(
    detector: Detector, chunks: Iterable[np.ndarray], count: int, description: str = "Scoring"
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and predicted class indices, for inputs that the source has encoded."""
    method = METHODS[detector.method]
    keys = keys_of(detector.state)
    model = detector.source.model
    scores = np.empty(count)
    predicted = np.zeros(count, np.int32)
    start = 0
    with progress_bar(description, count) as bar, np.errstate(over="ignore", invalid="ignore"):
        for chunk in chunks:
            for draws in sample_chunks(model, keys, chunk):
                stop = start + len(draws.embedding)
                scores[start:stop] = method.score(detector.state, draws)
                if detector.classes is not None:
                    logits = method.class_logits(detector.state, draws)
                    predicted[start:stop] = map_tiles(log_predictive, logits).argmax(axis=-1)
                bar.update(stop - start)
                start = stop
    # A finite input that overflows the model is as unusual as an input can be.
    return np.nan_to_num(scores, nan=_OVERFLOW_SCORE, posinf=_OVERFLOW_SCORE), predicted
