"""Known outliers, and inputs that are added to a fitted detector."""

import numpy as np
import pytest
from synthetic import blobs, orders, static, stripes

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.ood import sample
from bnnood.stats.metrics import auroc

DATA = blobs(600, seed=0)[0]
NEW = blobs(2000, seed=1)[0]


def faults(count, seed, column):
    """A tight cluster at the edge of the first class."""
    centre = 5 * np.eye(8)[0] + 3.2 * np.eye(8)[column]
    return centre + 0.5 * np.random.default_rng(seed).normal(size=(count, 8))


KNOWN = faults(8, seed=2, column=5)


@pytest.fixture(scope="module")
def plain():
    return bnnood.fit(DATA)


@pytest.fixture(scope="module")
def taught():
    return bnnood.fit(DATA, outliers=KNOWN)


def share_flagged(detector, rows):
    return detector.score(rows).flag(alpha=0.05).mean()


def test_known_outliers_find_their_kind_at_the_same_rate_of_false_alarms(plain, taught):
    same_kind = faults(200, seed=3, column=5)
    assert share_flagged(plain, same_kind) < 0.5
    assert share_flagged(taught, same_kind) > 0.95
    assert 0.03 < share_flagged(taught, NEW) < 0.07
    assert len(taught.calibration_scores) == len(DATA)
    result = taught.score(same_kind)
    assert np.mean(result.reason == "like a known outlier") > 0.8
    np.testing.assert_allclose(sum(result.reasons.values()), result.score)


def test_other_kinds_stay_in_sight(plain, taught):
    others = NEW[:300] - 4 * np.eye(8)[6]
    before, after = (auroc(x.score(NEW).score, x.score(others).score) for x in (plain, taught))
    assert 1 - after < 2 * (1 - before)  # The lesser of two p-values costs at most a factor of 2.
    assert before < 0.999


def test_a_saved_detector_learns_in_steps_what_a_fit_learns_at_once(plain, taught, tmp_path):
    plain.add(outliers=KNOWN[:3]).save(tmp_path / "guard")
    added = bnnood.load(tmp_path / "guard").add(outliers=KNOWN[3:])
    np.testing.assert_allclose(added.calibration_scores, taught.calibration_scores, rtol=1e-5)
    np.testing.assert_allclose(added.score(NEW).score, taught.score(NEW).score, rtol=1e-5)
    assert "known outliers" not in plain.score(NEW).reasons


def test_the_kept_calibration_inputs_get_the_scores_that_they_would_get_anew(embedding_detector):
    added = embedding_detector.add(outliers=KNOWN)
    anew = added.score(blobs(400, seed=1)[0]).score
    assert np.any(added.calibration_scores > embedding_detector.calibration_scores)
    np.testing.assert_allclose(added.calibration_scores, anew, rtol=1e-4)


def test_one_missed_input_is_flagged_once_it_is_added(taught):
    missed = NEW[taught.score(NEW).p_value > 0.5][0]
    assert taught.add(outliers=missed).score(missed).flag(alpha=0.01)


def test_outliers_that_are_also_among_the_data_neither_vouch_nor_calibrate(plain):
    mixed = bnnood.fit(np.r_[DATA[:-8], KNOWN], outliers=KNOWN)
    assert len(mixed.calibration_scores) == len(DATA) - 8
    assert mixed.score(KNOWN).nearest.max() < len(DATA) - 8
    with pytest.warns(BnnoodWarning, match="2 of the outliers were fitted"):
        plain.add(outliers=DATA[:2])


def test_a_fit_keeps_every_calibration_score_and_a_later_lesson_only_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_SIZE", 400)
    detector = bnnood.fit(DATA, outliers=KNOWN[:4])
    later = detector.add(outliers=KNOWN[4:])
    assert (len(detector.calibration_scores), len(later.calibration_scores)) == (600, 400)
    assert 0.025 < share_flagged(later, NEW) < 0.075
    assert later.score(NEW[:200]).shift.cause is None


def test_added_false_alarms_pass_and_do_not_move_the_threshold(plain):
    false_alarms = NEW[:1000][plain.score(NEW[:1000]).flag(alpha=0.05)]
    added = plain.add(ordinary=false_alarms)
    assert share_flagged(added, false_alarms) == 0
    np.testing.assert_array_equal(added.calibration_scores, plain.calibration_scores)
    assert np.all(added.score(NEW).score <= plain.score(NEW).score)
    assert share_flagged(added, NEW[1000:]) > 0.02
    assert share_flagged(added, NEW[:300] - 8 * np.eye(8)[6]) > 0.95


def test_a_few_inputs_of_a_new_kind_vouch_for_the_rest(plain, tmp_path):
    new_kind = 2 * faults(130, seed=4, column=4)
    plain.add(ordinary=new_kind[:30]).save(tmp_path / "guard")
    assert share_flagged(plain, new_kind[30:]) == 1
    assert share_flagged(bnnood.load(tmp_path / "guard"), new_kind[30:]) < 0.15


def test_an_added_category_or_gap_is_no_longer_unseen(orders_detector, tmp_path):
    rows = orders(60, seed=5)
    changed = rows.assign(region="West", weight=rows["weight"].mask(rows.index == 0))
    orders_detector.add(ordinary=changed[:30]).save(tmp_path / "guard")
    added = bnnood.load(tmp_path / "guard")
    assert share_flagged(orders_detector, changed) == 1
    assert share_flagged(added, changed[:30]) == 0
    assert share_flagged(added, changed[30:]) < 0.4
    assert share_flagged(added, rows.assign(region="Mars")) == 1
    assert np.all(added.score(rows).score <= orders_detector.score(rows).score)


def test_a_network_trained_here_learns_from_examples_too(image_detector):
    noise = static(4, seed=0)
    ordinary = stripes(20, seed=7)[0]
    missed = ordinary[image_detector.score(ordinary).score.argmin()]
    added = image_detector.add(ordinary=noise, outliers=missed)
    assert share_flagged(image_detector, noise) == 1
    assert share_flagged(added, noise) == 0
    assert added.score(missed).flag(alpha=0.05)


def test_mistakes_are_named(plain):
    with pytest.raises(BnnoodError, match="nothing to add"):
        plain.add()
    with pytest.raises(BnnoodError, match="width 3 in the outliers"):
        bnnood.fit(DATA, outliers=KNOWN[:, :3])
    with pytest.raises(BnnoodError, match="Only the method `default`"):
        bnnood.fit(DATA, outliers=KNOWN, method="knn")
    with pytest.raises(BnnoodError, match="image-size"):
        bnnood.fit(DATA, image_size=448)
