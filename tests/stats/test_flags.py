from itertools import combinations_with_replacement

import jax
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from bnnood import BnnoodError, flag
from bnnood.stats.conformal import conformal_p_values
from bnnood.stats.flags import Rule, apply_rule

P_VALUES = st.lists(st.floats(0, 1).map(lambda p: p**4), min_size=1, max_size=30).map(np.array)


@given(P_VALUES, st.floats(0.01, 0.5), st.sampled_from(["bh", "by"]))
def test_fdr_procedures_match_scipy(p, level, procedure):
    adjusted = false_discovery_control(p, method=procedure)
    assume(not np.isclose(adjusted, level, rtol=1e-9).any())
    np.testing.assert_array_equal(flag(p, fdr=level, procedure=procedure), adjusted <= level)


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert flag([0.04, 0.012, 0.016, 0.5], fwer=0.05).tolist() == [False, True, True, False]
    assert not flag([0.03, 0.04], fwer=0.05).any()


def test_storey_gains_power_when_outliers_are_common():
    # The ordinary share is estimated as (1 + 1) / (10 * 0.5), so the ninth threshold is 0.1125.
    p = [0.11] * 9 + [0.9]
    assert flag(p, fdr=0.05).sum() == 0
    assert flag(p, fdr=0.05, procedure="storey").sum() == 9


@given(st.lists(st.integers(0, 5), min_size=2, max_size=40), st.floats(0, 1))
def test_leave_one_out_p_values_are_valid_even_with_ties(scores, level):
    scores = np.array(scores, float)
    p = [conformal_p_values(s, np.delete(scores, i)) for i, s in enumerate(scores)]
    assert np.mean(np.array(p) <= level) <= level + 1e-12
    assert min(p) == np.mean(scores == scores.max())


@pytest.mark.parametrize(("calibrated", "ordinary", "outliers"), [(19, 3, 3), (9, 4, 6), (3, 6, 9)])
def test_storey_holds_its_level_exactly_on_few_calibration_scores(calibrated, ordinary, outliers):
    """Every way to rank the ordinary inputs among the calibration scores is equally likely."""
    grid = np.arange(1, calibrated + 2) / (calibrated + 1)
    batches = list(combinations_with_replacement(grid, ordinary))
    for level in (0.1, 0.2):
        rule = Rule("fdr", level, "storey")
        shares = []
        for batch in batches:
            flags = apply_rule(rule, np.array([*batch, *[grid[0]] * outliers]), calibrated)
            shares.append(flags[:ordinary].sum() / max(flags.sum(), 1))
        assert np.mean(shares) <= level + 1e-12


def test_p_values_can_be_traced_and_mapped():
    scores = np.array([[0.0, 2.0, 9.0], [1.0, 1.5, 3.0]])
    mapped = jax.jit(jax.vmap(conformal_p_values, (0, None)))(scores, np.array([3.0, 1.0, 2.0]))
    np.testing.assert_array_equal(mapped, [[1, 0.75, 0.25], [1, 0.75, 0.5]])
    with pytest.raises(AssertionError, match="rank"):
        conformal_p_values(scores, scores)


def test_a_p_value_equal_to_its_threshold_is_flagged():
    assert flag([1 / 60, 1, 1], fdr=0.05, calibration_size=59)[0]


@pytest.mark.parametrize(
    ("p", "level", "needed"),
    [([1 / 11], {"alpha": 0.01}, "99"), ([1 / 11] * 4, {"fwer": 0.1}, "39")],
)
def test_an_unreachable_level_names_the_calibration_size_it_needs(p, level, needed):
    with pytest.raises(BnnoodError, match=f"no input can be flagged.* needs {needed} calibration"):
        flag(p, **level, calibration_size=10)
    assert flag([1 / (int(needed) + 1)] * len(p), **level, calibration_size=int(needed)).all()


@pytest.mark.parametrize(
    ("p", "arguments", "message"),
    [
        ([0.1], {}, "exactly one"),
        ([0.1], {"fdr": 0.1, "alpha": 0.1}, "exactly one"),
        ([0.1], {"fdr": 5}, "between 0 and 1"),
        ([0.1], {"fwer": 0.1, "procedure": "bh"}, "holm"),
        ([0.1, np.nan], {"fdr": 0.1}, "p-value 1 is nan"),
        ([[0.1]], {"fdr": 0.1}, "shape"),
    ],
)
def test_bad_arguments_are_explained(p, arguments, message):
    with pytest.raises(BnnoodError, match=message):
        flag(p, **arguments)
