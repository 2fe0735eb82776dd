import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnood.stats.one_observation import fit_ridge_whitening, quickest, single_statistic, whiten


@given(shape=st.sampled_from([(5, 20), (40, 20), (20, 20)]), ridge=st.floats(0.05, 50))
def test_the_squared_length_is_the_regularised_quadratic_form(shape, ridge):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=shape) * rng.uniform(0.1, 3, 20)
    points = rng.normal(size=(4, 20))
    whitening = fit_ridge_whitening(rows, len(rows), np.array([ridge]))
    solved = np.linalg.solve(rows.T @ rows / len(rows) + ridge * np.eye(20), points.T)
    lengths = np.sum(np.square(whiten(whitening, points)), axis=-1)
    np.testing.assert_allclose(lengths, np.sum(points.T * solved, axis=0), rtol=1e-3)


def test_new_gaussian_rows_get_a_standard_normal_statistic():
    rows, new = np.split(np.random.default_rng(0).normal(size=(2200, 300)), [200])
    whitening = fit_ridge_whitening(rows, 200, np.array([1.0]))
    statistic = single_statistic(whitening, np.sum(np.square(whiten(whitening, new)), axis=-1))
    assert abs(statistic.mean()) < 0.2
    assert abs(statistic.std() - 1) < 0.1


@pytest.mark.parametrize("width", [7, 300])
def test_a_folds_whitening_and_the_quickest_form_solve_the_same_system(width):
    rng = np.random.default_rng(0)
    residuals = rng.normal(size=(400, width)) @ rng.normal(size=(width, width))
    points = np.float32(rng.normal(size=(5, width)))
    whole = fit_ridge_whitening(residuals, 400, np.array([0.5]))
    system = residuals.T @ residuals / 400 + 0.5 * np.eye(width)
    expected = np.sum(points * np.linalg.solve(system, points.T).T, axis=1)
    for whitening in (quickest(whole), fit_ridge_whitening(residuals, 400, whole.null)):
        assert whitening.shrinkage is None
        np.testing.assert_allclose(np.sum(whiten(whitening, points) ** 2, -1), expected, rtol=1e-4)
