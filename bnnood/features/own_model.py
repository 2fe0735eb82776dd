"""Features from the user's own trained model, which is used as it is and never saved."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bnnood.data import survey
from bnnood.data.inputs import Inputs
from bnnood.features.source import Lesson, Request, Source
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import Saved, Tree

_PROBE_DRAWS = 4
_PROBE_TOLERANCE = 5e-3
"""Loose enough for another processor's rounding, relative to the output's length."""
_MEDIAN_OF = 256


class Probe(NamedTuple):
    """An input and the model's answer to it, by which that model is recognised later."""

    input: np.ndarray
    output: np.ndarray
    """All that the model says, with a row for each of a few fixed draws."""


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnModelSource(Source):
    kind = "own model"
    adapted: Model
    probe: Probe | None = None

    @classmethod
    def choose(cls, inputs: Inputs, request: Request) -> Self | None:
        if request.model is None:
            return None
        return cls(conversion=survey.for_own_model(inputs), adapted=_adapt(request.model))

    def fit(self, lesson: Lesson) -> Self:
        inputs = lesson.training["input"]
        # A median stands in for a real input, which does not belong in a saved file.
        example = np.median(inputs[:_MEDIAN_OF], axis=0).astype(inputs.dtype)
        output = _try_on(self.adapted, example)
        probe = Probe(example, _as_rows(output))
        if not _varies(probe.output):
            warn(
                "Every draw of this model is the same: it has no dropout or variational layer, or "
                "ignores its key. It is used as a deterministic encoder; p-values stay valid."
            )
        classes = None
        if output.logits is not None:
            classes = _name_logits(lesson.classes, output.logits.shape[-1])
        return replace(self, probe=probe, classes=classes)

    @property
    def name(self) -> str:
        return "own model"

    @property
    def model(self) -> Model:
        assert self.probe is not None
        return replace(self.adapted, stochastic=_varies(self.probe.output))

    def predicted_labels(self, encoded: np.ndarray) -> np.ndarray | None:
        if self.classes is None:
            return None
        chunks = sample_chunks(self.model, fixed_keys(1), encoded, "Predicting")
        return np.concatenate([chunk.logits[:, 0].argmax(axis=-1) for chunk in chunks])

    def describe(self) -> tuple[dict[str, Any], Tree]:
        assert self.probe is not None
        return {}, {"probe": self.probe._asdict()}

    @classmethod
    def restore(cls, saved: Saved, request: Request, **common: Any) -> Self:
        if request.encoder is not None:
            raise BnnoodError(
                f"{saved.path} uses no pretrained encoder. Load it without naming one."
            )
        if request.model is None:
            raise BnnoodError(
                f"{saved.path} was fitted on your own model, which it does not hold. "
                "In Python, pass the model again: bnnood.load(path, model=...)."
            )
        adapted = _adapt(request.model)
        probe = Probe(**saved.arrays["probe"])
        if not _nearly_equal(_as_rows(_try_on(adapted, probe.input)), probe.output):
            raise BnnoodError(
                f"This model does not give the outputs that {saved.path} was calibrated on. Pass "
                "the model with the same weights, or fit again."
            )
        return cls(adapted=adapted, probe=probe, **common)


def _adapt(user_model: Any) -> Model:
    from bnnood.features.flax_adapter import adapt  # It imports nnx, which is slow.

    return adapt(user_model)


def _try_on(model: Model, example: np.ndarray) -> Output:
    try:
        (output,) = sample_chunks(model, fixed_keys(_PROBE_DRAWS), example[None])
    except BnnoodError:
        raise
    except Exception as error:  # Whatever the user's code raises.
        first_line = str(error).partition("\n")[0] or repr(error)
        raise BnnoodError(
            f"The model failed on an input of shape {example.shape} and type {example.dtype}: "
            f"{first_line}. A module takes a batch; f(key, x) takes one example and must work "
            "under jax.jit. For another framework's model, compute the embeddings and fit on those."
        ) from error
    return output


def _as_rows(output: Output) -> np.ndarray:
    return np.concatenate([leaf[0] for leaf in jax.tree.leaves(output)], axis=-1)


def _varies(draws: np.ndarray) -> bool:
    return bool(np.ptp(draws, axis=0).any())


def _nearly_equal(found: np.ndarray, saved: np.ndarray) -> bool:
    if found.shape != saved.shape:
        return False
    return bool(np.linalg.norm(found - saved) <= _PROBE_TOLERANCE * np.linalg.norm(saved))


def _name_logits(classes: np.ndarray | None, count: int) -> np.ndarray:
    if classes is None:
        return np.arange(count)
    if len(classes) == count:
        return classes
    are_indices = classes.dtype.kind in "iu" and classes[0] >= 0 and classes[-1] < count
    if are_indices:
        return np.arange(count)
    raise BnnoodError(
        f"The model gives {count} logits, but there are {len(classes)} distinct labels. Give "
        "each label as the index of its logit, or leave the labels out."
    )
