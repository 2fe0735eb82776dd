import chex
import jax
import numpy as np
import pytest
from jax.tree_util import Partial

from bnnood.nn import sampler
from bnnood.nn.layers import initialise
from bnnood.nn.networks import CNN, LeNet, ResNet18
from bnnood.nn.sampler import Model, Output, sample, sample_chunks
from bnnood.nn.trained import TrainedNetwork, apply_scaled, fit_scaling

KEYS = jax.random.split(jax.random.key(0), 6)
IMAGES = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 1), np.uint8)


def encoder_of(network):
    params = initialise(KEYS[0], network, np.float32(IMAGES[:1]))
    return TrainedNetwork(network, params, fit_scaling(IMAGES, network.patch_size))


@pytest.mark.parametrize("kind", [{"variational": True}, {"dropout": 0.2}, {}])
@pytest.mark.slow
def test_chunked_draws_equal_single_calls(monkeypatch, kind):
    monkeypatch.setattr(sampler, "CHUNK_DRAWS", 1)
    monkeypatch.setattr(sampler, "DRAWN_NUMBERS", 1 if "dropout" in kind else 2**25)
    model = encoder_of(LeNet(3, **kind)).model()
    logits = np.concatenate([chunk.logits for chunk in sample_chunks(model, KEYS, IMAGES)])
    call = jax.jit(Model.__call__)
    for row, draw in [(0, 0), (33, 5), (39, 2)]:
        expected = call(model, KEYS[draw], IMAGES[row]).logits
        np.testing.assert_allclose(logits[row, draw], expected, atol=1e-5)
    assert (np.ptp(logits, axis=1).min() > 1e-6) == bool(kind) == model.stochastic


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_any_function_is_sampled_for_each_input_and_key(make_key):
    def f(key, example):
        return example["x"] * jax.random.normal(key), {"given": example["y"]}

    keys = jax.random.split(make_key(0), 3)
    inputs = {"x": np.arange(8.0).reshape(4, 2), "y": np.arange(4)}
    scaled, rest = jax.jit(sample, static_argnums=0)(f, keys, inputs)
    assert (scaled.shape, rest["given"].shape) == ((4, 3, 2), (4, 3))
    np.testing.assert_allclose(scaled[2, 1], inputs["x"][2] * jax.random.normal(keys[1]), rtol=1e-6)
    gradient = jax.grad(lambda x: sample(f, keys, inputs | {"x": x})[0].sum())(inputs["x"])
    np.testing.assert_allclose(gradient, sum(map(jax.random.normal, keys)), rtol=1e-5)
    with pytest.raises(AssertionError, match="Split the key"):
        sample(f, make_key(0), inputs)


def test_chunks_stay_bounded_and_nothing_retraces():
    @chex.assert_max_traces(n=1)
    def apply(key, x):
        return Output(x + jax.random.normal(key))

    chex.clear_trace_counter()
    model, keys = Model(Partial(apply)), jax.random.split(KEYS[0], 40)
    for count in (2, 3000):
        sizes = [len(chunk.embedding) for chunk in sample_chunks(model, keys, np.ones((count, 2)))]
        assert sum(sizes) == count
        assert max(sizes) <= 1024


@pytest.mark.slow
def test_layers_before_the_first_dropout_are_computed_once_for_all_draws():
    model = encoder_of(CNN(3, dropout=0.2, channels=(2, 3, 4))).model()
    lowered = (jax.jit(sample).lower(model, keys, IMAGES) for keys in (KEYS[:1], KEYS))
    one, six = (program.compile().cost_analysis()["flops"] for program in lowered)
    assert six < 1.5 * one


@pytest.mark.slow
def test_resnet_treats_each_input_alone():
    network, params, scaling = encoder_of(ResNet18(3))
    run = jax.jit(
        lambda params, x: apply_scaled(scaling, params, KEYS[0], x, network=network).logits
    )
    small = IMAGES[:, :8, :8]
    first, second = run(params, small[[0, 1]]), run(params, small[[2, 0]])
    np.testing.assert_allclose(first[0], second[1], atol=1e-5)
    assert np.abs(first[1] - second[0]).max() > 1e-3


def test_whitening_decorrelates_patches():
    smooth = np.random.default_rng(0).normal(size=(4000, 3, 3, 1)).cumsum(1).cumsum(2)
    scaling = fit_scaling(smooth, 3)
    patches = ((smooth - scaling.centre) / scaling.scale).reshape(-1, 9) @ scaling.whitening
    np.testing.assert_allclose(np.cov(patches.T), np.eye(9), atol=0.25)


@pytest.mark.parametrize(("side", "channels", "outputs"), [(32, 3, 0), (35, 1, 2)])
def test_a_model_without_its_features_gives_the_rest_unchanged(side, channels, outputs):
    rng = np.random.default_rng(0)
    images = rng.normal(size=(3, side, side, channels)).astype(np.float32)
    network = LeNet(outputs, variational=True, width=7, rho0=-3.0)
    shapes = jax.eval_shape(network.init, jax.random.key(0), images)["params"]
    params = jax.tree.map(lambda leaf: np.float32(rng.normal(-0.01, 0.1, leaf.shape)), shapes)
    model = TrainedNetwork(network, params, fit_scaling(images, 5)).model()
    keys = jax.random.split(jax.random.key(1), 8)
    (lean,) = sample_chunks(model.without("features"), keys, images)
    expected = jax.jit(sample)(model, keys, images)._replace(features=None)
    size = np.abs(expected.embedding).max()
    assert size > 0
    chex.assert_trees_all_close(lean, expected, rtol=1e-3, atol=1e-4 * size)
