"""Dense and convolution layers, plain or variational.

A variational layer stores `<name>_mu` and `<name>_rho` where its plain twin stores `<name>`.
"""

from collections.abc import Callable, Sequence
from dataclasses import field
from functools import partial
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.nn.convolution import Margins, convolve, convolve_and_pool
from bnnood.nn.posterior import perturb
from bnnood.runtime.errors import BnnoodError

Params = dict[str, Any]
Initializer = Callable[..., jax.Array]
_FAN_IN = nn.initializers.variance_scaling(1.0, "fan_in", "uniform")


class Dense(nn.Module):
    features: int
    use_bias: bool = field(default=True, kw_only=True)

    def weight(self, name: str, init: Initializer, shape: tuple[int, ...]) -> jax.Array:
        return self.param(name, init, shape)

    def add_bias(self, y: jax.Array) -> jax.Array:
        if not self.use_bias:
            return y
        bias = self.weight("bias", nn.initializers.zeros, (self.features,))
        return y + jnp.expand_dims(bias, range(y.ndim - 1))

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        chex.assert_shape(x, (..., None))
        return self.add_bias(x @ self.weight("kernel", _FAN_IN, (x.shape[-1], self.features)))


class Conv(Dense):
    """A convolution of `(..., *places, channels)`."""

    kernel_size: int | Sequence[int] = 3
    strides: int | Sequence[int] = 1
    padding: str | int | Sequence[int | tuple[int, int]] = "SAME"
    pooled: bool = False
    input_dilation: int | Sequence[int] = field(default=1, kw_only=True)
    kernel_dilation: int | Sequence[int] = field(default=1, kw_only=True)
    feature_group_count: int = field(default=1, kw_only=True)

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        window = self._window(x)
        chex.assert_shape(x, (..., *[None] * len(window), None))
        chex.assert_is_divisible(x.shape[-1], self.feature_group_count)
        channels = x.shape[-1] // self.feature_group_count
        kernel = self.weight("kernel", _FAN_IN, (*window, channels, self.features))
        is_plain = self.input_dilation == self.kernel_dilation == self.feature_group_count == 1
        pads_alike = isinstance(self.padding, int) or self.padding in ("SAME", "VALID")
        if len(window) == 2 and is_plain and pads_alike:
            return self.add_bias(self._by_own_kernels(x, kernel))
        return self.add_bias(self._by_linen(x, kernel))

    @nn.nowrap
    def _window(self, x: jax.Array) -> tuple[int, ...]:
        size = self.kernel_size
        if not isinstance(size, int):
            return tuple(size)
        # Read as one image, the sequences of a batch would mix.
        if self.is_initializing() and x.ndim < 4:
            raise BnnoodError(
                f"An input of shape {x.shape} could be sequences or one image. Give "
                f"kernel_size=({size},) for sequences, or ({size}, {size}) for images."
            )
        return size, size

    @nn.nowrap
    def _by_own_kernels(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        strides = _pair(self.strides)
        margins = _margins(self.padding, x.shape[-3:-1], kernel.shape[:2], strides)
        operation = convolve_and_pool if self.pooled else convolve
        return operation(x, kernel, strides, margins)

    @nn.nowrap
    def _by_linen(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        window = kernel.shape[:-2]
        twin = nn.Conv(
            self.features,
            window,
            self.strides,
            self.padding,
            self.input_dilation,
            self.kernel_dilation,
            self.feature_group_count,
            use_bias=False,
            parent=None,
        )
        y: Any = twin.apply({"params": {"kernel": kernel}}, x)
        halves = (2,) * len(window)
        return nn.max_pool(y, halves, halves) if self.pooled else y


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
        use_bias: Whether to add b.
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
    """`linen.Conv`, with weights that are drawn as `VariationalDense`'s are.

        y = x * W + b,    each weight = mu + softplus(rho) eps,    eps ~ N(0, 1)

    It maps `(..., *places, channels)` to `(..., *new places, features)`.

    Attributes:
        features: The number of output channels.
        kernel_size: A size for each axis: `(5,)` for sequences, `(3, 3)` for images, `(3, 3, 3)`
            for volumes. Unlike in linen, one number means a square, and needs a batch of images
            to initialise on.
        strides: One number, or one for each axis.
        padding: "SAME", "VALID", "CAUSAL", "CIRCULAR", "REFLECT", or numbers of zeros.
        pooled: Follow it with max pooling by 2. On a CPU, images pass faster through both at once.
        input_dilation: As in linen.
        kernel_dilation: Likewise.
        feature_group_count: Likewise.
        use_bias: As for `VariationalDense`.
        rho0: Likewise.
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
    padding: Any, size: Sequence[int], window: Sequence[int], strides: Sequence[int]
) -> Margins:
    if isinstance(padding, int):
        return (padding, padding), (padding, padding)
    vertical, horizontal = jax.lax.padtype_to_pads(size, window, strides, padding)
    return vertical, horizontal
