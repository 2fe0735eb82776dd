import pickle

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from synthetic import blobs, stripes

import bnnood
from bnnood.nn import sampler
from bnnood.ood.calibration import Calibration, Ties


def one_by_one(detector, inputs):
    return np.array([detector.score(one[None]).p_value[0] for one in inputs])


def test_a_calibration_image_ties_with_itself_when_it_comes_alone(image_detector):
    images, _ = stripes(40, seed=5)
    detector = image_detector.recalibrate(images)
    np.testing.assert_allclose(np.sort(one_by_one(detector, images)), np.arange(2, 42) / 41)


def test_rows_that_repeat_get_one_p_value_alone_and_in_a_batch():
    rows = np.random.default_rng(0).integers(0, 3, (340, 3))
    detector = bnnood.fit(rows[:300])
    np.testing.assert_array_equal(
        one_by_one(detector, rows[300:]), detector.score(rows[300:]).p_value
    )


@given(st.floats(0, 3e-5), st.integers(-20, 20))
def test_rounding_breaks_no_tie_and_moves_no_other_score(error, power):
    unit = 10.0**power
    ties = Ties.among(Calibration(unit * np.array([0, 1, 2, 2, 3.0])))
    for tied in unit * np.arange(4):
        assert ties.settle(np.array([tied + unit * error])) == tied
    batch = unit * (np.array([1, 2, 2.01, 9]) + error)
    np.testing.assert_array_equal(ties.settle(batch), [batch[0], 2 * unit, *batch[2:]])


def test_a_warm_call_places_and_draws_nothing(embedding_detector, monkeypatch):
    row = blobs(1, seed=3)[0]
    expected = embedding_detector.score(row).score
    copy = pickle.loads(pickle.dumps(embedding_detector))
    assert copy.score(row).score == expected
    monkeypatch.delattr(jax, "device_put")
    monkeypatch.delattr(sampler, "_draw_groups")
    assert embedding_detector.score(row).score == expected
