"""The accelerator's arrangement of the work, checked without one."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import TINY

from bnnood import nn, stats
from bnnood.data.conversion import Conversion
from bnnood.data.opening import open_inputs
from bnnood.features.pretrained import load_dinov2
from bnnood.nn.networks import CNN
from bnnood.nn.trained import Scaling, TrainedNetwork
from bnnood.nn.transformer import Products
from bnnood.noisy.bundl import bundl_uncertainty
from bnnood.ood.methods import arht_paper
from bnnood.ood.views import distance, patches, together
from bnnood.ood.views.view import Context
from bnnood.runtime import backend
from bnnood.stats import tridiagonal
from bnnood.stats.moments import Moments
from bnnood.stats.precision import in_float64
from bnnood.training import elbo, tasks
from bnnood.training.step import TrainState, make_step, shard, terms_of

IMAGES = np.zeros((6, 20, 20, 3), np.float32)
KEY = jax.random.key(0)
REFLECT = jax.jit(tridiagonal._by_reflections)


@pytest.fixture
def accelerator(monkeypatch):
    for module in (backend, patches):
        monkeypatch.setattr(module, "on_cpu", lambda: False)


def for_cuda(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()
    assert "lapack" not in text
    assert "callback" not in text
    return text


def test_sampling_and_a_training_step_lower_for_cuda(accelerator):
    network = CNN(3, variational=True, channels=(4, 16), width=5)
    shapes = jax.eval_shape(network.init, KEY, IMAGES)["params"]
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    scaling = Scaling(np.zeros(3, np.float32), np.float32(1))
    model = TrainedNetwork(network, params, scaling).model()
    sampling = for_cuda(lambda x: tuple(nn.sample(model, jax.random.split(KEY), x)), IMAGES)
    assert "stablehlo.convolution" in sampling

    terms = terms_of(elbo(tasks.classification(tasks.predictor(network, scaling, None)), 100))
    optimizer = optax.sgd(0.1)
    step = make_step(optimizer, tuple(jax.devices()))
    batch = {"input": IMAGES, "target": np.arange(6) % 3}
    shards = shard(batch, np.arange(6), 6, 2, jax.device_count())

    def new_params(params):
        return step(terms, KEY, 0, TrainState(params, optimizer.init(params)), shards)[0].params

    assert "stablehlo.convolution" in for_cuda(new_params, params)


def test_the_encoder_and_the_views_lower_for_cuda(accelerator):
    weights = load_dinov2(str(TINY), None)
    module = weights.module._replace(products=Products(True, "bfloat16"))
    params = jax.device_put(module.prepared(weights.params))
    assert "bf16" in for_cuda(lambda x: module.encode(params, x, (1,)), jnp.zeros((224, 224, 3)))

    rows = np.random.default_rng(0).random((37, 7), np.float32)
    bank = distance.fit(rows, Context(np.zeros(37, int)), None, is_directions=False)
    views = together.prepare({"distance": distance.DISTANCE}, {"distance": bank})
    assert "HIGHEST" in for_cuda(lambda x: views({"distance": x})["distance"].score, rows)
    search = patches.Search(rows, rows, np.ones(1, np.float32))
    assert "HIGHEST" in for_cuda(lambda x: patches.score(search, x).score, rows[None])


def test_the_statistics_lower_for_cuda_without_a_call_for_each_input(accelerator):
    rows = np.ones((9, 7), np.float32)
    assert "cusolver" in for_cuda(stats.arht_statistic, rows, rows)
    assert "stablehlo.log" in for_cuda(bundl_uncertainty, rows)
    with jax.enable_x64(True):
        shared = (Moments(np.float64(50), np.zeros(7), np.eye(7)), np.ones(3))
        text = for_cuda(lambda x: arht_paper._statistics(shared, x), np.ones((11, 9, 7), "f"))
    assert "custom_call" not in text
    assert "tensor<11x8x8xf64>" in text


@given(st.sampled_from([2, 3, 12]), st.integers(1, 20), st.integers(-6, 6), st.integers(0, 99))
def test_reflections_keep_the_eigenvalues_and_the_first_axis(width, rank, power, seed):
    factor = np.random.default_rng(seed).normal(size=(rank, width)) * 10.0**power
    factor[:, 2:4] = 0
    matrix = factor.T @ factor
    diagonal, links = in_float64(REFLECT, matrix)
    reduced = np.diag(diagonal) + np.diag(links, 1) + np.diag(links, -1)
    found, expected = (np.linalg.eigvalsh(x / matrix.max()) for x in (reduced, matrix))
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose((reduced @ reduced)[0, 0], (matrix @ matrix)[0, 0])


@pytest.mark.parametrize(("gigabytes", "images"), [(3, 4), (12, 16), (60, 64)])
def test_a_larger_card_gets_more_photographs_at_once(accelerator, monkeypatch, gigabytes, images):
    card = SimpleNamespace(memory_stats=lambda: {"bytes_limit": gigabytes * 10**9})
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert backend.tile_size(224 * 224 * 3) == images
    inputs = open_inputs(np.zeros((70, 8, 8, 3), np.uint8))
    assert len(next(Conversion("image", (224, 224, 3)).chunks(inputs))) >= images


@pytest.mark.parametrize(
    ("capability", "expected"), [("7.5", False), ("8.0", True), ("12.0", True)]
)
def test_bfloat16_is_for_cards_that_have_it(accelerator, monkeypatch, capability, expected):
    card = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert backend.multiplies_bfloat16() == expected
