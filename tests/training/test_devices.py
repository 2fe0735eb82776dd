"""The number of fake devices is fixed at start-up, so the comparison runs in its own process."""

import os
import subprocess
import sys

import chex
import flax.linen as linen
import jax
import numpy as np
import optax
import pytest
from numpyro.distributions import Normal

from bnnood.nn import VariationalConv, VariationalDense
from bnnood.nn.layers import initialise
from bnnood.nn.networks import CNN
from bnnood.nn.sampler import sample, sample_chunks
from bnnood.nn.trained import TrainedNetwork, fit_scaling
from bnnood.runtime import backend
from bnnood.training import elbo, tasks
from bnnood.training.augment import Augmentation
from bnnood.training.step import TrainState, make_step, shard, terms_of


@pytest.mark.slow
def test_four_devices_and_the_accelerator_layout_equal_one_device():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


def compare_devices():
    key, rng = jax.random.key(0), np.random.default_rng(0)
    data = {"input": rng.integers(0, 256, (27, 8, 8, 3), np.uint8), "target": np.arange(27) % 3}
    network = CNN(3, variational=True, dropout=0.3, rho0=-3.0, channels=(4,), width=8)
    params = initialise(key, network, np.float32(data["input"]))
    scaling, optimizer = fit_scaling(data["input"], 3), optax.sgd(1.0)
    predict = tasks.predictor(network, scaling, Augmentation(shift=0.25, jitter=0.3))
    objective = elbo(tasks.classification(predict), 1000)
    terms = jax.device_get(terms_of(objective))

    def step_on(count):
        step = make_step(optimizer, tuple(jax.devices()[:count]))
        shards = shard(data, np.arange(27), 27, 4, count)
        return jax.device_get(
            step(terms, key, 5, TrainState(params, optimizer.init(params)), shards)
        )

    assert jax.device_count() == 4
    one = step_on(1)
    assert np.abs(one[0].params["conv0"]["kernel_mu"] - params["conv0"]["kernel_mu"]).max() > 1e-3
    chex.assert_trees_all_close(step_on(4), one, atol=2e-6)

    compare_batch_norm()

    model, keys = TrainedNetwork(network, params, scaling).model(), jax.random.split(key, 2)
    inputs = rng.integers(0, 256, (700, 8, 8, 3), np.uint8)
    spread = np.concatenate([chunk.logits for chunk in sample_chunks(model, keys, inputs)])
    np.testing.assert_allclose(spread, jax.jit(sample)(model, keys, inputs).logits, atol=1e-5)

    backend.on_cpu = lambda: False
    chex.assert_trees_all_close(step_on(2), one, atol=1e-5)


def compare_batch_norm():
    key = jax.random.key(0)
    x = np.float32(2 + np.random.default_rng(0).normal(size=(27, 12, 3)))
    data = {"input": x, "target": x.mean(axis=2, keepdims=True)}
    normalise = linen.BatchNorm(use_running_average=False, momentum=0.5)
    network = linen.Sequential([VariationalConv(4, (3,)), normalise, VariationalDense(1)])

    def likelihood(key, weights, inputs):
        mean, mutated = network.apply(weights, inputs, mutable="batch_stats")
        return Normal(mean), mutated

    terms = jax.device_get(terms_of(elbo(likelihood, 27)))
    variables, optimizer = network.init(key, x), optax.sgd(0.01)

    def steps_on(count):
        step = make_step(optimizer, tuple(jax.devices()[:count]))
        state = TrainState(variables, optimizer.init(variables))
        for number in range(3):
            state, _ = step(terms, key, number, state, shard(data, np.arange(27), 27, 4, count))
        return jax.device_get(state.params)

    one = steps_on(1)
    assert np.abs(one["batch_stats"]["layers_1"]["mean"]).max() > 0.1
    chex.assert_trees_all_close(steps_on(4), one, atol=1e-5)


if __name__ == "__main__":
    compare_devices()
