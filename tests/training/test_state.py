"""Networks with running statistics, and NNX models."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from numpyro.distributions import Normal

from bnnood import BnnoodError
from bnnood.nn import VariationalDense, draw_weights, posterior_kl
from bnnood.training import elbo, train

KEY = jax.random.key(0)
X = np.float32(3 + np.random.default_rng(0).normal(size=(27, 4)))
DATA = {"input": X, "target": X[:, :1] - X[:, 1:2]}


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        x = nn.BatchNorm(use_running_average=not training, momentum=0.5)(x)
        return nn.Dense(1)(x)


VARIABLES = Normalised().init(KEY, X, False)


def squared_error(key, variables, batch, training):
    guess, mutated = Normalised().apply(variables, batch["input"], training, mutable="batch_stats")
    return (guess - batch["target"])[:, 0] ** 2, mutated


def test_batch_norm_trains_as_in_a_plain_flax_loop():
    def mean_error(params, statistics):
        losses, mutated = squared_error(None, {"params": params} | statistics, DATA, True)
        return losses.mean(), mutated

    params, statistics = VARIABLES["params"], {"batch_stats": VARIABLES["batch_stats"]}
    optimizer = optax.adamw(0.05, weight_decay=0.5)
    state = optimizer.init(params)
    for _ in range(3):
        gradient, statistics = jax.grad(mean_error, has_aux=True)(params, statistics)
        updates, state = optimizer.update(gradient, state, params)
        params = optax.apply_updates(params, updates)

    whole = {"batch_size": 27, "micro_batch_size": 27}
    trained = train(KEY, squared_error, VARIABLES, DATA, optimizer, epochs=3, **whole)
    chex.assert_trees_all_close(trained.params, {"params": params} | statistics, atol=1e-4)


def test_validation_uses_the_running_statistics_and_a_checkpoint_keeps_them(tmp_path):
    moved = DATA | {"input": X + 1}
    options = {"batch_size": 8, "validation": moved, "checkpoint": tmp_path / "run.safetensors"}
    optimizer = optax.sgd(0.05)
    train(KEY, squared_error, VARIABLES, DATA, optimizer, epochs=2, **options)
    resumed = train(KEY, squared_error, VARIABLES, DATA, optimizer, epochs=4, **options)
    options["checkpoint"] = None
    whole = train(KEY, squared_error, VARIABLES, DATA, optimizer, epochs=4, **options)
    chex.assert_trees_all_close(resumed.params, whole.params)
    losses, _ = squared_error(None, whole.params, moved, False)
    assert min(whole.validation_losses) == pytest.approx(float(losses.mean()), rel=1e-4)


def test_a_mutated_collection_must_be_among_the_parameters():
    def loss(key, params, batch):
        return squared_error(key, VARIABLES | {"params": params}, batch, True)

    with pytest.raises(BnnoodError, match="all the variables"):
        train(KEY, loss, VARIABLES["params"], DATA, optax.sgd(0.1), epochs=1)


def test_a_bridged_network_has_the_elbo_and_the_gradient_of_its_linen_form():
    network = nn.Sequential([VariationalDense(3, rho0=-1.0), nn.tanh, VariationalDense(1)])
    bridged = nnx.bridge.ToNNX(network, rngs=nnx.Rngs(0)).lazy_init(X)
    graph, state, rest = nnx.split(bridged, nnx.Param, ...)
    params = nnx.to_pure_dict(state)

    def in_nnx(key, weights, inputs):
        return Normal(nnx.merge(graph, weights, rest, copy=True)(inputs))

    def in_linen(key, weights, inputs):
        return Normal(network.apply({"params": weights}, inputs))

    loss, gradient = jax.jit(jax.value_and_grad(elbo(in_nnx, 27).__call__, 1))(KEY, state, DATA)
    expected = jax.jit(jax.value_and_grad(elbo(in_linen, 27).__call__, 1))(KEY, params, DATA)
    chex.assert_trees_all_close((loss, nnx.to_pure_dict(gradient)), expected, atol=1e-5)
    np.testing.assert_allclose(posterior_kl(state), posterior_kl(params))
    assert jax.tree.structure(draw_weights(KEY, state)) == jax.tree.structure(state)


def test_nnx_dropout_follows_the_key_once_it_is_reseeded():
    graph, state, rest = nnx.split(nnx.Dropout(0.5, rngs=nnx.Rngs(0)), nnx.Param, ...)

    def likelihood(key, weights, inputs):
        copy = nnx.merge(graph, weights, rest, copy=True)
        nnx.reseed(copy, default=key)
        return Normal(copy(inputs[:, :1]))

    loss = jax.jit(elbo(likelihood, 27).__call__)
    assert loss(KEY, state, DATA) != loss(jax.random.key(1), state, DATA)


def test_an_nnx_model_with_batch_norm_trains_by_its_elbo():
    layer = nnx.bridge.ToNNX(VariationalDense(1), rngs=nnx.Rngs(0)).lazy_init(X)
    model = nnx.Sequential(nnx.BatchNorm(4, momentum=0.9, rngs=nnx.Rngs(0)), layer)
    graph, params, statistics, rest = nnx.split(model, nnx.Param, nnx.BatchStat, ...)

    def likelihood(key, weights, inputs, training):
        copy = nnx.merge(graph, weights["params"], weights["statistics"], rest, copy=True)
        copy.train() if training else copy.eval()
        return Normal(copy(inputs), 0.3), {"statistics": nnx.state(copy, nnx.BatchStat)}

    variables = {"params": params, "statistics": statistics}
    whole = {"batch_size": 27, "micro_batch_size": 27}
    trained = train(
        KEY, elbo(likelihood, 27), variables, DATA, optax.adam(0.05), epochs=80, **whole
    )
    nnx.update(model, *trained.params.values())
    model.eval()
    np.testing.assert_allclose(model.layers[0].mean[...], X.mean(axis=0), rtol=1e-3)
    assert jnp.mean((model(X) - DATA["target"]) ** 2) < 0.1 * DATA["target"].var()
