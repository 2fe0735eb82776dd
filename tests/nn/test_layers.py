import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

from bnnood import BnnoodError
from bnnood.nn import draw_weights, posterior_kl
from bnnood.nn.convolution import convolve, convolve_and_pool
from bnnood.nn.layers import Conv, VariationalConv, VariationalDense
from bnnood.nn.networks import IMAGE_NETWORKS, NETWORKS
from bnnood.nn.pooling import max_pool
from bnnood.runtime import backend

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 1, 1), (5, 1, 0), (3, 2, 1), (1, 2, 0)]
)
def test_both_convolutions_agree_in_value_and_gradient(monkeypatch, size, stride, padding):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 9, 8, 3)), rng.normal(size=(size, size, 3, 4))
    results = []
    for on_cpu in (True, False):
        monkeypatch.setattr(backend, "on_cpu", lambda on_cpu=on_cpu: on_cpu)

        def total(x, kernel):
            return jnp.sum(
                jnp.sin(convolve(x, kernel, (stride, stride), ((padding, padding),) * 2) / 5)
            )

        assert ("conv_general" in str(jax.make_jaxpr(total)(x, kernel))) != on_cpu
        results.append(jax.tree.leaves(jax.jit(jax.value_and_grad(total, (0, 1)))(x, kernel)))
    for patches, native in zip(*results, strict=True):
        np.testing.assert_allclose(patches, native, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "padding", "shape"),
    [(5, 0, (2, 11, 8, 3)), (3, 1, (7, 10, 1)), (3, 1, (2, 1, 4, 3)), (3, 1, (3, 8, 6, 16))],
)
def test_fused_pooling_equals_the_native_layers(monkeypatch, size, padding, shape):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=shape), rng.normal(size=(size, size, shape[-1], 4))
    results = []
    for on_cpu in (True, False):
        monkeypatch.setattr(backend, "on_cpu", lambda on_cpu=on_cpu: on_cpu)

        def total(x, kernel):
            pooled = convolve_and_pool(x, kernel, margins=((padding, padding),) * 2)
            return jnp.sum(jnp.sin(pooled / 5)), pooled

        results.append(jax.jit(jax.grad(total, (0, 1), has_aux=True))(x, kernel))
    chex.assert_trees_all_close(*results, rtol=1e-4, atol=1e-4)


def test_pooling_matches_flax_and_ties_share_the_gradient():
    x = np.random.default_rng(0).normal(size=(2, 7, 6, 3))
    ours = jax.value_and_grad(lambda x: jnp.sum(max_pool(x) ** 2))(x)
    flaxs = jax.value_and_grad(lambda x: jnp.sum(nn.max_pool(x, (2, 2), (2, 2)) ** 2))(x)
    np.testing.assert_allclose(ours[0], flaxs[0], rtol=1e-6)
    np.testing.assert_allclose(ours[1], flaxs[1], rtol=1e-6)
    np.testing.assert_array_equal(jax.grad(lambda x: max_pool(x).sum())(np.ones((2, 2, 1))), 0.25)


def test_pooling_has_a_forward_derivative():
    x, tangent = np.float32(np.random.default_rng(0).normal(size=(2, 2, 7, 6, 3)))
    expected = jax.jvp(lambda x: nn.max_pool(x, (2, 2), (2, 2)), (x,), (tangent,))
    chex.assert_trees_all_close(jax.jvp(max_pool, (x,), (tangent,)), expected)


@pytest.mark.parametrize(
    ("geometry", "pooled"),
    [
        ({"kernel_size": (3, 3)}, True),
        ({"kernel_size": (2, 3), "strides": 2}, False),
        ({"kernel_size": (4, 4), "strides": (1, 2), "padding": "VALID"}, True),
        ({"kernel_size": (3, 3), "padding": 2, "use_bias": False}, False),
        ({"kernel_size": (3, 3), "feature_group_count": 2, "kernel_dilation": (1, 2)}, True),
        ({"kernel_size": (3, 3), "padding": ((0, 1), (2, 0)), "input_dilation": 2}, False),
        ({"kernel_size": (5,), "padding": "CIRCULAR", "strides": 2}, True),
        ({"kernel_size": (3, 2, 3), "feature_group_count": 4}, False),
    ],
)
def test_a_drawn_convolution_is_flaxs(geometry, pooled):
    axes = len(geometry["kernel_size"])
    x = np.float32(np.random.default_rng(0).normal(size=(2, *(8, 9, 5)[:axes], 4)))
    layer = VariationalConv(4, **geometry, pooled=pooled, rho0=-1.0)
    drawn = jax.jit(lambda: draw_weights(KEY, layer.init(KEY, x)))()
    expected = nn.Conv(4, **geometry).apply(drawn, x)
    expected = nn.max_pool(expected, (2,) * axes, (2,) * axes) if pooled else expected
    np.testing.assert_allclose(jax.jit(layer.apply)(drawn, x), expected, atol=1e-5)


