"""A network with its weights and input scaling: what training gives, and what is saved."""

from typing import NamedTuple

import jax

from bnnood.nn.layers import Params
from bnnood.nn.networks import Network
from bnnood.nn.posterior import draw_weights
from bnnood.nn.sampler import Model, Output
from bnnood.nn.scaling import Scaling, apply_scaled
from bnnood.runtime.binding import bind

MEMBERS = "members"
"""In `params`, an ensemble's stacked weights."""
LEARNED = "learned"
"""In `params`, what a task trains beside the network."""

_Draw = tuple[Params, jax.Array]
"""Weights, and a key for dropout."""


class TrainedNetwork(NamedTuple):
    network: Network
    params: Params
    scaling: Scaling

    def model(self) -> Model:
        """A draw is a Bayesian network's weights, an ensemble's member, or else dropout masks."""
        network = self.network
        params, scaling = jax.device_put((self.params, self.scaling))
        has_dropout = network.dropout > 0
        if MEMBERS in params:
            apply = bind(_apply_draw, scaling, network=network)
            return Model(apply, bind(_member, params[MEMBERS]), takes_batches=not has_dropout)
        if network.variational:
            plain = network.clone(variational=False, dropout=0.0)
            apply = bind(_apply_draw, scaling, network=plain)
            return Model(apply, bind(_draw, params), stochastic=bool(params), takes_batches=True)
        # Weights outside the draw are shared by all draws, and so is the work before dropout.
        apply = bind(apply_scaled, scaling, params, network=network)
        return Model(apply, stochastic=has_dropout, takes_batches=not has_dropout)


def _draw(params: Params, key: jax.Array) -> _Draw:
    weight_key, dropout_key = jax.random.split(key)
    return draw_weights(weight_key, params), dropout_key


def _member(members: Params, key: jax.Array) -> _Draw:
    number = jax.random.key_data(key)[-1]
    return jax.tree.map(lambda leaf: leaf[number % len(leaf)], members), key


def _apply_draw(scaling: Scaling, draw: _Draw, x: jax.Array, *, network: Network) -> Output:
    weights, key = draw
    return apply_scaled(scaling, weights, key, x, network=network)
