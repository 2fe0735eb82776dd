import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Dirichlet, kl_divergence
from scipy import stats
from scipy.special import softmax

from bnnood.stats import dirichlet, uncertainty
from experiments.lib.ranking import calibration_error


def concentrations(lowest, highest, fewest=2, most=6):
    powers = st.lists(st.floats(lowest, highest), min_size=fewest, max_size=most)
    return powers.map(lambda values: 10 ** np.array(values))


@given(concentrations(-2, 9))
def test_differential_entropy_matches_scipy_in_float32(concentration):
    expected = stats.dirichlet(concentration).entropy()
    assert dirichlet.differential_entropy(concentration) == pytest.approx(expected, 1e-4, 1e-3)


@given(concentrations(-1, 2, 3, 3), concentrations(-1, 2, 3, 3))
def test_kl_matches_numpyro(first, second):
    expected = float(kl_divergence(Dirichlet(first), Dirichlet(second)))
    assert dirichlet.kl(first, second) == pytest.approx(expected, 1e-3, 1e-3)


@pytest.mark.parametrize("scale", [1, 30, 1000])
def test_mutual_information_agrees_with_that_of_sampled_probabilities(scale):
    concentration = scale * np.array([5.0, 2, 1])
    draws = np.random.default_rng(0).dirichlet(concentration, 200_000)
    expected = stats.entropy(draws.mean(axis=0)) - stats.entropy(draws, axis=1).mean()
    assert dirichlet.mutual_information(concentration) == pytest.approx(expected, rel=0.01)


def test_mutual_information_of_draws_is_entropy_less_expected_entropy():
    logits = 2 * np.random.default_rng(0).normal(size=(7, 20, 4))
    p = softmax(logits, axis=-1)
    expected = stats.entropy(p.mean(axis=1), axis=-1) - stats.entropy(p, axis=-1).mean(axis=1)
    np.testing.assert_allclose(uncertainty.mutual_information(logits), expected, rtol=1e-4)


def test_calibration_error_by_hand():
    confidence, correct = np.array([1, 0.96, 0.5, 0.5]), np.array([True, False, True, True])
    assert calibration_error(confidence, correct) == pytest.approx((0.48 + 0.5) / 2)
