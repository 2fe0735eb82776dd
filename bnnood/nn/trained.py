"""A network with its weights and input scaling: what training gives, and what is saved."""

from typing import NamedTuple

import jax

from bnnood.nn import lenet_draws
from bnnood.nn.layers import Params
from bnnood.nn.networks import LeNet, Network
from bnnood.nn.posterior import draw_weights
from bnnood.nn.sampler import Model, Output
from bnnood.nn.scaling import Scaling, apply_scaled
from bnnood.runtime.backend import on_cpu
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
            is_built_in = type(plain).__module__ == Network.__module__
            has_lean_form = type(plain) is LeNet and on_cpu() and lenet_draws.suits(params)
            return Model(
                bind(_apply_draw, scaling, network=plain),
                bind(_draw, params),
                stochastic=bool(params),
                takes_batches=True,
                name=repr(plain) if is_built_in else None,
                lean=_lean_lenet(params, scaling) if has_lean_form else None,
            )
        # Weights outside the draw are shared by all draws, and so is the work before dropout.
        apply = bind(apply_scaled, scaling, params, network=network)
        return Model(apply, stochastic=has_dropout, takes_batches=not has_dropout)


def _draw(params: Params, key: jax.Array) -> _Draw:
    weight_key, dropout_key = jax.random.split(key)
    return draw_weights(weight_key, params), dropout_key


def _lean_lenet(params: Params, scaling: Scaling) -> Model:
    draw = bind(_draw_arranged, params, scaling)
    return Model(bind(lenet_draws.evaluate, scaling), draw, takes_groups=True)


def _draw_arranged(params: Params, scaling: Scaling, key: jax.Array) -> Params:
    weights, _ = _draw(params, key)
    return lenet_draws.arrange(scaling, weights)


def _member(members: Params, key: jax.Array) -> _Draw:
    number = jax.random.key_data(key)[-1]
    return jax.tree.map(lambda leaf: leaf[number % len(leaf)], members), key


def _apply_draw(scaling: Scaling, draw: _Draw, x: jax.Array, *, network: Network) -> Output:
    weights, key = draw
    return apply_scaled(scaling, weights, key, x, network=network)
