"""The evidence lower bound of a network with variational layers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import chex
import jax
import jax.numpy as jnp

from bnnood.nn.layers import Params
from bnnood.nn.posterior import draw_flat, draw_weights, posterior_entropy, posterior_kl
from bnnood.runtime.binding import bind
from bnnood.runtime.checks import require_whole
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch, Objective, in_both_modes, with_mutated

if TYPE_CHECKING:  # numpyro is slow to import, and a caller with a distribution has it already.
    from numpyro.distributions import Distribution

Likelihood = Callable[..., Any]


def elbo(
    likelihood: Likelihood | Objective,
    example_count: int,
    *,
    prior: "Distribution | None" = None,
    beta: float = 1.0,
) -> Objective:
    """The negative evidence lower bound for each example, as a loss to minimise.

        loss = -mean over the batch of log p(target | input, w)  +  beta KL(q || prior) / N

    The weights w are one draw from the posterior q. The KL term is exact for a normal prior. For
    any other, it is estimated without bias at w.

    Args:
        likelihood: `likelihood(key, weights, inputs)` gives the numpyro distribution of a batch's
            targets. Apply your network with `weights` as its parameters; `key` is for dropout.
            It may take `training` and return mutated collections too, as `train` describes.
            (The built-in tasks pass an objective whose losses are already -log p.)
        example_count: N, the size of the whole training set.
        prior: A scalar numpyro distribution on the real line, for every variational weight. The
            default is N(0, 1).
        beta: Below 1 it tempers the posterior, which large networks need to stay accurate.

    Returns:
        `loss(key, params, batch)`, a scalar, for `train` or for `jax.grad`. `batch` is a
        dictionary of "input", `(n, ...)`, and "target", `(n, ...)`.

    >>> from numpyro.distributions import Laplace, Normal
    >>> from bnnood.nn import VariationalDense
    >>> layer = VariationalDense(1)
    >>> def likelihood(key, weights, inputs):
    ...     return Normal(layer.apply({"params": weights}, inputs), 0.5)
    >>> batch = {"input": jnp.ones((4, 3)), "target": jnp.ones((4, 1))}
    >>> params = layer.init(jax.random.key(0), batch["input"])["params"]
    >>> loss = elbo(likelihood, 1000, prior=Laplace(0.0, 1.0))
    >>> jax.grad(loss, argnums=1)(jax.random.key(1), params, batch)["kernel_rho"].shape
    (3, 1)
    """
    require_whole("example_count", example_count, 1)
    if prior is not None:
        _require_weight_prior(prior)
    draw = bind(_draw_with_kl, prior, beta, example_count=example_count)
    if isinstance(likelihood, Objective):
        return likelihood._replace(name=f"elbo(beta={beta}) of {likelihood.name}", draw=draw)
    in_training, in_validation = (bind(_likelihood_losses, x) for x in in_both_modes(likelihood))
    return Objective(None, in_training, in_validation, draw)


def negative_log_likelihood(distribution: "Distribution", targets: jax.Array) -> jax.Array:
    """One loss an example, summed over its targets."""
    expected = distribution.batch_shape + distribution.event_shape
    # Broadcasting `(n,)` targets against `(n, 1)` means would silently compare all pairs.
    chex.assert_shape(targets, expected, custom_message="Give the targets the likelihood's shape.")
    log_likelihood = distribution.log_prob(targets)
    return -jnp.sum(log_likelihood.reshape(len(targets), -1), axis=1)


def _likelihood_losses(
    likelihood: Likelihood, key: jax.Array, weights: Params, batch: Batch
) -> tuple[jax.Array, Params]:
    distribution, mutated = with_mutated(likelihood(key, weights, batch["input"]))
    return negative_log_likelihood(distribution, batch["target"]), mutated


def _draw_with_kl(
    prior: "Distribution | None", beta: float, key: jax.Array, params: Params, *, example_count: int
) -> tuple[Params, jax.Array]:
    return draw_weights(key, params), beta * _kl(prior, key, params) / example_count


def _kl(prior: "Distribution | None", key: jax.Array, params: Params) -> jax.Array:
    if prior is None:
        return posterior_kl(params)
    from numpyro.distributions import Normal

    if isinstance(prior, Normal):
        return posterior_kl(params, prior.loc, prior.scale)
    return -posterior_entropy(params) - jnp.sum(prior.log_prob(draw_flat(key, params)))


def _require_weight_prior(prior: "Distribution") -> None:
    from numpyro.distributions import constraints

    chex.assert_equal(prior.shape(), (), custom_message="The prior is that of one weight.")
    if not isinstance(prior.support, type(constraints.real)):
        raise BnnoodError(
            f"A {type(prior).__name__} prior rules out weights that a Gaussian posterior draws. "
            "Choose one on the whole real line, such as Normal, Laplace or StudentT."
        )