def test_a_causal_convolution_filters_each_sequence_by_itself():
    x = np.float32(np.random.default_rng(0).normal(size=(3, 20, 1)))
    layer = VariationalConv(1, (3,), padding="CAUSAL", kernel_dilation=2, rho0=-50.0)
    variables = layer.init(KEY, x)
    taps = np.zeros(5)
    taps[::2] = variables["params"]["kernel_mu"][::-1, 0, 0]
    filtered = layer.apply(variables, x, rngs={"weights": KEY})
    np.testing.assert_allclose(filtered, scipy.signal.lfilter(taps, 1, x, axis=1), atol=1e-5)


def test_one_kernel_size_is_a_square_and_refuses_what_could_be_sequences():
    layer, images = VariationalConv(8, 5), np.ones((2, 6, 6, 3), np.float32)
    drawn = draw_weights(KEY, layer.init(KEY, images))
    assert layer.apply(drawn, images[0]).shape == (6, 6, 8)
    with pytest.raises(BnnoodError, match=r"kernel_size=\(5,\) for sequences"):
        layer.init(KEY, images[0])


def test_parameters_that_only_look_variational_pass_through():
    params = {"latent_mu": jnp.ones(2), "spin_rho": jnp.ones(2)}
    assert draw_weights(KEY, params).keys() == params.keys()
    assert posterior_kl(params) == 0
    with pytest.raises(AssertionError, match="Chex"):
        posterior_kl({"w_mu": jnp.ones(2), "w_rho": jnp.ones(3)})


@pytest.mark.parametrize("whole_network", [False, True])
def test_outputs_have_the_variance_that_softplus_implies(whole_network):
    layer, x = VariationalConv(2, rho0=0.5, mu0=0.25, padding=0), np.ones((1, 3, 3, 1), np.float32)
    variables = layer.init(KEY, x)

    def draw(key):
        if whole_network:
            return Conv(2, padding=0).apply({"params": draw_weights(key, variables["params"])}, x)
        return layer.apply(variables, x, rngs={"weights": key})

    draws = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 20_000))
    assert draws.mean() == pytest.approx(10 * 0.25, abs=0.05)
    assert draws.std() == pytest.approx(np.sqrt(10) * np.log1p(np.exp(0.5)), rel=0.02)


@pytest.mark.parametrize("rho", [-100.0, -16.0, -3.0, 100.0])
def test_kl_of_two_layers_is_the_closed_form_with_finite_gradients(rho):
    model = nn.Sequential([VariationalDense(n, rho0=rho, mu0=0.5) for n in (3, 1)])
    params = model.init(KEY, np.ones((7, 2)))["params"]
    value, gradient = jax.jit(jax.value_and_grad(posterior_kl))(params)
    sigma, slope = np.logaddexp(0, rho), 1 / (1 + np.exp(-rho))
    assert value == pytest.approx(13 * ((sigma**2 + 0.25 - 1) / 2 - np.log(sigma)), rel=1e-5)
    layer = gradient["layers_0"]
    np.testing.assert_allclose(layer["kernel_mu"], 0.5)
    np.testing.assert_allclose(layer["kernel_rho"], (sigma - 1 / sigma) * slope, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "weights", "width"),
    # Saved detectors depend on these layouts. LeNet's count is the textbook one.
    [
        ("lenet", 62_006, 84),
        ("cnn", 233_162, 128),
        ("resnet18", 11_176_970, 512),
        ("mlp", 35_722, 128),
    ],
)
def test_the_bayesian_form_draws_the_plain_forms_weights(name, weights, width):
    x = jnp.ones((2, 32, 32, 3) if name in IMAGE_NETWORKS else (2, 5))
    output, plain = jax.eval_shape(NETWORKS[name](10).init_with_output, KEY, x)
    bayesian = jax.eval_shape(NETWORKS[name](10, variational=True).init, KEY, x)
    assert jax.eval_shape(draw_weights, KEY, bayesian["params"]) == plain["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(plain)) == weights
    assert (output.embedding.shape, output.logits.shape) == ((2, width), (2, 10))
