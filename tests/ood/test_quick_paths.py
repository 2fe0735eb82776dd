"""What makes tables quick changes no result."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.utils import compute_sample_weight
from synthetic import blobs
from threadpoolctl import threadpool_info, threadpool_limits

import bnnood
from bnnood.ood.views import VIEWS, confidence
from bnnood.ood.views.space import place
from bnnood.ood.views.view import Context
from bnnood.runtime import backend, rowwise
from bnnood.stats.permutation import mid_ranks

TABLE, CLASSES = blobs(400, seed=0)
EMBEDDINGS = np.random.default_rng(0).normal(size=(400, 40)) + CLASSES[:, None]


@pytest.mark.parametrize("rows", [TABLE, EMBEDDINGS], ids=["table", "embeddings"])
def test_numpy_xla_and_views_that_share_nothing_give_one_score(rows, monkeypatch, tmp_path):
    new = np.r_[rows[300:], rows[300:] + 2]
    detector = bnnood.fit(rows[:300], CLASSES[:300], epochs=1)
    detector.save(tmp_path / "guard")
    expected = detector.score(new)

    monkeypatch.setattr(rowwise, "_LARGE_STATE", 0)
    for name, view in VIEWS.items():
        monkeypatch.setitem(VIEWS, name, view._replace(basis=None))
    found = bnnood.load(tmp_path / "guard").score(new)
    for name, part in expected.reasons.items():
        np.testing.assert_allclose(found.reasons[name], part, rtol=1e-3, atol=1e-3)
    np.testing.assert_array_equal(found.nearest, expected.nearest)


@pytest.mark.skipif(not backend.on_cpu(), reason="An accelerator runs compiled code.")
def test_an_unlabelled_table_compiles_nothing_and_loads_no_slow_library():
    script = """
import sys, jax, numpy, bnnood
events = []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
rows = numpy.random.default_rng(0).normal(size=(400, 6))
bnnood.fit(rows[:200]).score(rows[200:]).flag()
print(*events, *sys.modules)
"""
    seen = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "/jax/core/compile/backend_compile_duration" not in seen
    assert not {"scipy.stats", "sklearn", "pandas"} & set(seen)


def test_threads_that_score_at_once_leave_blas_as_it_was(embedding_detector):
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(embedding_detector.score, [TABLE] * 12))
        assert threadpool_info() == before
    np.testing.assert_array_equal([x.score for x in results], [results[0].score] * 12)


@given(arrays(np.float32, (17, 3), elements=st.sampled_from([-np.inf, -1.5, -0.0, 0, 2, 1e9])))
def test_mid_ranks_are_scipys(rows):
    np.testing.assert_array_equal(mid_ranks(rows), rankdata(rows, axis=0))


@pytest.mark.parametrize("count", [30, 400], ids=["wide", "tall"])
def test_the_claims_are_scikit_learns_ridge_regression(count):
    rows, classes = np.float32(EMBEDDINGS[:count]), CLASSES[:count]
    claims = confidence.fit(rows, Context(classes), None)
    weights = compute_sample_weight("balanced", classes) / count
    targets = np.eye(classes.max() + 1)[classes]
    expected = Ridge().fit(place(claims.space, rows), targets, weights)
    np.testing.assert_allclose(claims.slopes, expected.coef_.T, atol=1e-5)
    np.testing.assert_allclose(claims.intercepts, expected.intercept_, atol=1e-5)


@pytest.mark.parametrize(("width", "step"), [(24, 1e-9), (12, 1.0), (100, 1e-9)])
def test_a_score_does_not_depend_on_the_rows_place_in_a_batch(width, step):
    rng = np.random.default_rng(0)
    rows = np.round(rng.normal(size=(1200, width)) / step)  # Coarse steps give tied neighbours.
    detector = bnnood.fit(rows[:500])
    order = rng.permutation(700)
    expected, found = detector.score(rows[500:]), detector.score(rows[500:][order])
    np.testing.assert_array_equal(found.score, expected.score[order])
    np.testing.assert_array_equal(found.nearest, expected.nearest[order])
