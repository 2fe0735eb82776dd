"""What the training loop minimises."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bnnood.nn.layers import Params
from bnnood.runtime.binding import Bound, as_pytree, bind

Batch = dict[str, Any]
"""Arrays with a row for each example."""
Losses = Callable[[jax.Array, Params, Batch], Any]
"""`(key, weights, micro_batch)` to one loss an example, or to those and any mutated collections."""
Draw = Callable[[jax.Array, Params], tuple[Params, jax.Array]]
"""`(key, params)` to the weights for one step, and a penalty on the parameters."""
Predict = Callable[[jax.Array, Params, jax.Array, bool], jax.Array]
"""`(key, weights, inputs, training)` to logits."""


def _unchanged(key: jax.Array, params: Params) -> tuple[Params, jax.Array]:
    return params, jnp.zeros(())


class Revision(NamedTuple):
    """A column of the training data that is rewritten before each epoch."""

    column: str
    update: Callable[[Params, Batch], Any]


class Objective(NamedTuple):
    """The mean of `losses` at the weights that `draw` gives, plus `draw`'s penalty.

    Make its functions with `bind`, not as closures, and an equal objective is not compiled again.
    """

    name: str | None
    """Names the objective and all settings of its run, so that no other resumes from its
    checkpoint. One without a name is known by its first loss."""
    losses: Losses
    validation_losses: Losses | None = None
    """By default, `losses`."""
    draw: Draw = _unchanged
    """Runs once a step, with one key for all devices."""
    revision: Revision | None = None

    def __call__(self, key: jax.Array, params: Params, batch: Batch) -> Any:
        draw_key, example_key = jax.random.split(key)
        weights, penalty = self.draw(draw_key, params)
        losses, mutated = with_mutated(self.losses(example_key, weights, batch))
        loss = jnp.mean(losses) + penalty
        return (loss, mutated) if mutated else loss


Task = Callable[[Predict], Objective]


def with_mutated(returned: Any) -> tuple[Any, Params]:
    """What a user's function returned, and the collections that it changed, as linen pairs them."""
    return (returned[0], dict(returned[1])) if isinstance(returned, tuple) else (returned, {})


def in_both_modes(function: Callable[..., Any]) -> tuple[Bound, Bound]:
    """A user's function for training and for validation. They differ if it requires `training`."""
    argument = inspect.signature(function).parameters.get("training")
    if argument is None or argument.default is not argument.empty:
        return as_pytree(function), as_pytree(function)
    return bind(function, training=True), bind(function, training=False)


def with_modes(
    name: str, losses: Callable[..., jax.Array], *arrays: Any, **settings: Any
) -> Objective:
    """From `losses(*arrays, key, weights, micro_batch, training=, **settings)`."""
    in_training = bind(losses, *arrays, training=True, **settings)
    in_validation = bind(losses, *arrays, training=False, **settings)
    return Objective(name, in_training, in_validation)


def supervised(name: str, predict: Predict, loss: Callable[..., Any]) -> Objective:
    """From `loss(logits, targets)`."""
    return with_modes(name, _supervised_losses, as_pytree(predict), as_pytree(loss))


def _supervised_losses(
    predict: Predict,
    loss: Callable[..., Any],
    key: jax.Array,
    weights: Params,
    batch: Batch,
    *,
    training: bool,
) -> jax.Array:
    return loss(predict(key, weights, batch["input"], training), batch["target"])
