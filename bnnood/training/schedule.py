"""The optimiser that every built-in model is trained with, and its settings."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import optax
from flax.traverse_util import path_aware_map

from bnnood.nn.layers import Params
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import row_count
from bnnood.training.loop import Trained, train
from bnnood.training.objective import Batch, Objective

WARM_UP_SHARE = 0.15


class Schedule(NamedTuple):
    epochs: int
    batch_size: int = 64
    micro_batch_size: int = 8
    """Examples that share a random key and a pass through the network. Keep it cache-sized."""
    learning_rate: float = 2e-3
    one_cycle: bool = True
    """Raise the rate linearly to `learning_rate` and lower it to zero. Otherwise it is constant."""
    weight_decay: float = 0.1
    """Decoupled, as in AdamW, and on kernels only: decaying rho would add noise."""
    patience: int = 10
    """Stop after this many epochs without a better validation loss."""


def train_on_schedule(
    key: jax.Array,
    objective: Objective,
    params: Params,
    data: Batch,
    validation: Batch | None,
    schedule: Schedule,
    checkpoint: PathLike | None = None,
) -> Trained:
    steps = schedule.epochs * math.ceil(row_count(data) / schedule.batch_size)
    return train(
        key,
        objective._replace(name=f"{objective.name} {tuple(schedule)}"),
        params,
        data,
        make_optimizer(schedule, steps),
        epochs=schedule.epochs,
        batch_size=schedule.batch_size,
        micro_batch_size=schedule.micro_batch_size,
        validation=validation,
        patience=schedule.patience,
        checkpoint=checkpoint,
    )


@lru_cache(maxsize=16)  # A step is compiled once for each optimiser.
def make_optimizer(schedule: Schedule, steps: int) -> optax.GradientTransformation:
    # On one flat vector, Adam compiles to a few kernels instead of several for each parameter.
    adam = optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99)))
    decay = optax.add_decayed_weights(schedule.weight_decay, _kernels)
    rate: Any = schedule.learning_rate
    if schedule.one_cycle:
        rate = _one_cycle(schedule.learning_rate, steps)
    return optax.chain(adam, decay, optax.scale_by_learning_rate(rate))


def _one_cycle(peak: float, steps: int) -> optax.Schedule:
    rising_steps = math.ceil(WARM_UP_SHARE * steps)
    rise = optax.linear_schedule(peak / rising_steps, peak, rising_steps)
    fall = optax.linear_schedule(peak, 0, max(steps - rising_steps, 1))
    return optax.join_schedules([rise, fall], [rising_steps])


def _kernels(params: Params) -> Any:
    return path_aware_map(lambda path, _: path[-1] in ("kernel", "kernel_mu"), params)
