"""Layers that the seizure networks share."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from bnnood.nn.layers import Dense
from bnnood.nn.sampler import Output

DROPOUT = 0.2


def drop(x: jax.Array) -> jax.Array:
    return nn.Dropout(DROPOUT, deterministic=False)(x)


def output_layer(hidden: jax.Array) -> Output:
    """One logit a second, which stands for the difference of the published networks' two."""
    return Output(hidden, Dense(1, name="output")(hidden)[..., 0])


class FrozenBatchNorm(nn.Module):
    """Batch norm whose statistics are those of the data that it was initialised on.

    A few clips of one patient are a poor batch, and a window's output should not depend on them.
    """

    axis: int = -1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        others = tuple(axis for axis in range(x.ndim) if axis != self.axis % x.ndim)
        mean = self.param("mean", lambda _: x.mean(others))
        variance = self.param("variance", lambda _: x.var(others))
        mean, variance = jax.lax.stop_gradient((mean, variance))
        scale = self.param("scale", nn.initializers.ones, mean.shape) / jnp.sqrt(variance + 1e-5)
        bias = self.param("bias", nn.initializers.zeros, mean.shape) - mean * scale
        return x * jnp.expand_dims(scale, others) + jnp.expand_dims(bias, others)


class BiLSTM(nn.Module):
    """Over `(..., seconds, features)`, both ways in one loop. The gates' order is i, f, g, o."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        projected = jnp.moveaxis(Dense(8 * self.width, name="input")(x), -2, 0)
        forwards, backwards = jnp.split(projected, 2, axis=-1)
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", batch_axis=0)
        kernel = self.param("kernel", init, (2, self.width, 4 * self.width))

        def step(state: tuple[jax.Array, jax.Array], given: jax.Array) -> tuple:
            cell, hidden = state
            gates = given + jnp.stack([hidden[0] @ kernel[0], hidden[1] @ kernel[1]])
            i, f, g, o = jnp.split(gates, 4, axis=-1)
            cell = nn.sigmoid(f) * cell + nn.sigmoid(i) * jnp.tanh(g)
            hidden = nn.sigmoid(o) * jnp.tanh(cell)
            return (cell, hidden), hidden

        zeros = jnp.zeros((2, *x.shape[:-2], self.width))
        both = jnp.stack([forwards, backwards[::-1]], 1)
        hidden: jax.Array = jax.lax.scan(step, (zeros, zeros), both)[1]
        return jnp.moveaxis(jnp.concatenate([hidden[:, 0], hidden[::-1, 1]], axis=-1), 0, -2)
