import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import series

from bnnood.data.dependence import Dependence, find_dependence


@given(st.integers(20, 5000), st.integers(0, 2**32 - 1), st.booleans())
def test_splits_partition_the_rows(count, seed, calibrate):
    splits = Dependence(np.arange(count)).splits(seed, calibrate=calibrate)
    assert sorted(np.concatenate(splits)) == list(range(count))
    assert len(splits.calibration) == (count // 4 if calibrate else 0)
    assert len(splits.training) > count / 2


@given(st.lists(st.integers(7, 300), min_size=3, max_size=30), st.integers(0, 99))
def test_no_group_crosses_a_split(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts = [set(groups[rows]) for rows in Dependence(groups).splits(seed)]
    assert all(parts)
    assert sum(map(len, parts)) == len(sizes)


def sorted_by_class(rng, classes, separation):
    labels = np.sort(rng.integers(0, classes, 1000))
    return separation * rng.normal(size=(classes, 8))[labels] + rng.normal(size=(1000, 8)), labels


def sorted_by_a_column(rng, noise):
    x = np.sort(rng.normal(size=(1000, 1)), axis=0)
    return np.c_[x, np.c_[2 * x, x**2, 0 * x] + noise * rng.normal(size=(1000, 3))]


@pytest.mark.parametrize("seed", range(3))
def test_independent_rows_are_left_alone_however_they_are_sorted(seed):
    rng = np.random.default_rng(seed)
    tables = [sorted_by_class(rng, count, size)[0] for count in (2, 8) for size in (0.5, 2, 6)]
    tables += [sorted_by_a_column(rng, noise) for noise in (0.01, 0.1, 1)]
    tables += [rng.poisson(1, (1000, 8)), rng.lognormal(0, 2, (1000, 8))]
    found = [find_dependence(table) for table in tables]
    rows, labels = sorted_by_class(rng, 50, 100)
    found.append(find_dependence(rows, classes=labels))
    assert [(x.series, x.groups.max()) for x in found] == [(None, 999)] * len(found)


def test_one_drifting_column_among_noise_is_a_series():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 8))
    rows[:, 0] += np.cumsum(rng.normal(0, 0.2, 400)) + np.linspace(0, 8, 400)
    assert find_dependence(rows).series is not None


@pytest.mark.parametrize("memory", [0.5, 0.9])
def test_spans_are_those_of_the_autoregression(memory):
    rows = series(20_000, memory, seed=0)
    spans = find_dependence(rows).spans(rows)
    assert spans.mean() == pytest.approx((1 + memory) / (1 - memory), rel=0.15)


def test_the_span_of_copies_is_their_number():
    rows = np.repeat(np.random.default_rng(0).normal(size=(30, 4)), 7, axis=0)
    np.testing.assert_allclose(Dependence(np.arange(210) // 7).spans(rows), 7, rtol=1e-4)


def test_a_fold_of_a_series_hides_all_its_relatives_and_part_of_each_class():
    classes = np.arange(1000) // 250
    dependence = find_dependence(series(1000, 0.8, seed=0), classes=classes)
    folds = list(dependence.folds(30, seed=0))
    assert sorted(np.concatenate([fold.rows for fold in folds])) == list(range(1000))
    for rows, is_hidden in folds:
        assert not dependence.are_related(rows, np.flatnonzero(~is_hidden)).any()
        assert set(classes[~is_hidden]) == {0, 1, 2, 3}
    assert dependence.are_related(np.array([500]), np.array([495, 505])).all()
