import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from bnnood import BnnoodError
from bnnood.training import checkpoint, train
from bnnood.training.objective import Objective

KEY = jax.random.key(0)
START = {"w": np.float32(0)}
ADAM = optax.adam(0.1)
DATA = {"y": np.arange(13.0)}


def squared_error(key, params, batch):
    return jnp.square(params["w"] - batch["y"])


def noisy_error(key, params, batch):
    return jnp.square(params["w"] + jax.random.normal(key) - batch["y"])


def run(checkpoint=None, **changes):
    given = {"key": KEY, "loss": noisy_error, "params": START, "data": DATA, "optimizer": ADAM}
    options = {"epochs": 5, "batch_size": 4, "validation": DATA, "checkpoint": checkpoint}
    return train(**(given | options | changes))


def test_it_takes_the_steps_of_a_plain_optax_loop_on_any_pytree():
    x = np.float32(np.random.default_rng(0).normal(size=(12, 2)))
    data = (x, x @ np.float32([2, -1]) + 1)

    def mean_error(key, params, batch):
        return jnp.mean(jnp.square(batch[0] @ params[0] + params[1] - batch[1]))

    expected = start = [jnp.zeros(2), jnp.zeros(())]
    state = ADAM.init(start)
    for _ in range(3):
        updates, state = ADAM.update(jax.grad(mean_error, 1)(KEY, expected, data), state)
        expected = optax.apply_updates(expected, updates)
    trained = train(KEY, mean_error, start, data, ADAM, epochs=3, batch_size=12)
    chex.assert_trees_all_close(trained.params, expected, rtol=1e-5)


def test_a_killed_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    whole = run()
    save = checkpoint.save
    epochs = []

    def save_then_die(path, identity, progress):
        save(path, identity, progress)
        epochs.append(len(progress.training_losses))
        if epochs == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "checkpoint")
    assert run(tmp_path / "checkpoint") == whole
    assert epochs == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "change",
    [
        {"key": jax.random.key(1)},
        {"params": {"w": np.float32(1)}},
        {"params": START | {"unused": np.float32(1)}},
        {"data": {"y": -DATA["y"]}},
        {"optimizer": optax.adam(0.01)},
        {"loss": squared_error},
        {"batch_size": 8},
    ],
)
def test_another_runs_checkpoint_is_refused(change, tmp_path):
    run(tmp_path / "checkpoint")
    with pytest.raises(BnnoodError, match="belongs to a run with other"):
        run(tmp_path / "checkpoint", **change)


def test_a_named_objective_is_refused_other_initial_parameters_but_not_rounded_ones(tmp_path):
    named = Objective("named", noisy_error)
    first = run(tmp_path / "checkpoint", loss=named, params={"w": np.float32(1)})
    assert run(tmp_path / "checkpoint", loss=named, params={"w": np.float32(1 + 1e-6)}) == first
    with pytest.raises(BnnoodError, match="other initial parameters"):
        run(tmp_path / "checkpoint", loss=named, params={"w": np.float32(2)})


def test_early_stopping_keeps_the_best_epoch():
    data = {"y": np.full(4, 9.0)}
    held_out = {"y": np.full(3, 0.5)}
    trained = run(loss=squared_error, data=data, validation=held_out, epochs=50, patience=3)
    assert len(trained.validation_losses) == 5 + 3
    assert trained.params["w"] == pytest.approx(0.5, abs=0.01)


def test_padding_has_no_weight_and_the_step_is_traced_once():
    chex.clear_trace_counter()
    # Once for its shape and once for its value, in training and in validation.
    counted = chex.assert_max_traces(squared_error, n=4)
    trained = run(loss=counted, optimizer=optax.sgd(0.0), batch_size=10, micro_batch_size=4)
    assert trained.validation_losses[-1] == pytest.approx(np.mean(DATA["y"] ** 2))


@pytest.mark.parametrize("rate", [1e4, 1e30])
def test_divergence_is_an_error(rate):
    with pytest.raises(BnnoodError, match=r"diverged.*learning rate"):
        run(optimizer=optax.adam(rate), epochs=2, data={"y": np.ones(4)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": DATA | {"x": np.ones(5)}}, "a row for each example"),
        ({"loss": lambda *given: squared_error(*given)[:, None]}, "one number for each example"),
    ],
)
def test_wrong_shapes_are_named(change, message):
    with pytest.raises(AssertionError, match=message):
        run(**change)
