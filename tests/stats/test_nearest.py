import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bnnood.runtime import rowwise
from bnnood.stats.nearest import largest, nearest_unrelated


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 300), st.sampled_from([0.0, 1e3]))
def test_it_agrees_with_all_the_distances(seed, group_count, offset):
    rng = np.random.default_rng(seed)
    points = np.float32(rng.normal(size=(300, 5)) + offset)
    groups, bank = rng.integers(0, group_count, 300), rng.permutation(300)[:12]
    found = nearest_unrelated(points, groups, bank, 8)
    every = np.where(groups[:, None] == groups[bank], np.inf, cdist(points, points[bank]))
    np.testing.assert_allclose(found.distances, np.sort(every)[:, :8], atol=1e-3)
    assert not np.any((groups[found.rows] == groups[:, None]) & np.isfinite(found.distances))


@given(st.integers(0, 1000), st.sampled_from([1, 5, 40]), st.sampled_from([3, 10**6]))
def test_numpy_picks_the_values_that_xla_does(seed, count, distinct):
    values = np.random.default_rng(seed).integers(0, distinct, (7, 60)).astype(np.float32)
    expected, expected_places = jax.lax.top_k(values, count)
    found, places = largest(values.copy(), count)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.take_along_axis(values, places, axis=1), expected)
    if count <= 5:  # Among tied neighbours, a saved detector must keep choosing the first.
        np.testing.assert_array_equal(places, expected_places)


@pytest.mark.parametrize("least_compiled", [0, np.inf], ids=["XLA", "NumPy"])
def test_short_distances_keep_their_digits_far_from_the_centre(least_compiled, monkeypatch):
    for name in ("_LARGE_STATE", "_WORTH_COMPILING"):
        monkeypatch.setattr(rowwise, name, least_compiled)
    rng = np.random.default_rng(0)
    originals = 100 * rng.normal(size=(50, 64))
    points = np.float32(np.r_[originals, originals + 0.01 * rng.normal(size=(50, 64))])
    each = np.arange(100)
    found = nearest_unrelated(points, each, each, 20)
    np.testing.assert_allclose(found.distances, np.sort(cdist(points, points))[:, 1:21], rtol=1e-3)
