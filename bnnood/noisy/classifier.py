"""A classifier with dropout, cut at its first dropout so that draws share what precedes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.runtime.binding import bind
from bnnood.runtime.randomness import fixed_keys, pinned_settings
from bnnood.runtime.tiles import join_rows

DRAWS = 20


def _no_trunk(params: Params, key: jax.Array | None, inputs: jax.Array) -> jax.Array:
    return inputs


def no_mixing(key: jax.Array, batch: Any) -> Any:
    return batch


class Classifier(NamedTuple):
    name: str
    head: Callable[[Params, jax.Array, jax.Array], Output]
    """`(params, key, features)` of one example, to a logit for each binary label or each class."""
    trunk: Callable[[Params, jax.Array | None, jax.Array], jax.Array] = _no_trunk
    """`(params, key, inputs)` of a batch, to features. With a key it may augment the inputs."""
    mix: Callable[[jax.Array, Any], Any] = no_mixing
    """`(key, batch)` to a batch whose examples have exchanged parts, labels included."""

    def forward(self, params: Params, key: jax.Array, inputs: jax.Array) -> tuple[Any, Output]:
        """A training pass over a batch: its features, and one draw for each example."""
        augment_key, dropout_key = jax.random.split(key)
        features = self.trunk(params, augment_key, inputs)
        keys = jax.random.split(dropout_key, len(features))
        return features, jax.vmap(self.head, (None, 0, 0))(params, keys, features)


def head_model(classifier: Classifier, params: Params) -> Model:
    return Model(bind(_head_output, params, classifier=classifier))


@pinned_settings()
def sample_outputs(
    classifier: Classifier, params: Params, inputs: np.ndarray, draws: int = DRAWS
) -> Output:
    """Draws of shape `(inputs, draws, ...)`, with the same dropout masks at every call."""
    keys = fixed_keys(draws)
    trunk = Model(bind(_trunk_output, params, classifier=classifier), stochastic=False)
    head = head_model(classifier, params)
    chunks: list[Output] = []
    for features in sample_chunks(trunk, keys[:1], inputs):
        chunks += sample_chunks(head, keys, features.embedding[:, 0])
    return join_rows(chunks)


def _trunk_output(params: Params, _: jax.Array, x: jax.Array, *, classifier: Classifier) -> Output:
    return Output(classifier.trunk(params, None, x[None])[0])


def _head_output(
    params: Params, key: jax.Array, features: jax.Array, *, classifier: Classifier
) -> Output:
    return classifier.head(params, key, features)._replace(embedding=None)
