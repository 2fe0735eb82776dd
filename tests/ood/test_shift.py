"""Has the batch as a whole shifted, and why?"""

import json
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from synthetic import orders

import bnnood
from bnnood.ood.sample import Sample, narrowed, sample_of, sampled_places, thinned
from bnnood.ood.scoring.shift import Names, Side, compare_batch
from bnnood.runtime.tiles import join_rows
from bnnood.stats import permutation
from experiments import shift_level

CENTRES = 1.5 * np.random.default_rng(0).normal(size=(20, 40))


def classes_of(count, seed, among=20):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, among, count)
    return CENTRES[labels] + rng.standard_t(6, (count, 40)), labels


@pytest.fixture(scope="module")
def detector():
    return bnnood.fit(*classes_of(800, seed=0), epochs=2)


def test_four_of_twenty_classes_is_a_changed_mix(detector):
    shifts = [detector.score(classes_of(200, seed, among=4)[0]).shift for seed in range(1, 6)]
    assert [(shift.p_value, shift.cause) for shift in shifts] == [(0.0005, "class mix")] * 5
    assert "went from" in shifts[0].detail


def test_a_few_strangers_are_unfamiliar_inputs(detector):
    rows = classes_of(200, seed=1)[0]
    rows[:20] = 2 * np.random.default_rng(9).normal(size=(20, 40))
    assert detector.score(rows).shift.cause == "unfamiliar inputs"


def test_a_small_move_of_every_input_is_drift(detector):
    result = detector.score(classes_of(200, seed=1)[0] + 0.15)
    assert (result.shift.cause, result.flag(alpha=0.05).mean() < 0.12) == ("drift", True)


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda frame: frame.assign(age=frame["age"] + 6), "age"),
        (lambda frame: frame.assign(age=frame["age"] * 12), "age"),
        (lambda frame: frame.assign(age=40 + (frame["age"] - 40) / 3), "age"),
        (lambda frame: frame.replace({"region": {"east": "north"}}), "region"),
    ],
)
def test_a_table_names_the_column_that_drifted(orders_detector, change, column):
    shift = orders_detector.score(change(orders(200, seed=3))).shift
    assert (shift.cause, shift.columns) == ("drift", (column,))


def test_the_order_of_the_rows_does_not_matter(orders_detector):
    rows = orders(60, seed=4)
    shift = orders_detector.score(rows).shift
    assert (shift.cause, shift) == (None, orders_detector.score(rows[::-1]).shift)


@pytest.mark.slow
def test_ordinary_batches_keep_the_level_and_a_changed_mix_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(permutation, "PERMUTATIONS", 199)
    shift_level.run(shift_level.Preset(600, 40, (20, 300)), None, tmp_path, 0)
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    rejected = sum(40 * row["rejected"] for row in rows if row["classes"] == 20)
    assert rejected <= binom.ppf(0.995, 160, 0.05)
    assert [row["as_mix"] > 0.9 for row in rows if row["classes"] == 4] == [True, True]


def test_a_column_of_many_rare_categories_is_no_shift():
    def with_codes(count, seed):
        codes = np.random.default_rng(seed).integers(0, 100, count)
        return orders(count, seed).assign(code=[f"c{code}" for code in codes])

    assert bnnood.fit(with_codes(300, 0)).score(with_codes(600, 1)).shift.p_value > 0.05


@given(st.lists(st.integers(0, 2), min_size=2, max_size=12), st.integers(0, 99))
def test_permutations_keep_each_stratum_s_count(strata, seed):
    strata = np.array(strata)
    is_batch = np.random.default_rng(seed).random(len(strata)) < 0.5
    members = permutation.memberships(is_batch, strata)
    np.testing.assert_allclose(members @ np.eye(3)[strata], 0, atol=1e-5)
    np.testing.assert_allclose(members[1:].mean(axis=0), 0, atol=0.06)


def test_the_permutation_p_value_is_that_of_fishers_exact_test():
    from scipy.stats import fisher_exact

    is_batch = np.arange(40) < 15
    feature = np.isin(np.arange(40), [*range(8), *range(20, 27)])
    sums = permutation.memberships(is_batch, np.zeros(40)) @ feature.astype(np.float32)
    exact = fisher_exact([[8, 7], [7, 18]], "greater").pvalue
    assert permutation.p_value(sums) == pytest.approx(exact, abs=0.02)


