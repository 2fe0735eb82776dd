"""The Gaussian posterior over all the variational weights in a tree of parameters."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

_ByPath = dict[tuple[str, ...], jax.Array]


class _Partition(NamedTuple):
    """Parameters, each under the path that it has in the plain network."""

    plain: _ByPath
    mus: _ByPath
    rhos: _ByPath


def draw_weights(key: jax.Array, params: Mapping[str, Any]) -> dict[str, Any]:
    """One draw from the posterior, for a whole network at once.

        w = mu + softplus(rho) eps,    eps ~ N(0, 1)

    The gradient reaches both mu and rho. The same network takes the result as its parameters, and
    then needs no "weights" stream, so one draw can serve many batches.

    Args:
        key: One random key.
        params: Nested dictionaries, or an `nnx.State`. Each pair `NAME_mu`, `NAME_rho` of one
            shape is a weight.

    Returns:
        The same tree with `NAME` in place of each pair. Other parameters pass through. An NNX
        state must keep its names, so its `NAME_mu` is the draw, and its `NAME_rho` adds no noise.

    >>> params = {"layer": {"kernel_mu": jnp.ones(3), "kernel_rho": jnp.full(3, -40.0)}}
    >>> draw_weights(jax.random.key(0), params)
    {'layer': {'kernel': Array([1., 1., 1.], dtype=float32)}}
    """
    parts = _partition(params)
    _, unravel = ravel_pytree(parts.mus)
    drawn = unravel(draw_flat(key, params)) if parts.mus else {}
    if _holds_nnx_state(params):
        return _fixed_at(drawn, params)
    return unflatten_dict(parts.plain | drawn)


def posterior_kl(
    params: Mapping[str, Any], prior_mean: ArrayLike = 0.0, prior_scale: ArrayLike = 1.0
) -> jax.Array:
    """The divergence of the posterior from a normal prior, summed over every variational weight.

        KL = sum of  log(s / sigma) + (sigma^2 + (mu - m)^2) / (2 s^2) - 1/2

    Here sigma is softplus(rho), and the prior is N(m, s^2).

    Args:
        params: As for `draw_weights`.
        prior_mean: A scalar, m.
        prior_scale: A scalar, s.

    Returns:
        A scalar. It and its gradient stay finite however small sigma is.

    >>> rho = jnp.log(jnp.e - 1)  # So that sigma is 1.
    >>> round(float(posterior_kl({"w_mu": jnp.full(4, 2.0), "w_rho": jnp.full(4, rho)})), 4)
    8.0
    """
    chex.assert_rank([jnp.asarray(prior_mean), jnp.asarray(prior_scale)], 0)
    mu, rho = _flat_posterior(params)
    log_ratio = _log_softplus(rho) - jnp.log(prior_scale)
    shift = (mu - prior_mean) / prior_scale
    return jnp.sum((jnp.exp(2 * log_ratio) + shift**2 - 1) / 2 - log_ratio)


def draw_flat(key: jax.Array, params: Mapping[str, Any]) -> jax.Array:
    """The variational weights that `draw_weights` gives for this key, as one vector."""
    # One long vector compiles much faster than a few operations for each layer.
    mu, rho = _flat_posterior(params)
    return perturb(mu, rho, jax.random.normal(key, mu.shape, mu.dtype))


def posterior_entropy(params: Mapping[str, Any]) -> jax.Array:
    _, rho = _flat_posterior(params)
    return jnp.sum(_log_softplus(rho) + jnp.log(2 * jnp.pi * jnp.e) / 2)


def perturb(mu: jax.Array, rho: jax.Array, noise: jax.Array) -> jax.Array:
    return mu + jax.nn.softplus(rho) * noise


def _log_softplus(rho: jax.Array) -> jax.Array:
    # Below the floor softplus is exp to float32 precision, and soon underflows.
    is_tiny = rho < -15.0
    safe_rho = jnp.where(is_tiny, 0, rho)  # The branch not taken must have a finite gradient too.
    return jnp.where(is_tiny, rho, jnp.log(jax.nn.softplus(safe_rho)))


def _flat_posterior(params: Mapping[str, Any]) -> tuple[jax.Array, jax.Array]:
    parts = _partition(params)
    mu, _ = ravel_pytree(parts.mus)
    rho, _ = ravel_pytree(parts.rhos)
    return mu, rho


def _partition(params: Mapping[str, Any]) -> _Partition:
    plain = _by_path(params)
    mus = {}
    rhos = {}
    for *module, name in list(plain):
        stem = str(name).removesuffix("_mu")
        if stem != str(name) and (*module, f"{stem}_rho") in plain:
            mus[*module, stem] = plain.pop((*module, name))
            rhos[*module, stem] = plain.pop((*module, f"{stem}_rho"))
    chex.assert_trees_all_equal_shapes(mus, rhos)
    return _Partition(plain, mus, rhos)


def _by_path(params: Mapping[str, Any]) -> _ByPath:
    if not _holds_nnx_state(params):
        return flatten_dict(params)
    # Each array of a state lies one step below its name, in a variable.
    return {
        tuple(str(step.key) for step in path if isinstance(step, jax.tree_util.DictKey)): leaf
        for path, leaf in jax.tree.leaves_with_path(params)
    }


def _holds_nnx_state(params: Mapping[str, Any]) -> bool:
    nnx = sys.modules.get("flax.nnx")  # It is slow to import, and a caller with a state has it.
    if nnx is None:
        return False
    nodes = jax.tree.leaves(params, is_leaf=lambda node: isinstance(node, nnx.State))
    return any(isinstance(node, nnx.State) for node in nodes)


def _fixed_at(drawn: _ByPath, params: Mapping[str, Any]) -> Any:
    leaves = _by_path(params)
    for (*module, stem), weight in drawn.items():
        leaves[*module, f"{stem}_mu"] = weight
        leaves[*module, f"{stem}_rho"] = jnp.full_like(weight, -jnp.inf)
    return jax.tree.unflatten(jax.tree.structure(params), leaves.values())
