"""From a recording of any length to probabilities and events, a bounded stretch at a time."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.prepared import PreparedRecording, Windows
from bnnood.eeg.training.clips import read_clips
from bnnood.noisy.bundl import bundl_uncertainty
from bnnood.noisy.classifier import sample_outputs
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.randomness import pinned_settings
from bnnood.runtime.tiles import map_tiles

_STRETCH_SECONDS = 600
_CLIPS_AT_ONCE = 256


@pinned_settings()
def predict(
    model: SeizureModel, windows: Windows, description: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each second's probability and uncertainty."""
    starts, hop = _clip_starts(model, len(windows))
    together = max(1, _STRETCH_SECONDS // hop)
    parts = []
    with progress_bar(description, len(starts) * hop, "s") as bar:
        for first in range(0, len(starts), together):
            clips = read_clips(windows, starts[first : first + together], model.clip_seconds)
            samples = _samples(model, clips)
            uncertainty = map_tiles(lambda tile: bundl_uncertainty(tile.T), samples, 1024)
            parts.append((samples.mean(axis=1), uncertainty))
            bar.update(len(samples))
    probability, uncertainty = np.concatenate(parts, axis=1)[:, : len(windows)]
    return probability, uncertainty


@pinned_settings()
def predict_each(model: SeizureModel, pieces: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The probabilities of many short pieces of one shape, without a call for each."""
    starts = [_clip_starts(model, len(piece))[0] for piece in pieces]
    clips = np.concatenate(
        [read_clips(p, own, model.clip_seconds) for p, own in zip(pieces, starts, strict=True)]
    )
    batches = np.split(clips, range(_CLIPS_AT_ONCE, len(clips), _CLIPS_AT_ONCE))
    probability = np.concatenate([_samples(model, batch).mean(axis=1) for batch in batches])
    by_piece = np.split(probability.reshape(len(clips), -1), np.cumsum([*map(len, starts)])[:-1])
    return [own.ravel()[: len(piece)] for own, piece in zip(by_piece, pieces, strict=True)]


def read_probabilities(
    model: SeizureModel, prepared: PreparedRecording, description: str | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each second's probability, uncertainty and fault. With a fault, those are 0 and 1."""
    if prepared.windows is None:
        probability = uncertainty = np.zeros(prepared.seconds, np.float32)
    else:
        probability, uncertainty = predict(model, prepared.windows, description)
    faults = prepared.faults()
    return np.where(faults, 0, probability), np.where(faults, 1, uncertainty), faults


def _context(model: SeizureModel) -> int:
    """Clips overlap, and a second is read from the clip that gives it context on both sides."""
    return min(model.clip_seconds // 6, 30)


def _clip_starts(model: SeizureModel, seconds: int) -> tuple[list[int], int]:
    hop = model.clip_seconds - 2 * _context(model)
    return [start - _context(model) for start in range(0, seconds, hop)], hop


def _samples(model: SeizureModel, clips: np.ndarray) -> np.ndarray:
    """`(seconds, draws)` of the clips' inner seconds, laid end to end."""
    logits = sample_outputs(model.classifier, model.params, clips).logits
    inner = logits[..., _context(model) : model.clip_seconds - _context(model)]
    return expit(inner.swapaxes(1, 2)).reshape(-1, logits.shape[1])