@given(st.lists(st.integers(0, 6000), max_size=4), st.sampled_from([3, 700]))
def test_a_sample_does_not_depend_on_how_its_rows_came(cuts, width):
    rows = np.arange(6000.0)[:, None] * np.ones(width)
    found = sample_of(rows[:0])
    for piece in np.split(np.arange(6000), sorted(cuts)):
        own = piece[sampled_places(piece)]
        found = thinned(join_rows([found, Sample(own, narrowed(rows[own]))]))
    whole = sample_of(rows)
    np.testing.assert_array_equal(found.points, whole.points)
    assert whole.points.shape == (2500, min(width, 512))
    assert np.bincount(whole.rows % 10).min() > 230


def test_a_quarter_of_strangers_is_not_called_drift_though_the_rest_has_moved():
    rng = np.random.default_rng(0)
    ordinary = Side(rng.random(100), np.zeros(100, int), rng.normal(size=(100, 8)))
    scores = np.concatenate([np.linspace(0.1, 0.7, 12), np.full(4, 10.0)])
    batch = Side(scores, np.zeros(16, int), rng.normal(2, size=(16, 8)))
    assert compare_batch(ordinary, batch, Names(), False).cause == "unfamiliar inputs"


def test_the_size_is_the_move_in_standard_deviations_at_any_batch_size():
    rng = np.random.default_rng(0)

    def size(count, move):
        ordinary, batch = (
            Side(np.arange(n), np.zeros(n, int), 7 * rng.normal(size=(n, 30))) for n in (400, count)
        )
        batch.points[:, 0] += 7 * move
        return compare_batch(ordinary, batch, Names(), False).size

    with patch.object(permutation, "PERMUTATIONS", 19):
        for count in (20, 500):
            assert np.median([size(count, 0) for _ in range(5)]) == 0
            for move in (3, 40):
                assert size(count, move) == pytest.approx(move, rel=0.2)


def test_one_wild_cell_is_no_large_shift(orders_detector):
    rows = orders(200, seed=3)
    rows.loc[0, "weight"] = -9999
    assert orders_detector.score(rows).shift.size < 0.3


def test_the_frame_is_in_each_column_s_own_units(orders_detector):
    before, rows = orders(400, seed=0), orders(200, seed=3)
    rows = rows.assign(age=rows["age"] + 12, region="north", price=rows["price"] * 2)
    frame = orders_detector.score(rows).shift.to_frame()
    assert (set(frame.index[:2]), sorted(frame.index)) == ({"age", "region"}, sorted(rows))
    assert frame.loc["region", ["measure", "now"]].tolist() == ["share of north", 1]
    numbers = ["age", "price", "weight", "gift"]
    np.testing.assert_allclose(frame.loc[numbers, "now"], rows[numbers].mean(), rtol=1e-4)
    np.testing.assert_allclose(frame.loc[numbers, "before"], before[numbers].mean(), rtol=1e-4)
    assert frame.loc["age", "change"] == pytest.approx(12, abs=2)


def test_a_changed_mix_puts_its_classes_first(detector):
    rows, labels = classes_of(200, seed=1, among=4)
    frame = detector.score(rows).shift.to_frame()
    shares = frame.loc[[f"class {label}" for label in range(4)], "now"]
    assert set(frame.index[:4]) == set(shares.index)
    np.testing.assert_allclose(shares, np.bincount(labels) / 200, atol=0.02)


def test_columns_that_all_moved_past_their_range_are_still_told_apart(orders_detector):
    rows = orders(100, seed=3)
    moved = rows.assign(
        weight=rows["weight"] + 10,
        postage=rows["postage"] + 200,
        age=rows["age"] + 300,
        region="north",
        version=4,
    )
    shift = orders_detector.score(moved).shift
    assert (shift.cause, shift.columns[:3]) == ("drift", ("postage", "age", "weight"))


def test_a_batch_that_is_all_flagged_is_no_changed_mix():
    """It lands on a class with one calibration input, so that nothing shows within the class."""
    rng = np.random.default_rng(0)
    ordinary = Side(rng.random(100), (np.arange(100) == 0).astype(int), rng.normal(size=(100, 4)))
    batch = Side(5 + rng.random(30), np.ones(30, int), rng.normal(9, size=(30, 4)))
    assert compare_batch(ordinary, batch, Names(), False, flagged=1).cause == "unfamiliar inputs"
