import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from bnnood import BnnoodError, arht_test
from bnnood.stats import arht_statistic, pooled_covariance
from bnnood.stats.arht import arht, choose_ridge, compare
from bnnood.stats.moments import accumulate, moments_of
from bnnood.stats.one_observation import fit_whitened, whitened_statistic
from bnnood.stats.precision import in_float64
from bnnood.stats.tridiagonal import tridiagonal_statistic
from bnnood.stats.two_sample import maximum_tail

FIXTURES = Path(__file__).parents[1] / "fixtures"
EXPECTED = json.loads((FIXTURES / "arht_expected.json").read_text())


@pytest.mark.parametrize("case", EXPECTED)
def test_matches_the_r_package(case):
    with np.load(FIXTURES / "arht_inputs.npz") as inputs:
        result = arht_test(inputs[f"{case}_x"], inputs[f"{case}_y"])
    assert not jax.config.jax_enable_x64
    for field in ("ridge", "theta1", "theta2", "statistic"):
        np.testing.assert_allclose(getattr(result, field), EXPECTED[case][field], rtol=1e-8)
    assert result.p_value == pytest.approx(EXPECTED[case]["p_value"], abs=0.005)


@pytest.mark.parametrize("case", EXPECTED)
def test_the_pure_statistic_matches_the_r_package_and_the_test(case):
    with np.load(FIXTURES / "arht_inputs.npz") as inputs:
        x, y = inputs[f"{case}_x"], inputs[f"{case}_y"]
    expected = EXPECTED[case]["statistic"][0]
    assert in_float64(arht_statistic, x, y) == pytest.approx(arht_test(x, y).statistic[0], rel=1e-9)
    assert jax.jit(arht_statistic)(x, y) == pytest.approx(expected, rel=1e-3, abs=1e-3)
    only_that_ridge = jnp.array(EXPECTED[case]["ridge"][:1])
    assert jax.jit(arht_statistic)(x, y, only_that_ridge) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("ridges", [None, (0.1, 1.0, 10.0)])
@pytest.mark.parametrize("rows", [30, 4])
@pytest.mark.slow
def test_the_gradient_matches_finite_differences_with_dead_columns(rows, ridges):
    rng = np.random.default_rng(0)
    x, y, direction = rng.normal(size=(3, rows, 12))
    x[:, 3:6] = y[:, 3:6] = 0

    def statistic(x):
        return arht_statistic(x, y + 0.3, ridges)

    step = 1e-6
    with jax.enable_x64(True):
        difference = statistic(x + step * direction) - statistic(x - step * direction)
        slope = float(difference) / (2 * step)
        forwards = float(jax.jit(lambda x: jax.jvp(statistic, (x,), (direction,))[1])(x))
    assert forwards == pytest.approx(slope, rel=1e-5)
    assert np.sum(jax.jit(jax.grad(statistic))(x) * direction) == pytest.approx(slope, rel=1e-2)


def test_the_statistic_maps_over_samples_and_checks_their_shapes():
    x, *batches = np.random.default_rng(0).normal(size=(4, 12, 6))
    mapped = jax.vmap(arht_statistic, (None, 0))(x, np.array(batches))
    np.testing.assert_allclose(mapped, [arht_test(x, y).statistic[0] for y in batches], atol=1e-3)
    for arguments in [(x, x[:, :2]), (x, x[0]), (x[:1], x[:1]), (x, x, 0.1), (x, x[:0])]:
        with pytest.raises(AssertionError, match="Chex"):
            arht_statistic(*arguments)


@pytest.mark.parametrize("width", [20, 120])
@pytest.mark.slow
def test_keeps_its_level_under_the_null(width):
    rng = np.random.default_rng(0)
    mixing = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(*[np.arange(width)] * 2)))
    samples = (rng.normal(size=(90, width)) @ mixing.T for _ in range(400))
    rejected = np.mean([arht_test(sample[:50], sample[50:]).p_value <= 0.05 for sample in samples])
    assert abs(rejected - 0.05) < 2.5 * np.sqrt(0.05 * 0.95 / 400)


