import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bnnood.data.dependence import find_dependence


@given(st.integers(20, 5000), st.integers(0, 2**32 - 1), st.booleans())
def test_splits_partition_the_rows(count, seed, calibrate):
    splits = find_dependence(count).splits(seed, calibrate=calibrate)
    assert sorted(np.concatenate(splits)) == list(range(count))
    assert len(splits.calibration) == (count // 4 if calibrate else 0)
    assert len(splits.training) > count / 2


@given(st.lists(st.integers(7, 300), min_size=3, max_size=30), st.integers(0, 99))
def test_no_group_crosses_a_split(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts = [set(groups[rows]) for rows in find_dependence(len(groups), groups).splits(seed)]
    assert all(parts)
    assert sum(map(len, parts)) == len(sizes)
