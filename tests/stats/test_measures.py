import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Normal, kl_divergence
from scipy import special, stats

from bnnood.nn.posterior import posterior_kl
from bnnood.stats.surprise import fit_surprise, surprise
from bnnood.stats.uncertainty import log_doubt, predictive_entropy
from experiments.lib.ranking import ranking_metrics


@given(st.integers(0, 999))
def test_gaussian_kl_matches_numpyro(seed):
    mu, rho, (mean, log_scale, *_) = np.random.default_rng(seed).normal(size=(3, 4))
    prior = Normal(mean, np.exp(log_scale))
    expected = kl_divergence(Normal(mu, np.logaddexp(0, rho)), prior).sum()
    found = posterior_kl({"w_mu": mu, "w_rho": rho}, prior.loc, prior.scale)
    assert found == pytest.approx(float(expected), rel=1e-4)


def test_entropy_and_doubt_are_of_the_mean_probabilities():
    logits = np.random.default_rng(0).normal(size=(5, 7, 3)) * 3
    mean = special.softmax(logits, axis=-1).mean(axis=1)
    np.testing.assert_allclose(predictive_entropy(logits), stats.entropy(mean, axis=1), rtol=1e-5)
    np.testing.assert_allclose(np.exp(log_doubt(logits)), 1 - mean.max(axis=1), rtol=1e-5)


def test_saturated_logits_still_order():
    logits = np.array([[[0, 40.0]], [[0, 1e4]]])
    assert log_doubt(logits)[0] > log_doubt(logits)[1]
    assert np.isfinite(predictive_entropy(logits)).all()


def test_surprise_of_an_exponential_variable_is_itself():
    ordinary = np.sort(np.random.default_rng(0).exponential(size=20_000))
    scores = np.array([0.5, 2, 6, 30])
    np.testing.assert_allclose(surprise(fit_surprise(ordinary), scores), scores, rtol=0.06)


@given(st.lists(st.integers(0, 3), min_size=3, max_size=50))
def test_surprise_is_finite_and_never_falls(ordinary):
    values = surprise(fit_surprise(np.array(ordinary, float)), np.linspace(-2, 6, 33))
    assert np.isfinite(values).all()
    assert np.all(np.diff(values) >= 0)
    assert values[-1] > values[-2]


@given(st.lists(st.integers(0, 3), min_size=3, max_size=50))
def test_rounding_next_to_tied_scores_barely_moves_the_surprise(ordinary):
    ordinary, tied = np.sort(np.array([0, 3, *ordinary], float)), np.arange(4.0)
    for error in (-1e-7, 1e-7):
        moved = surprise(fit_surprise(ordinary), tied + error)
        np.testing.assert_allclose(moved, surprise(fit_surprise(ordinary), tied), atol=1e-4)


def test_fpr95_names_its_positive_class():
    metrics = ranking_metrics(np.arange(1.0, 101), np.repeat([50.5, 200], [10, 90]))
    assert (metrics["fpr95_out"], metrics["fpr95_in"]) == (0.5, 0.1)


def test_a_constant_score_is_chance():
    metrics = ranking_metrics(np.ones(900), np.ones(100))
    assert (metrics["auroc"], metrics["aupr_in"], metrics["aupr_out"]) == (0.5, 0.9, 0.1)


def test_reversed_scores_are_never_flipped():
    assert ranking_metrics(np.array([2.0, 3]), np.array([0.0, 1]))["auroc"] == 0
