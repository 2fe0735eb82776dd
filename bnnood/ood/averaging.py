"""A model's outputs averaged over its draws, which is what most methods look at."""

import jax
import numpy as np

from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.ood.contract import Reference, State, keys_of
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import join_rows

DRAWS = 4
_REFERENCE_SIZE = 8000
_REFERENCE_PER_CLASS = 40


def average(draws: Output) -> Output:
    """Posterior means. The logits keep their draws, since each measure averages them its way."""
    features = None if draws.features is None else draws.features.mean(axis=1)
    return Output(draws.embedding.mean(axis=1), draws.logits, features)


def averaged_outputs(model: Model, state: State, inputs: np.ndarray, description: str) -> Output:
    chunks = sample_chunks(model, keys_of(state), inputs, description)
    mean = join_rows(map(average, chunks))
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(mean)):
        raise BnnoodError("The model gives NaN or infinity on ordinary inputs. Check its weights.")
    return mean


def reference_outputs(
    model: Model, state: State, reference: Reference
) -> tuple[Output, np.ndarray]:
    """The averaged outputs for enough of the reference inputs, and their classes."""
    labels = reference.labels
    if labels is None:
        labels = np.zeros(len(reference.inputs), int)
    size = max(_REFERENCE_SIZE, _REFERENCE_PER_CLASS * (labels.max() + 1))
    mean = averaged_outputs(model, state, reference.inputs[:size], "Reference")
    if not np.ptp(mean.embedding, axis=0).any():
        raise BnnoodError("Every ordinary input has the same embedding, so none can be unusual.")
    return mean, labels[:size]
