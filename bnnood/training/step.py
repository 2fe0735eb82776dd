"""One optimiser step, spread over all devices.

A batch is cut into micro-batches, each keyed by its place in the whole batch. The result therefore
does not depend on how many devices share the work.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from bnnood.nn.layers import Params
from bnnood.runtime.backend import sum_over_first_axis
from bnnood.runtime.binding import as_pytree
from bnnood.runtime.devices import AXIS, own_share, replicate
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch, Draw, Losses, Objective, with_mutated


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState


class Shards(NamedTuple):
    """A batch with the leading axes `(devices, micro_batches, examples)`."""

    examples: Batch
    weight: Any
    """Each example's share of the mean loss; zero for padding."""
    place: Any
    """Each micro-batch's index in the whole batch."""


class Terms(NamedTuple):
    """An objective's functions as a pytree, so that their arrays are arguments, not constants."""

    draw: Draw
    losses: Losses


Step = Callable[[Terms, jax.Array, ArrayLike, TrainState, Shards], tuple[TrainState, jax.Array]]
"""`(terms, key, step_number, state, shards)` to the next state and the batch's loss."""
Validation = Callable[[Terms, jax.Array, ArrayLike, Params, Shards], jax.Array]
"""`(terms, key, batch_number, params, shards)` to the batch's mean loss, without the penalty."""


def terms_of(objective: Objective, training: bool = True) -> Terms:
    losses = objective.losses if training else objective.validation_losses or objective.losses
    return replicate(Terms(as_pytree(objective.draw), as_pytree(losses)))


def shard(data: Batch, rows: np.ndarray, batch_size: int, micro_size: int, devices: int) -> Shards:
    """This host's share of `rows` of `data`, padded so that every batch has one shape."""
    micro_count = math.ceil(batch_size / (micro_size * devices))
    shape = (devices, micro_count, micro_size)
    is_real = np.arange(math.prod(shape)).reshape(shape) < len(rows)
    weight = is_real.astype(np.float32) / len(rows)
    place = np.arange(devices * micro_count, dtype=np.uint32).reshape(devices, micro_count)
    own_rows = own_share(np.resize(rows, shape))
    examples = jax.tree.map(lambda column: column[own_rows], data)
    return Shards(examples, own_share(weight), own_share(place))


@lru_cache(maxsize=16)
def make_step(optimizer: optax.GradientTransformation, devices: tuple[Any, ...]) -> Step:
    def step(
        terms: Terms, key: jax.Array, number: jax.Array, state: TrainState, shards: Shards
    ) -> tuple[TrainState, jax.Array]:
        draw_key, example_key = jax.random.split(jax.random.fold_in(key, number))
        # The weights are drawn once, and their gradient is pulled back through the draw once.
        drawn, pull_back = jax.vjp(lambda params: terms.draw(draw_key, params), state.params)
        weights, penalty = drawn

        def shares(micro: Shards) -> Any:
            return jax.value_and_grad(_shares, has_aux=True)(weights, terms, example_key, micro)

        (loss, mutated), weight_gradient = jax.lax.psum(sum_over_first_axis(shares, shards), AXIS)
        (gradient,) = pull_back((weight_gradient, jnp.ones_like(penalty)))
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, state.params)
        params: Any = optax.apply_updates(state.params, updates)
        return TrainState(_with_collections(params, mutated), optimizer_state), loss + penalty

    return _over_shards(step, devices)


@lru_cache(maxsize=1)
def make_validation(devices: tuple[Any, ...]) -> Validation:
    def validate(
        terms: Terms, key: jax.Array, number: jax.Array, params: Params, shards: Shards
    ) -> jax.Array:
        draw_key, example_key = jax.random.split(jax.random.fold_in(key, number))
        weights, _ = terms.draw(draw_key, params)

        def loss(micro: Shards) -> jax.Array:
            return _shares(weights, terms, example_key, micro)[0]

        return jax.lax.psum(sum_over_first_axis(loss, shards), AXIS)

    return _over_shards(validate, devices)


def _shares(
    weights: Params, terms: Terms, key: jax.Array, micro: Shards
) -> tuple[jax.Array, Params]:
    """A micro-batch's part of the batch's mean loss, and of the mean of what the loss mutates."""
    returned = terms.losses(jax.random.fold_in(key, micro.place), weights, micro.examples)
    losses, mutated = with_mutated(returned)
    if jnp.ndim(losses):  # A scalar is the micro-batch's mean.
        message = "The loss must give one number for each example, or their mean."
        chex.assert_equal_shape([losses, micro.weight], custom_message=message)
    share = jnp.sum(micro.weight)
    return jnp.sum(micro.weight * losses), jax.tree.map(lambda leaf: share * leaf, mutated)


def _with_collections(params: Any, mutated: Params) -> Any:
    if not mutated:
        return params
    if not isinstance(params, dict) or mutated.keys() - params.keys():
        raise BnnoodError(
            f"The loss mutates {sorted(mutated)}, which the parameters lack. Give `train` a "
            'dictionary of all the variables, as in {"params": ..., "batch_stats": ...}.'
        )
    return params | mutated


def _over_shards(function: Callable[..., Any], devices: tuple[Any, ...]) -> Any:
    """Only the last of its five arguments differs between devices."""
    in_axes = (None, None, None, None, 0)
    return jax.pmap(function, AXIS, in_axes=in_axes, out_axes=None, devices=devices)
