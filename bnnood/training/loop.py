"""The one training loop: epochs, early stopping, progress and checkpoints."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from bnnood.runtime.checks import require_whole
from bnnood.runtime.devices import replicate, require_same_on_hosts
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import row_count
from bnnood.training import checkpoint as checkpoints
from bnnood.training.checkpoint import Progress
from bnnood.training.objective import Batch, Objective, in_both_modes, with_mutated
from bnnood.training.step import Shards, TrainState, make_step, make_validation, shard, terms_of

_MICRO_BATCHES = 4


class Trained(NamedTuple):
    params: Any
    """Those of the epoch with the best validation loss, or without validation data the last."""
    training_losses: list[float]
    """The mean for each epoch."""
    validation_losses: list[float]
    """For each epoch, without any KL term. Empty without validation data."""


class _Batching(NamedTuple):
    size: int
    micro_size: int

    def cut(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[start : start + self.size] for start in range(0, len(rows), self.size)]

    def shards(self, data: Batch, rows: np.ndarray) -> Shards:
        return shard(data, rows, self.size, self.micro_size, jax.device_count())


def train(
    key: jax.Array,
    loss: Objective | Callable[..., Any],
    params: Any,
    data: Any,
    optimizer: optax.GradientTransformation,
    *,
    epochs: int,
    batch_size: int = 64,
    micro_batch_size: int | None = None,
    validation: Any = None,
    patience: int = 10,
    checkpoint: PathLike | None = None,
) -> Trained:
    """Minimise a loss over shuffled batches, with `pmap` across all devices of all hosts.

        gradient = grad of the batch's mean loss,    params += optimizer.update(gradient)

    Each micro-batch gets its key from its place in the batch, so the result is the same on any
    number of devices. The loop itself runs on the host, so it cannot be traced.

    Args:
        key: Fixes the order of the examples and every draw.
        loss: What `elbo` returns, or your own `loss(key, params, batch)`. That gets a micro-batch
            of n examples, and gives `(n,)` losses or their mean. Only the former lets the padding
            of an epoch's last micro-batch be left out exactly. If it requires an argument
            `training`, that is false on the validation data.
        params: The initial parameters, as any pytree. For state such as BatchNorm's, give all the
            variables, and let the loss return `(losses, mutated collections)`. After each step,
            those collections are set to their mean over the micro-batches.
        data: A pytree of arrays, each `(examples, ...)`.
        optimizer: Any optax optimiser.
        epochs: The most passes over the data.
        batch_size: Examples in a step, on all devices together.
        micro_batch_size: Examples that share a key and a call of `loss`. By default, a quarter of
            the batch. Devices beyond the number of micro-batches are idle.
        validation: Held-out data like `data`. With it, the best epoch is kept.
        patience: Stop after this many epochs without a better validation loss.
        checkpoint: A file that saves each epoch. The same call resumes from it after a kill.

    Returns:
        `.params`, `.training_losses` and `.validation_losses`.

    >>> def squared_error(key, slope, batch):
    ...     return (slope * batch["x"] - batch["y"]) ** 2
    >>> x = np.linspace(-1, 1, 64)
    >>> data = {"x": x, "y": 3 * x}
    >>> trained = train(jax.random.key(0), squared_error, 0.0, data, optax.sgd(1.0), epochs=10)
    >>> round(float(trained.params), 2)
    3.0
    """
    require_whole("epochs", epochs, 1)
    require_whole("batch_size", batch_size, 1)
    require_whole("patience", patience, 1)
    if micro_batch_size is None:
        micro_batch_size = math.ceil(batch_size / _MICRO_BATCHES)
    require_whole("micro_batch_size", micro_batch_size, 1)
    batching = _Batching(batch_size, micro_batch_size)
    data = _on_host(data)
    validation = None if validation is None else _on_host(validation)
    objective = loss if isinstance(loss, Objective) else Objective(None, *in_both_modes(loss))
    order_key, step_key, validation_key = jax.random.split(key, 3)

    progress = _start(objective, params, data, optimizer)
    if checkpoint is not None:
        name = objective.name or _recognise(key, objective, params, data, optimizer, batching)
        identity = checkpoints.identify(name, key, params, [data, validation])
        progress = checkpoints.resume(checkpoint, identity, progress)
    done = len(progress.training_losses)
    require_same_on_hosts(jax.random.key_data(key), data, validation, done)

    steps = math.ceil(row_count(data) / batch_size)
    with progress_bar("Training", steps * epochs, "step", steps * done) as bar:
        for epoch in range(done, epochs):
            if _epochs_since_best(progress) >= patience:
                break
            progress = _revise(objective, progress, data)
            current = data | progress.revised if progress.revised else data
            order = _shuffled(jax.random.fold_in(order_key, epoch), row_count(data))
            batches = (batching.shards(current, rows) for rows in batching.cut(order))
            state, training_loss = _run_epoch(
                step_key, objective, optimizer, progress.state, batches, epoch * steps, bar
            )
            held_out = None
            if validation is not None:
                held_out = _mean_loss(validation_key, objective, state.params, validation, batching)
                bar.set_postfix_str(f"epoch {epoch + 1}, validation {held_out:.3f}", refresh=False)
            progress = _after_epoch(progress, state, training_loss, held_out)
            if checkpoint is not None:
                checkpoints.save(checkpoint, identity, progress)

    if validation is not None:
        first = _mean_loss(validation_key, objective, params, validation, batching)
        best = min(progress.validation_losses)
        if best > 10 * (abs(first) + 1):
            raise _diverged(f"the validation loss rose from {first:.3g} to {best:.3g}")
    best_params = jax.device_get(progress.best_params)
    return Trained(best_params, progress.training_losses, progress.validation_losses)


def _on_host(data: Any) -> Any:
    """Batches are cut with NumPy, so only one at a time need fit on a device."""
    arrays = jax.tree.map(np.asarray, data)
    columns = jax.tree.leaves(arrays)
    chex.assert_axis_dimension_gt(columns[0], 0, 0)
    chex.assert_equal_shape_prefix(columns, 1, custom_message="Give a row for each example.")
    return arrays


def _start(
    objective: Objective, params: Any, data: Batch, optimizer: optax.GradientTransformation
) -> Progress:
    revision = objective.revision
    revised = {revision.column: data[revision.column]} if revision else {}
    state = TrainState(params, jax.jit(optimizer.init)(params))
    return Progress(state, params, [], [], revised)


def _revise(objective: Objective, progress: Progress, data: Batch) -> Progress:
    if objective.revision is None:
        return progress
    column = objective.revision.update(progress.state.params, data | progress.revised)
    return progress._replace(revised={objective.revision.column: column})


def _shuffled(key: jax.Array, count: int) -> np.ndarray:
    seed = np.asarray(jax.random.key_data(key))
    return np.random.RandomState(seed).permutation(count)


def _run_epoch(
    key: jax.Array,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    state: TrainState,
    batches: Iterable[Shards],
    first_step: int,
    bar: Any,
) -> tuple[TrainState, float]:
    step = make_step(optimizer, tuple(jax.devices()))
    terms = terms_of(objective)
    state = replicate(state)
    losses: list[jax.Array] = []
    for number, shards in enumerate(batches, first_step):
        state, loss = step(terms, key, np.uint32(number), state, shards)
        # Checking the step before keeps the device busy while the next batch is cut.
        if losses:
            _require_finite(losses[-1])
        losses.append(loss)
        bar.update()
    return state, _require_finite(np.mean(losses))


def _mean_loss(
    key: jax.Array, objective: Objective, params: Any, data: Batch, batching: _Batching
) -> float:
    validate = make_validation(tuple(jax.devices()))
    terms = terms_of(objective, training=False)
    params = replicate(params)
    batches = batching.cut(np.arange(row_count(data)))
    losses = [
        float(validate(terms, key, np.uint32(number), params, batching.shards(data, rows)))
        for number, rows in enumerate(batches)
    ]
    return float(np.average(losses, weights=[len(rows) for rows in batches]))


def _after_epoch(
    progress: Progress, state: TrainState, training_loss: float, held_out: float | None
) -> Progress:
    validation_losses = progress.validation_losses
    improved = True
    if held_out is not None:
        improved = _require_finite(held_out) < min(validation_losses, default=math.inf)
        validation_losses = [*validation_losses, held_out]
    return progress._replace(
        state=state,
        best_params=state.params if improved else progress.best_params,
        training_losses=[*progress.training_losses, training_loss],
        validation_losses=validation_losses,
    )


def _epochs_since_best(progress: Progress) -> int:
    losses = progress.validation_losses
    return len(losses) - 1 - int(np.argmin(losses)) if losses else 0


def _recognise(
    key: jax.Array,
    objective: Objective,
    params: Any,
    data: Batch,
    optimizer: optax.GradientTransformation,
    batching: _Batching,
) -> str:
    """A user's loss and optimiser have no names, so a checkpoint knows them by what they do."""
    first_rows = jax.tree.map(lambda column: column[: batching.micro_size], data)
    first_loss, _ = with_mutated(objective(key, params, first_rows))
    ones = jax.tree.map(jnp.ones_like, params)
    state = optimizer.init(params)
    for _ in range(3):  # A rate that warms up starts at zero.
        updates, state = optimizer.update(ones, state, params)
    return f"loss {first_loss:.4g}, update {optax.tree.norm(updates):.4g}, {tuple(batching)}"


def _require_finite(loss: Any) -> float:
    if not math.isfinite(loss):
        raise _diverged(f"the loss became {float(loss)}")
    return float(loss)


def _diverged(problem: str) -> BnnoodError:
    return BnnoodError(
        f"Training diverged: {problem}. Look for extreme values in the data, or lower the "
        "learning rate."
    )
