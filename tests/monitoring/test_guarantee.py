"""A monitor's chance of a false alarm, and its power, on simulated scores."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from bnnood.monitoring import copies
from bnnood.monitoring.baseline import SKETCH_WIDTH, Baseline, keys_of
from bnnood.monitoring.sequential import SequentialTest
from bnnood.ood.calibration import Calibration
from bnnood.ood.scoring.shift import Side
from bnnood.stats import betting
from experiments.lib import streams


@pytest.mark.parametrize(("size", "copies"), [(5, 1), (20, 1), (300, 1), (30, 10)])
def test_few_calibration_sets_make_a_bet_profitable(size, copies):
    """For uniform scores, the gaps between the calibration scores are the cells' probabilities."""
    cuts = np.sort(np.random.default_rng(0).random((2000, size)), axis=1).repeat(copies, axis=1)
    cells = np.diff(cuts, prepend=0, append=1, axis=1)
    means = cells @ np.linspace(0, 1, size * copies + 1)[:, None] ** betting.POWERS
    prices = betting.prices(size * copies, float(copies), 0.1)
    assert np.mean(np.any(means > prices, axis=1)) <= 0.1
    assert np.all(prices < means.max(axis=0) + 0.15)


def test_at_a_fair_price_the_wealth_is_1_on_average():
    """Over every course of three batches, each of one input that has the rank 0 or 1."""
    returns = betting.log_returns(np.array([0.0, 1.0]), np.full(3, 0.3))
    mean = 0
    for course in np.ndindex(2, 2, 2):
        wealth = betting.no_wealth()
        for batch, rank in enumerate(course):
            wealth = betting.after_batch(wealth, returns[rank], batch)
        mean += np.prod(np.where(course, 0.3, 0.7)) * np.exp(betting.log_worth(wealth, 3))
    assert mean == pytest.approx(1)


@pytest.mark.parametrize("name", streams.SCORES)
def test_ordinary_streams_keep_the_level(name):
    case, rng = streams.SCORES[name], np.random.default_rng(0)
    years = [streams.simulated_scores(case, rng, 25 * case.batch_size) for _ in range(20)]
    alarms = sum(streams.first_alarm(x, case.batch_size, 0.05) is not None for x in years)
    assert alarms <= scipy.stats.binom.ppf(0.95, 20, 0.05)


def test_an_unlucky_calibration_set_fools_the_plain_martingale_alone():
    calibration = np.random.default_rng(0).permutation(
        scipy.stats.norm.ppf(np.arange(1, 301) / 301)
    )
    scores = np.random.default_rng(1).normal(0.13, size=100 * 50)  # Two standard errors.
    assert streams.rivals(calibration, scores, 50)["plain"].any()
    assert streams.first_alarm(streams.of_scores(calibration, scores), 50) is None


@pytest.mark.parametrize(("rise", "most"), [(0.5, 14), (1, 4)])
def test_a_rise_after_half_a_year_is_found_and_dated(rise, most):
    rng, alarms = np.random.default_rng(0), []
    for _ in range(9):
        scores = rng.normal(size=(210, 50)) + rise * (np.arange(210) >= 182)[:, None]
        stream = streams.of_scores(rng.normal(size=300), scores.ravel())
        alarms.append(streams.first_alarm(stream, 50) or (np.inf, np.inf))
    raised, dated = np.median(alarms, axis=0)
    assert 182 <= raised < 182 + most
    assert abs(dated - 182) <= 1


@pytest.mark.parametrize(("size", "calibrating"), [(1, 300), (7, 20), (2000, 300)])
def test_a_gross_change_is_found_in_batches_of_any_size(size, calibrating):
    rng = np.random.default_rng(0)
    stream = streams.of_scores(rng.normal(size=calibrating), rng.normal(6, size=max(size, 70)))
    assert streams.first_alarm(stream, size) is not None


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_one_odd_input_copied_many_times_is_no_change_but_a_stuck_feed_is(noise):
    rng = np.random.default_rng(0)
    calibration, scores = rng.normal(size=300), rng.normal(size=(40, 50))
    scores[10, rng.permutation(50)[:30]] = rng.normal(4, noise, 30)
    scores[20:] = rng.normal(5, noise, (20, 50))
    assert streams.rivals(calibration, scores.ravel(), 50)["plain"][10]
    raised, _ = streams.first_alarm(streams.of_scores(calibration, scores.ravel()), 50)
    assert raised > 20


def test_a_class_that_is_calibrated_apart_may_take_over_the_stream():
    rng = np.random.default_rng(0)
    classes = np.arange(300) % 2
    scores = rng.normal(3 * classes)
    sample = Side(scores, classes, scores[:, None])

    def evidence(strata, rise):
        baseline = Baseline(Calibration(scores, strata), sample, sample.points)
        test = SequentialTest(baseline, 0.01)
        for own in rng.normal(3 + rise, size=(30, 50)):
            batch = Side(own, np.ones(50, int), own[:, None])
            verdict = test.add(baseline.draws(batch, keys_of(batch), batch.points, 50))
        return verdict.evidence

    assert evidence(classes, rise=0) < 1
    assert min(evidence(classes, rise=1), evidence(None, rise=0)) > 100


@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=90), min_size=1, max_size=4))
def test_copies_are_found_wherever_the_batches_are_cut(batches):
    recent, exact, near = copies.RecentInputs(), [], []
    for batch in batches:
        exact += recent.are_new(np.array(batch, np.uint64)).tolist()
        near += recent.are_apart(np.outer(batch, np.ones(SKETCH_WIDTH)).astype("f"), 1.0).tolist()
    stream = [value for batch in batches for value in batch]
    assert exact == near == [value not in stream[:place] for place, value in enumerate(stream)]


def test_the_memory_of_copies_has_a_limit(monkeypatch):
    monkeypatch.setattr(copies, "REMEMBERED_KEYS", 100)
    recent = copies.RecentInputs()
    for keys in np.arange(1000, dtype=np.uint64).reshape(-1, 10):
        recent.are_new(keys)
    assert recent.are_new(np.array([0, 905], np.uint64)).tolist() == [True, False]
