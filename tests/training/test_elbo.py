import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
import pytest
from numpyro.distributions import Categorical, HalfNormal, Laplace, Normal
from numpyro.infer import MCMC, NUTS
from scipy import stats

from bnnood import BnnoodError
from bnnood.nn import VariationalDense
from bnnood.training import elbo, train

KEY = jax.random.key(0)
NOISE = 2.0
LAYER = VariationalDense(1, rho0=-2.0)


def likelihood(key, weights, inputs):
    return Normal(LAYER.apply({"params": weights}, inputs)[:, 0], NOISE)


def linear_data():
    """Orthogonal, centred columns make the exact posterior a product, so mean-field is exact."""
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(np.column_stack([np.ones(32), rng.normal(size=(32, 3))]))[0]
    x = np.float32(basis[:, 1:] * [1, 3, 8])
    return {"input": x, "target": np.float32(x @ [1, -1, 0.5] + 0.7 + NOISE * rng.normal(size=32))}


@pytest.mark.slow
def test_the_variational_posterior_agrees_with_nuts():
    data = linear_data()
    prior = Normal(0.3, 0.7)

    def model():
        kernel = numpyro.sample("kernel", prior.expand([3]))
        bias = numpyro.sample("bias", prior)
        numpyro.sample("y", Normal(data["input"] @ kernel + bias, NOISE), obs=data["target"])

    chain = MCMC(NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    with jax.default_device(jax.devices("cpu")[0]):
        chain.run(KEY)
    repeated = {name: np.tile(column.T, 50_000).T for name, column in data.items()}
    params = LAYER.init(KEY, data["input"])["params"]
    optimizer = optax.adam(optax.linear_schedule(0.02, 0, 6250))
    loss = elbo(likelihood, 32, prior=prior)
    fitted = train(KEY, loss, params, repeated, optimizer, epochs=1, batch_size=256).params
    for name, draws in chain.get_samples().items():
        spread = draws.std(axis=0)
        assert np.all(np.abs(fitted[f"{name}_mu"].ravel() - draws.mean(axis=0)) < 0.15 * spread)
        np.testing.assert_allclose(jax.nn.softplus(fitted[f"{name}_rho"]).ravel(), spread, rtol=0.1)


@pytest.mark.parametrize(
    ("prior", "oracle"),
    [
        (None, stats.norm()),
        (Normal(1.0, 3.0), stats.norm(1, 3)),
        (Laplace(0.0, 0.5), stats.laplace(0, 0.5)),
    ],
)
def test_its_mean_is_the_expected_loss_plus_the_tempered_kl(prior, oracle):
    params = {"w_mu": jnp.array(0.4), "w_rho": jnp.array(-0.5)}
    posterior = stats.norm(0.4, np.logaddexp(0, -0.5))

    def coin(key, weights, inputs):
        return Categorical(logits=jnp.stack([0 * inputs, weights["w"] * inputs], axis=-1))

    loss = elbo(coin, 2, prior=prior, beta=0.5)
    batch = {"input": jnp.ones(3), "target": jnp.ones(3, int)}
    values = jax.jit(jax.vmap(loss, (0, None, None)))(jax.random.split(KEY, 40_000), params, batch)
    kl = -posterior.entropy() - posterior.expect(oracle.logpdf, lb=-9, ub=9)
    expected = posterior.expect(lambda w: np.logaddexp(0, -w)) + 0.5 * kl / 2
    assert values.mean() == pytest.approx(expected, abs=0.005)


def test_mistakes_are_named():
    data = linear_data()
    params = LAYER.init(KEY, data["input"])["params"]
    with pytest.raises(AssertionError, match="likelihood's shape"):
        elbo(likelihood, 32)(KEY, params, data | {"target": data["target"][:, None]})
    with pytest.raises(AssertionError, match="of one weight"):
        elbo(likelihood, 32, prior=Normal(jnp.zeros(3), 1))
    with pytest.raises(BnnoodError, match="whole real line"):
        elbo(likelihood, 32, prior=HalfNormal(1.0))
