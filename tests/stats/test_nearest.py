import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from bnnood.stats.nearest import nearest_unrelated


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
