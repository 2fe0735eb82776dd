"""Boundaries, thresholds and doubts, from probabilities that are written by hand."""

from contextlib import nullcontext

import numpy as np
import pytest

from bnnood import BnnoodWarning
from bnnood.eeg import Event
from bnnood.eeg.events import EventRule, find_events, runs, to_mask
from bnnood.eeg.inference.doubts import find_doubts, ranked
from bnnood.eeg.training.boundaries import refit
from bnnood.eeg.training.plan import make_plan
from bnnood.eeg.training.threshold import Validated, alarm_rates, choose_rule


def levels(seconds, *spans, rest=0.02):
    probability = np.full(seconds, rest)
    for start, stop, level in spans:
        probability[start:stop] = level
    return probability


@pytest.mark.parametrize(
    ("mark", "noise"), [((70, 150), "over"), ((100, 150), "over"), ((120, 150), "under")]
)
def test_clear_seizures_teach_the_habit_that_settles_an_unclear_one(mark, noise):
    labels = [to_mask([Event(*mark)], 300)] * 21
    unclear = np.full(300, 0.77 if noise == "over" else 0.23)  # It leans towards the labels.
    probabilities = [levels(300, (100, 150, 0.98))] * 20 + [unclear]
    for refitted in refit(labels, probabilities, noise, 45)[::20]:
        np.testing.assert_allclose(runs(refitted > 0.5), [(100, 150)], atol=2)


def one_day(probability):
    return [Validated(to_mask([Event(1000, 1060)], 86400), probability, np.ones(86400, bool))]


@pytest.mark.parametrize(("allowed", "low", "high"), [(1, 0.8, 0.9), (5, 0.6, 0.8)])
def test_the_threshold_keeps_to_the_false_alarms(allowed, low, high):
    alarms = [(5000 + 500 * i, 5020 + 500 * i, 0.8 if i < 4 else 0.6) for i in range(20)]
    with pytest.warns(BnnoodWarning, match="too little") if allowed < 3 else nullcontext():
        rule = choose_rule(one_day(levels(86400, (1000, 1060, 0.9), *alarms)), allowed)
    assert low <= rule.threshold <= high + 1e-9


def test_always_seizure_cannot_win_even_if_all_background_is_forgiven(caplog):
    clips = [Validated(np.arange(100) < 50, np.full(100, 0.7), np.ones(100, bool))] * 5
    caplog.set_level("INFO")
    with pytest.warns(BnnoodWarning, match="too little to support|under half") as caught:
        assert choose_rule(clips, 12).threshold >= 0.7
    assert len(caught) == 2
    assert '"always"' in caplog.text
    assert '"never"' in caplog.text


def test_one_unmarked_seizure_in_little_background_does_not_ruin_the_threshold():
    seizure = levels(300, (100, 160, 0.95))
    marked = Validated(seizure > 0.5, seizure, np.ones(300, bool))
    with pytest.warns(
        BnnoodWarning, match="too little to support|seizures without a mark"
    ) as caught:
        rule = choose_rule([marked] * 8 + [marked._replace(labels=seizure > 1)], 12)
    assert (rule.threshold, len(caught)) == (0.5, 2)


def test_one_endless_alarm_counts_by_its_minutes():
    found = alarm_rates(one_day(np.ones(86400)), [np.ones(86400, bool)])
    assert found[:4] == (1, 1, 1, 1)
    assert found.false_alarms == pytest.approx(1440, abs=2)


def test_no_event_bridges_unreadable_seconds():
    unreadable = to_mask([Event(30, 34)], 100)
    events = find_events(levels(100, (10, 60, 0.9)) * ~unreadable, EventRule(), unreadable)
    assert len(events) == 2
    assert not np.any(to_mask(events, 100) & unreadable)


def test_whole_events_are_ranked_before_boundaries_and_slight_ones_are_not_doubted():
    marks = [Event(100, 150), Event(300, 420), Event(600, 615), Event(900, 930)]
    probability = levels(1000, (104, 147, 0.95), (380, 420, 0.95), (750, 770, 0.95))
    unreadable = to_mask([Event(890, 940)], 1000)
    doubts = ranked(find_doubts("a", marks, probability, probability, unreadable, EventRule()))
    assert [(d.kind, d.onset) for d in doubts] == [
        ("missed", 750),
        ("spurious", 600),
        ("boundary", 300),
    ]
    assert doubts[0][-1] == "missed"


@pytest.mark.parametrize(
    ("network", "noise", "loss"),
    [(None, "over", "refit-ce"), (None, "under", "pretrain"), ("deepsoz", "under", "bundl")],
)
def test_the_default_loss_follows_the_network_and_the_doubt(network, noise, loss):
    assert make_plan(network, None, noise, None, (30, 30), 0, None, 12).loss == loss
