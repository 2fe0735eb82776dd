"""What a detection method is. Any method gets p-values, flags, saving and the command line."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.features.source import Encoded
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.nn.trained import TrainedNetwork
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import as_keys
from bnnood.training.job import Job, as_it_is

State = Any
"""What a method has fitted: a named tuple of NumPy arrays, or else a plain dictionary of them.

Either may nest, and is saved as it is. Its `keys` are the draws that every input meets.
"""


class Reference(NamedTuple):
    """The ordinary data that a method may learn from. It never sees the calibration inputs."""

    inputs: np.ndarray
    labels: np.ndarray | None
    """Class indices."""
    validation: np.ndarray
    """Inputs that the network was not trained on."""
    learned: Params | None = None
    """What the method's own `train` learned beside the network."""


class Explanation(NamedTuple):
    """Scores, and what they consist of. Each array has a row for each input."""

    parts: dict[str, np.ndarray]
    """They add up to the score."""
    nearest: np.ndarray | None = None
    """The rows of the reference that are most like it."""
    columns: np.ndarray | None = None
    """The encoded columns in which it differs most from those, or -1."""

    def total(self) -> np.ndarray:
        return np.sum(list(self.parts.values()), axis=0)


def _logits_as_given(state: State, draws: Output) -> np.ndarray:
    return draws.logits


def _on_the_host(state: State) -> State:
    return state


class Method(NamedTuple):
    fit: Callable[..., State]
    """`(key, model, reference, **options)`."""
    score: Callable[[State, Output], np.ndarray]
    """From draws of shape `(inputs, draws, ...)` to scores. Higher is more unusual."""
    train: Callable[[Job], TrainedNetwork] | None = None
    """For a method that needs its own kind of classifier. The others take any model."""
    class_logits: Callable[[State, Output], np.ndarray] = _logits_as_given
    """`(inputs, draws, classes)`, where the network's outputs are something else."""
    dirichlet: bool = False
    """Whether the class logits are the logarithms of a Dirichlet's concentrations."""
    state_type: type = dict
    """What `fit` returns, so that a saved state comes back as the same."""
    explain: Callable[[State, Output, Encoded], Explanation] | None = None
    """For a method that can say more than its score. A detector then calls this instead."""
    place: Callable[[State], Any] = _on_the_host
    """A detector calls it once, and gives `score` or `explain` the result in place of the state."""
    score_on_devices: Callable[[State, Output], Any] | None = None
    """For a method with many draws: `score`, on `(local devices, inputs, draws, ...)` as they lie.

    It may use only the embeddings.
    """
    tailor: Callable[[Job], Job] = as_it_is
    """For a method that takes any model, but wants some changes to one that is trained for it."""
    image_network: str = "cnn"
    """What is trained on small images, unless the user names an encoder."""
    image_steps: int | None = None
    """About how long, unless the user gives the epochs. None leaves it to the recipe."""


class DrawKeys(NamedTuple):
    """The state of a method that learns nothing."""

    keys: np.ndarray


def fix_keys(key: jax.Array, model: Model, draws: int) -> np.ndarray:
    """Keys to keep in a state. A model with no randomness needs just one."""
    count = draws if model.stochastic else 1
    return np.asarray(jax.random.key_data(jax.random.split(key, count)))


def keys_of(state: State) -> jax.Array:
    return as_keys(state["keys"] if isinstance(state, Mapping) else state.keys)


def logit_count(model: Model, state: State, reference: Reference) -> int:
    logits = next(sample_chunks(model, keys_of(state), reference.inputs[:2])).logits
    if logits is None:
        raise BnnoodError("This method needs class probabilities. Give labels, or use `default`.")
    return logits.shape[-1]
