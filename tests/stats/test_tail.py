import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnood.stats.tail import chance_beyond, count_beyond_gap


@pytest.mark.parametrize("index", [0.5, 1.0])
def test_the_chance_is_that_of_a_pareto_tail(index):
    ordinary = np.random.default_rng(0).pareto(1 / index, 20_000)
    highest = ordinary.max()
    found = chance_beyond(np.array([highest / 2, 4 * highest]), highest, ordinary)
    assert found[0] == 1
    assert np.log(found[1]) == pytest.approx(-np.log(4) / index, rel=0.25)


@pytest.mark.parametrize("law", ["standard_normal", "standard_exponential", "standard_cauchy"])
def test_an_unbroken_tail_has_no_gap(law):
    draw = getattr(np.random.default_rng(0), law)
    assert sum(count_beyond_gap(draw(300), most=10) > 0 for _ in range(300)) <= 9


@given(st.integers(1, 10), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_planted_scores_are_counted_in_any_unit(count, scale, offset):
    scores = np.random.default_rng(0).exponential(size=300)
    scores[:count] += 500
    assert count_beyond_gap(scale * scores + offset, most=10) == count
