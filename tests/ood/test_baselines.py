"""Each baseline against an outside implementation, or a property that a wrong one would lack."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from synthetic import blobs

from bnnood.nn.networks import Linear
from bnnood.nn.sampler import Model, Output, sample
from bnnood.nn.trained import MEMBERS, Scaling, TrainedNetwork
from bnnood.ood.contract import Reference, keys_of
from bnnood.ood.methods import METHODS, ensemble, evidential, kendall_gal, postnet, prior_network
from bnnood.stats.conformal import conformal_p_values
from bnnood.training.schedule import Schedule
from experiments.lib.detectron import disagreement_loss, make_detectron

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
DATA, CLASSES = blobs(3000, seed=0)
DATA = np.float32(DATA * np.arange(1, 9) + 2)
NEW = np.float32(RNG.normal(0, 6, (40, 8)))
KERNEL, BIAS = RNG.normal(size=(8, 3)), RNG.normal(size=3)
MODEL = Model(Partial(lambda key, x: Output(x, x @ KERNEL + BIAS)), stochastic=False)


def scores_of(name):
    state = METHODS[name].fit(KEY, MODEL, Reference(DATA, CLASSES, DATA))
    return METHODS[name].score(state, jax.device_get(sample(MODEL, keys_of(state), NEW)))


def test_mahalanobis_and_its_relative_form_match_scipy():
    def distance(means, deviations):
        precision = np.linalg.inv(np.cov(deviations.T, bias=True))
        return cdist(NEW, means, "mahalanobis", VI=precision).min(axis=1) ** 2

    means = np.array([DATA[c == CLASSES].mean(axis=0) for c in range(3)])
    nearest, pooled = distance(means, DATA - means[CLASSES]), distance([DATA.mean(axis=0)], DATA)
    np.testing.assert_allclose(scores_of("mahalanobis"), nearest, rtol=0.01)
    np.testing.assert_allclose(scores_of("relative-mahalanobis"), nearest - pooled, 0.01, 0.05)


def test_knn_matches_scikit_learn():
    distances, _ = NearestNeighbors(n_neighbors=3).fit(normalize(DATA)).kneighbors(normalize(NEW))
    np.testing.assert_allclose(scores_of("knn"), distances[:, -1], rtol=1e-4)


def test_energy_and_vim_match_their_definitions_from_the_true_head():
    energy = -logsumexp(NEW @ KERNEL + BIAS, axis=1)
    np.testing.assert_allclose(scores_of("energy"), energy, atol=1e-4)
    origin = -BIAS @ np.linalg.pinv(KERNEL)
    svd = TruncatedSVD(4, algorithm="arpack", random_state=0).fit(DATA - origin)

    def left_out(x):
        return np.linalg.norm(x - origin - svd.inverse_transform(svd.transform(x - origin)), axis=1)

    scale = (DATA @ KERNEL + BIAS).max(axis=1).mean() / left_out(DATA).mean()
    np.testing.assert_allclose(scores_of("vim"), scale * left_out(NEW) + energy, atol=0.01)


def test_an_ensemble_meets_each_member_once():
    head = {"kernel": RNG.normal(size=(5, 8, 3)), "bias": np.zeros((5, 3))}
    model = TrainedNetwork(Linear(3), {MEMBERS: {"head": head}}, Scaling(0.0, 1.0)).model()
    logits = sample(model, keys_of(ensemble.fit(KEY, model, None)), NEW).logits
    np.testing.assert_allclose(logits, np.einsum("np,mpc->nmc", NEW, head["kernel"]), atol=1e-4)


def outputs_as_given(key, weights, inputs, training):
    return inputs


def test_kendall_and_gal_is_cross_entropy_without_noise_and_forgives_mistakes_with_it():
    logits, targets = np.float32(4 * RNG.normal(size=(200, 3))), CLASSES[:200]

    def loss(log_scale):
        batch = {"input": np.hstack([logits, np.full_like(logits, log_scale)]), "target": targets}
        return kendall_gal.classification(outputs_as_given).losses(KEY, {}, batch).mean()

    assert loss(-30) == pytest.approx(log_loss(targets, softmax(np.float64(logits), 1)), rel=1e-4)
    assert loss(2) < 0.7 * loss(-30)


def test_kendall_and_gals_regression_loss_is_the_gaussian_likelihood():
    outputs, targets = RNG.normal(size=(9, 2)), RNG.normal(size=9)
    batch = {"input": outputs, "target": targets}
    expected = -stats.norm.logpdf(targets, outputs[:, 0], np.exp(outputs[:, 1] / 2))
    losses = kendall_gal.regression(outputs_as_given).losses(KEY, {}, batch)
    np.testing.assert_allclose(losses + np.log(2 * np.pi) / 2, expected, rtol=1e-4)


def test_the_evidential_loss_is_the_expected_error_and_a_penalty_on_wrong_evidence():
    concentration, flat = np.array([5.0, 2.0, 1.5]), stats.dirichlet(np.ones(3))
    error = np.square(RNG.dirichlet(concentration, 200_000) - [1, 0, 0]).sum(axis=1).mean()
    penalty = -stats.dirichlet([1, 2, 1.5]).entropy() + flat.entropy()
    losses = [evidential.loss(np.log(concentration - 1), 0, epoch) for epoch in (0, 5, 10, 99)]
    np.testing.assert_allclose(losses, error + penalty * np.array([0, 0.5, 1, 1]), atol=3e-3)


def test_a_prior_networks_outliers_have_twice_the_spread_of_the_batch():
    outliers = np.asarray(prior_network.auxiliary_outliers(KEY, DATA[:16], 20_000))
    np.testing.assert_allclose(outliers.std(axis=0), 2 * DATA[:16].std(axis=0), rtol=0.03)
    np.testing.assert_allclose(outliers.mean(axis=0), DATA[:16].mean(axis=0), atol=0.5)


def test_a_flows_density_integrates_to_one_and_postnets_evidence_to_the_class_sizes():
    bent = jax.tree.map(lambda x: 2 * x, postnet.initial_flows(KEY, 3, 6, 2))
    axis = np.linspace(-14, 14, 701, dtype=np.float32)
    grid, cell = np.stack(np.meshgrid(axis, axis), axis=-1), (axis[1] - axis[0]) ** 2
    state = postnet.PostnetState(None, bent, np.array([1.0, 10, 300]), 0.0, 1.0, 0.0)
    evidence = np.exp(np.float64(postnet.log_evidence(state, grid)))
    np.testing.assert_allclose(evidence.sum(axis=(0, 1)) * cell, state.counts, rtol=2e-3)
    normal = stats.norm.pdf(grid).prod(axis=-1)
    assert np.abs(evidence[..., 0] - normal).sum() * cell > 0.3


def test_disagreement_is_least_when_the_other_classes_share_the_probability():
    losses = disagreement_loss(
        jnp.array([[-30.0, 0, 0], [-30, 1, 0], [0, 0, 0]]), jnp.zeros(3, int)
    )
    np.testing.assert_allclose(losses, [np.log(2), np.log(1 + np.e) - 0.5, np.log(3)], rtol=1e-5)


@pytest.mark.slow
def test_detectron_keeps_its_level_and_finds_a_shift():
    inputs, labels = blobs(100, seed=0, width=24)
    fitted = LogisticRegression().fit(inputs, labels)
    params = {"kernel": np.float32(fitted.coef_.T), "bias": np.float32(fitted.intercept_)}
    schedule = Schedule(5, 128, 128, learning_rate=0.1, one_cycle=False, weight_decay=0.0)
    test = make_detectron(lambda p, x: x @ p["kernel"] + p["bias"], params, inputs, schedule)

    def runs(seeds, spread=1):
        scale = np.where(np.arange(24) > 2, spread, 1)  # Off the axes that the classes lie on.
        return np.array([test(jax.random.key(s), scale * blobs(10, s, 24)[0]) for s in seeds]).T

    statistics = runs(range(1, 60)), runs(range(100, 160)), runs(range(200, 210), spread=6)
    for calibration, ordinary, shifted in zip(*statistics, strict=True):
        assert np.mean(conformal_p_values(ordinary, calibration) <= 0.1) <= 0.2
        assert np.mean(conformal_p_values(shifted, calibration) <= 0.1) >= 0.8
