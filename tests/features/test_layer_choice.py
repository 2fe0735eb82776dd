"""Which tensors of a Flax model are taken, whatever its head and its transformations."""

import logging

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from synthetic import blobs

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.features.adapters import adapt
from bnnood.features.adapters.layers import choose_layers

KEY = jax.random.key(0)
IMAGES = np.random.default_rng(0).normal(size=(1, 4, 4, 2)).astype(np.float32)


def read(model, class_count=None, **named):
    adapter = adapt(model)
    layers = choose_layers(adapter.trace(IMAGES, named.values()), named, class_count)
    return jax.jit(adapter.model(layers).__call__)(KEY, IMAGES[0])


class Net(nn.Module):
    head: object

    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Dense(6, name="mix")(nn.Conv(3, (3, 3))(x)))
        self.sow("intermediates", "body", x)
        return self.head(x)


def pooled(x):
    return x.mean(axis=(1, 2))


@pytest.mark.parametrize(
    "head",
    [
        lambda x: nn.Dense(4)(pooled(x)),
        lambda x: nn.DenseGeneral(4)(pooled(x)),
        lambda x: pooled(nn.Conv(4, (1, 1))(x)),
        lambda x: nn.Conv(4, (1, 1))(pooled(x)[:, None, None]),
        lambda x: nn.log_softmax(nn.Dense(4)(pooled(x))),
        lambda x: nn.softmax(nn.Dense(4)(pooled(x))),
    ],
    ids=["dense", "general", "1x1 then pool", "pool then 1x1", "log-softmax", "softmax"],
)
def test_the_embedding_is_what_the_head_takes(head):
    variables = {"params": Net(head).init(KEY, IMAGES)["params"]}
    returned, seen = Net(head).apply(variables, IMAGES, mutable="intermediates")
    output = read((Net(head), variables))
    np.testing.assert_allclose(output.embedding, pooled(*seen["intermediates"]["body"])[0], 1e-5)
    assert output.logits.shape == (4,)
    assert output.logits.argmax() == returned.argmax()


@pytest.mark.parametrize("end", [pooled, lambda x: x, lambda x: nn.relu(nn.Dense(6)(pooled(x)))])
def test_an_encoder_has_no_logits(end):
    variables = Net(end).init(KEY, IMAGES)
    returned = Net(end).apply(variables, IMAGES)
    output = read((Net(end), variables))
    assert output.logits is None
    np.testing.assert_allclose(output.embedding, returned.reshape(-1, 6).mean(axis=0), 1e-5)


@pytest.mark.filterwarnings("ignore:Every draw")
def test_an_encoder_that_ends_in_a_dense_layer_gets_a_question(caplog):
    rows, labels = blobs(100, seed=0)
    encoder = nn.Sequential([nn.Dense(16), nn.relu, nn.Dense(12)])
    given = {"model": (encoder, encoder.init(KEY, rows)), "calibration": blobs(30, seed=1)[0]}
    with pytest.raises(BnnoodError, match="encoder with no head"):
        bnnood.fit(rows, labels.astype(str), **given)
    with pytest.warns(BnnoodWarning, match="encoder with no head"):
        bnnood.fit(rows, labels, **given)
    with caplog.at_level(logging.INFO, "bnnood"):
        detector = bnnood.fit(rows, labels.astype(str), layers={"logits": None}, **given)
    assert "the embedding is what it returns; there is no head" in caplog.text
    assert "margin" not in detector.score(rows[:2]).reasons


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=True)(nn.relu(nn.Conv(2, (3, 3))(x)))


class Blocks(nn.Module):
    transform: object

    @nn.compact
    def __call__(self, x):
        for name in "ab":
            x = self.transform(Block)(name=name)(x)
        return self.transform(nn.Dense)(3, name="head")(pooled(x))


@pytest.mark.parametrize("transform", [nn.remat, nn.jit, lambda x: nn.jit(nn.remat(x))])
def test_linen_transformations_hide_nothing(transform):
    plain = Blocks(lambda module: module)
    variables = plain.init(KEY, IMAGES)
    evaluated = Blocks(transform).apply(variables, IMAGES)  # This leaves traces in JAX's caches.
    output, expected = read((Blocks(transform), variables)), read((plain, variables))
    assert jax.tree.map(jnp.shape, output) == jax.tree.map(jnp.shape, expected)
    first_layer = len(output.features) // 4
    np.testing.assert_allclose(output.features[:first_layer], expected.features[:first_layer], 1e-5)
    head = variables["params"]["head"]
    np.testing.assert_allclose(output.logits, output.embedding @ head["kernel"], 1e-5)
    assert not np.allclose(output.logits, evaluated[0]), "Dropout is off."


def nnx_net(transform):
    class Inner(nnx.Module):
        def __init__(self, rngs):
            self.conv, self.dropout = nnx.Conv(2, 3, (3, 3), rngs=rngs), nnx.Dropout(0.3, rngs=rngs)

        @transform
        def __call__(self, x):
            return self.dropout(self.conv(x))

    class Outer(nnx.Module):
        def __init__(self, rngs):
            self.inner, self.head = Inner(rngs), nnx.Linear(3, 2, rngs=rngs)

        @transform
        def __call__(self, x):
            return self.head(pooled(self.inner(x)))

    return Outer(nnx.Rngs(0))


@pytest.mark.parametrize("transform", [nnx.remat, nnx.jit])
def test_nnx_transformations_change_nothing(transform):
    output, expected = read(nnx_net(transform)), read(nnx_net(lambda call: call))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4), output, expected)


def test_the_user_may_name_any_layer():
    model = nnx_net(lambda call: call)
    output = read(model, embedding="inner.conv")
    np.testing.assert_allclose(output.embedding, pooled(model.inner.conv(IMAGES))[0], 1e-4)
    assert output.logits.shape == (2,)
