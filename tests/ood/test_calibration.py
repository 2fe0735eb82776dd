"""The promised rate, on the data that break a naive calibration."""

import numpy as np
import pytest
from synthetic import blobs, stripes

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.ood.report.summary import Summary
from bnnood.stats.error_rates import over_fits
from bnnood.stats.flags import Rule

RNG = np.random.default_rng


def false_alarms(detector, ordinary, level=0.05):
    return detector.score(ordinary).flag(alpha=level).mean()


@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda rng, count: rng.normal(size=(count, 5)), id="narrow"),
        pytest.param(lambda rng, count: rng.normal(size=(count, 200)), id="wider than long"),
        pytest.param(lambda rng, count: rng.poisson(0.7, (count, 4)), id="repeating counts"),
    ],
)
@pytest.mark.slow
def test_the_rate_holds_over_fits_on_sixty_rows(quiet_fit, draw):
    rates = []
    for seed in range(8):
        rng = RNG(seed)
        detector = quiet_fit(draw(rng, 60), seed=seed)
        assert len(detector.calibration_scores) == 60
        rates.append(false_alarms(detector, draw(rng, 250), level=0.2))
    assert not over_fits(rates).exceeds(0.2)
    assert np.mean(rates) > 0.1


def test_given_calibration_inputs_are_the_only_ones(embedding_detector):
    held_out = blobs(400, seed=1)[0]
    scores = embedding_detector.score(held_out).score
    np.testing.assert_array_equal(embedding_detector.calibration_scores, scores)


@pytest.mark.parametrize("method", ["default", "knn"])
def test_identical_rows_are_grouped_without_being_asked(quiet_fit, method):
    rows, new = RNG(0).normal(size=(2, 400, 16))
    assert false_alarms(quiet_fit(np.tile(rows, (5, 1)), method=method), new) < 0.1


def test_near_copies_are_named_and_groups_mend_them(quiet_fit):
    rng = RNG(0)
    patients = np.repeat(np.arange(100), 10)
    rows = rng.normal(size=(100, 32))[patients] + 0.05 * rng.normal(size=(1000, 32))
    new_patients = rng.normal(size=(300, 32))
    with pytest.warns(BnnoodWarning, match="near copies, such as .* --groups"):
        assert false_alarms(quiet_fit(rows), new_patients) > 0.8
    assert false_alarms(quiet_fit(rows, groups=patients), new_patients) < 0.12


def test_fitted_inputs_cannot_calibrate(embedding_detector, image_detector, tmp_path):
    fitted = blobs(600, seed=0)[0]
    embedding_detector.save(tmp_path / "guard")
    with pytest.raises(BnnoodError, match="600 of the 600 calibration inputs are also in"):
        bnnood.load(tmp_path / "guard").recalibrate(fitted[::-1])
    with pytest.raises(BnnoodError, match="held-out"):
        image_detector.recalibrate(stripes(400, seed=0)[0])
    with pytest.warns(BnnoodWarning, match="20 of the 120"):
        embedding_detector.recalibrate(np.concatenate([fitted[:20], blobs(100, seed=5)[0]]))


def with_rare_class(count, rare, seed):
    rows, labels = blobs(count, seed)
    rows[:rare] = -6 + 1.5 * RNG(seed).normal(size=(rare, 8))
    labels[:rare] = 3
    return rows, labels


@pytest.mark.slow
def test_a_rare_class_is_warned_of_and_per_class_holds_its_rate(quiet_fit, tmp_path):
    fitted = with_rare_class(4000, 40, seed=0)
    new, _ = with_rare_class(900, 300, seed=1)
    with pytest.warns(BnnoodWarning, match="class 3 .* --per-class"):
        assert false_alarms(quiet_fit(*fitted, epochs=1), new[:300]) > 0.5
    quiet_fit(*fitted, epochs=1, per_class=True).save(tmp_path / "guard")
    detector = bnnood.load(tmp_path / "guard")
    assert false_alarms(detector, new[:300]) < 0.12
    assert 0.02 < false_alarms(detector, new[300:]) < 0.08
    assert false_alarms(detector, 3 * new[:300]) == 1
    again = detector.recalibrate(with_rare_class(4000, 40, seed=2)[0])
    assert false_alarms(again, new[:300]) < 0.12


def test_per_class_needs_labels():
    with pytest.raises(BnnoodError, match="needs labels"):
        bnnood.fit(blobs(50, seed=0)[0], per_class=True)


def test_a_few_extreme_inputs_are_suspect_when_the_level_is_out_of_reach(quiet_fit):
    detector = quiet_fit(blobs(300, seed=0)[0])
    ordinary = blobs(100, seed=1)[0]
    result = detector.score(np.concatenate([np.full((3, 8), 20), ordinary * 0.97]))
    assert result.p_value[:3].tolist() == [1 / 301] * 3
    assert result.suspect[:3].all()
    assert result.suspect_rate == 0.01
    summary = Summary(result, Rule("fdr", 0.05, "bh"))
    assert (
        summary.headline == f"0 of 103 inputs flagged as unfamiliar; {result.suspect.sum()} suspect"
    )
    # Three flags among 103 need p <= 0.05 * 3 / 103, which is 1 / 686.7.
    assert "needs 686 calibration inputs: 386 more" in summary.cautions[0]
    assert detector.score(blobs(5000, seed=2)[0]).suspect.mean() < 0.025
