"""Features that the user computed elsewhere: embeddings, with their logits or early features."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.data import survey
from bnnood.data.inputs import Inputs
from bnnood.features.adapters.layers import checked_output
from bnnood.features.source import Source, SourceOptions, TrainingData
from bnnood.nn.sampler import Model, Output
from bnnood.runtime.binding import bind
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.storage import Saved

logger = logging.getLogger("bnnood")


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputsSource(Source):
    kind = "outputs"

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        if inputs.logits is None and inputs.features is None:
            return None
        if options.encoder is not None or options.trains_a_network:
            warn(
                f"A network is trained on the embeddings, so the logits of {inputs.name} go unused."
            )
            return None
        logger.info("Encoder: none (a model's outputs, with the views of a model).")
        return cls(conversion=survey.for_outputs(inputs))

    def fit(self, data: TrainingData) -> Self:
        _, logit_count, _ = self.conversion.output_widths or ()
        if not logit_count:
            return self
        return replace(self, classes=name_logits(data.classes, max(logit_count, 2)))

    @property
    def model(self) -> Model:
        return splitting(self.conversion.output_widths)

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        options.require_no(saved, "model", "encoder")
        return cls(**common)


def name_logits(classes: np.ndarray | None, count: int, advice: str = "") -> np.ndarray:
    if classes is None:
        return np.arange(count)
    if len(classes) == count:
        return classes
    are_indices = classes.dtype.kind in "iu" and classes[0] >= 0 and classes[-1] < count
    if are_indices:
        return np.arange(count)
    raise BnnoodError(
        f"The model gives {count} logits, but there are {len(classes)} distinct labels. Give "
        "each label as the index of its logit, or leave the labels out with --no-labels "
        f"(labels=False). {advice}".strip()
    )


def splitting(widths: tuple[int, ...] | None) -> Model:
    """The model for rows that hold an embedding, and then any logits and features."""
    return Model(bind(_split, widths=widths), stochastic=False)


def _split(_: jax.Array, row: jax.Array, *, widths: tuple[int, ...]) -> Output:
    parts = jnp.split(row, np.cumsum(widths)[:-1])
    return checked_output(Output(*(part if len(part) else None for part in parts)))