@given(st.floats(-3, 7))
def test_tail_of_the_maximum_at_both_extremes_of_correlation(threshold):
    tail = stats.norm.sf(threshold)
    assert maximum_tail(threshold, np.ones((3, 3))) == pytest.approx(tail, rel=2e-3)
    assert maximum_tail(threshold, np.eye(3)) == pytest.approx(1 - (1 - tail) ** 3, rel=2e-3)


@given(st.integers(-8, 8), st.integers(0, 99))
def test_units_rotation_and_order_do_not_matter(power, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, 12, 6)) * np.arange(1, 7)
    change = np.linalg.qr(rng.normal(size=(6, 6)))[0] * 10.0**power
    expected = arht_test(x, y).statistic
    np.testing.assert_allclose(arht_test(y @ change, x @ change).statistic, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.array([[0, 1], [np.nan, 2.0]]), "row 1 of x"),
        (np.ones((1, 2)), "at least 2 rows"),
        (np.ones(5), "shape"),
        (np.eye(3), "3 columns but y has 2"),
        (np.ones((4, 2)), "constant"),
        ([["a", "b"]], "real numbers"),
    ],
)
def test_bad_samples_are_explained(x, message):
    with pytest.raises(BnnoodError, match=message):
        arht_test(x, np.zeros((4, 2)))


def test_theta2_survives_float32_at_a_large_ridge():
    arguments = (np.linspace(0.1, 2, 50), np.array(0.3), np.array([1e4]), np.ones(3))
    exact = in_float64(choose_ridge, *arguments).theta2
    np.testing.assert_allclose(jax.jit(choose_ridge)(*arguments).theta2, exact, rtol=1e-4)


@given(st.lists(st.sampled_from([1, 2, 7]), min_size=2, max_size=6), st.floats(-1e8, 1e8))
def test_streamed_moments_equal_numpys_at_any_offset(sizes, offset):
    rows = np.random.default_rng(0).normal(size=(sum(sizes), 3)) + offset
    total = None
    for chunk in np.split(rows, np.cumsum(sizes)[:-1]):
        total = accumulate(total, chunk)
    np.testing.assert_allclose(total.mean, rows.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(total.scatter / (total.size - 1), np.cov(rows.T), atol=1e-6)


def test_pooled_covariance_weights_by_degrees_of_freedom():
    x, y = np.split(np.random.default_rng(0).normal(size=(14, 3)), [4])
    expected = (3 * np.cov(x.T) + 9 * np.cov(y.T)) / 12
    np.testing.assert_allclose(pooled_covariance(x, y), expected, atol=1e-5)


def test_whitened_form_equals_the_full_statistic_on_a_badly_scaled_sample():
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(60, 10)) * np.geomspace(0.1, 300, 10)).astype(np.float32)
    reference, ridges = accumulate(None, rows[:55]), np.array([0.01, 0.05, 0.1])
    whitened = fit_whitened(reference.size[None], reference.mean[None], reference.scatter, ridges)

    def full(reference, row):
        return arht(compare(reference, moments_of(row[None])), ridges, np.ones(3)).statistic

    expected = [in_float64(full, reference, row) for row in rows[55:]]
    np.testing.assert_allclose(whitened_statistic(whitened, rows[55:]), expected, atol=1e-4)


@given(st.integers(-6, 3), st.sampled_from([(40, 9), (5, 30), (9, 1)]), st.integers(0, 99))
def test_tridiagonal_form_equals_the_eigenvalues_at_any_scale_and_rank(power, shape, seed):
    # With more columns than rows and a negligible ridge, theta2 is rounding error in either form.
    assume(shape[0] > shape[1] or power <= 0)
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, *shape)) * np.geomspace(1, 0.01, shape[1]) * 10.0**power
    x[:, 3:5] = y[:, 3:5] = 0
    moments, ridges = (accumulate(None, x), accumulate(None, y)), np.array([0.01, 0.05, 0.1])
    expected = in_float64(arht, in_float64(compare, *moments), ridges, np.ones(3)).statistic
    found = in_float64(tridiagonal_statistic, *moments, ridges)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
