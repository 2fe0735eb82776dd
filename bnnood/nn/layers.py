"""Dense and convolution layers, plain or variational.

A variational layer stores `<name>_mu` and `<name>_rho` where its plain twin stores `<name>`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.nn.convolution import Margins, convolve, convolve_and_pool
from bnnood.nn.posterior import perturb

Params = dict[str, Any]
Initializer = Callable[..., jax.Array]
_FAN_IN = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")


class Dense(nn.Module):
    features: int

    def weight(self, name: str, init: Initializer, shape: tuple[int, ...]) -> jax.Array:
        return self.param(name, init, shape)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        chex.assert_shape(x, (..., None))
        kernel = self.weight("kernel", _FAN_IN, (x.shape[-1], self.features))
        bias = self.weight("bias", nn.initializers.zeros, (self.features,))
        return x @ kernel + jnp.expand_dims(bias, range(x.ndim - 1))


class Conv(Dense):
    """A convolution of `(..., height, width, channels)`."""

    kernel_size: int | Sequence[int] = 3
    strides: int | Sequence[int] = 1
    padding: str | int = "SAME"
    pooled: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        chex.assert_shape(x, (..., None, None, None))
        window = _pair(self.kernel_size)
        strides = _pair(self.strides)
        kernel = self.weight("kernel", _FAN_IN, (*window, x.shape[-1], self.features))
        bias = self.weight("bias", nn.initializers.zeros, (self.features,))
        margins = _margins(self.padding, x.shape[-3:-1], window, strides)
        operation = convolve_and_pool if self.pooled else convolve
        return operation(x, kernel, strides, margins) + jnp.expand_dims(bias, range(x.ndim - 1))


class _GaussianWeights(nn.Module, kw_only=True):
    """Gives each weight of the layer that it is mixed into a mean and a scale."""

    rho0: float = -5.0
    mu0: float | None = None

    def weight(self, name: str, init: Initializer, shape: tuple[int, ...]) -> jax.Array:
        if self.has_variable("params", name):  # `draw_weights` has made the draw.
            return self.param(name, init, shape)
        mean_init = init if self.mu0 is None else nn.initializers.constant(self.mu0)
        mu = self.param(f"{name}_mu", mean_init, shape)
        rho = self.param(f"{name}_rho", nn.initializers.constant(self.rho0), shape)
        if self.is_initializing():
            return mu
        noise = jax.random.normal(self.make_rng("weights"), shape, mu.dtype)
        return perturb(mu, rho, noise)


class VariationalDense(_GaussianWeights, Dense):
    """A dense linen layer whose kernel and bias are drawn anew at each call.

        y = x W + b,    each weight = mu + softplus(rho) eps,    eps ~ N(0, 1)

    It maps `(..., inputs)` to `(..., features)`, with one draw for the whole batch, from the random
    stream "weights". Given the result of `draw_weights` as its parameters, it uses that draw.

    Attributes:
        features: The number of outputs.
        rho0: The initial rho. The default is a standard deviation of 0.007.
        mu0: A constant initial mu. That leaves the units nearly identical, so by default the
            kernel's is uniform and scaled by the fan-in, and the bias's is 0.

    >>> layer, x = VariationalDense(3), jnp.ones((2, 5))
    >>> variables = layer.init(jax.random.key(0), x)
    >>> sorted(variables["params"])
    ['bias_mu', 'bias_rho', 'kernel_mu', 'kernel_rho']
    >>> layer.apply(variables, x, rngs={"weights": jax.random.key(1)}).shape
    (2, 3)
    """


class VariationalConv(_GaussianWeights, Conv):
    """A two-dimensional convolution whose weights are drawn as `VariationalDense`'s are.

        y = x * W + b,    each weight = mu + softplus(rho) eps,    eps ~ N(0, 1)

    It maps `(..., height, width, channels)` to `(..., new height, new width, features)`.

    Attributes:
        features: The number of output channels.
        kernel_size: Rows and columns, or one number for both.
        strides: Likewise.
        padding: "SAME", "VALID", or the number of zeros to add on every side.
        pooled: Follow it with 2 x 2 max pooling. On a CPU the two are faster together.
        rho0: As for `VariationalDense`.
        mu0: Likewise.

    >>> layer, x = VariationalConv(4, (3, 3), strides=2), jnp.ones((2, 8, 8, 1))
    >>> variables = layer.init(jax.random.key(0), x)
    >>> layer.apply(variables, x, rngs={"weights": jax.random.key(1)}).shape
    (2, 4, 4, 4)
    """


def initialise(key: jax.Array, module: nn.Module, *inputs: Any) -> Params:
    """A module's initial parameters."""
    # XLA's own generator compiles in half the time of the default one.
    fast_key = jax.random.wrap_key_data(jnp.tile(jax.random.key_data(key), 2), impl="rbg")
    return _initialise(module, fast_key, *inputs)


@partial(jax.jit, static_argnums=0)
def _initialise(module: nn.Module, key: jax.Array, *inputs: Any) -> Params:
    return dict(module.init(key, *inputs)["params"])


def _pair(value: int | Sequence[int]) -> tuple[int, int]:
    pair = (value, value) if isinstance(value, int) else tuple(value)
    chex.assert_equal(len(pair), 2, custom_message="Give one number, or one for each image axis.")
    return pair[0], pair[1]


def _margins(
    padding: str | int, size: Sequence[int], window: Sequence[int], strides: Sequence[int]
) -> Margins:
    if isinstance(padding, int):
        return (padding, padding), (padding, padding)
    vertical, horizontal = jax.lax.padtype_to_pads(size, window, strides, padding)
    return vertical, horizontal
