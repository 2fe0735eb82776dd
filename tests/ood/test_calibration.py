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
def test_the_rate_holds_over_fits_on_sixty_rows(draw):
    rates = []
    for seed in range(8):
        rng = RNG(seed)
        detector = bnnood.fit(draw(rng, 60), seed=seed)
        assert len(detector.calibration_scores) == 60
        rates.append(false_alarms(detector, draw(rng, 250), level=0.2))
    assert not over_fits(rates).exceeds(0.2)
    assert np.mean(rates) > 0.1


def test_given_calibration_inputs_are_the_only_ones(embedding_detector):
    held_out = blobs(400, seed=1)[0]
    scores = embedding_detector.score(held_out).score
    np.testing.assert_array_equal(embedding_detector.calibration_scores, scores)


@pytest.mark.parametrize("method", ["default", "knn"])
def test_identical_rows_are_grouped_without_being_asked(method):
    rows, new = RNG(0).normal(size=(2, 400, 16))
    assert false_alarms(bnnood.fit(np.tile(rows, (5, 1)), method=method), new) < 0.1


@pytest.mark.parametrize(("originals", "width"), [(20, 8), (100, 32), (500, 8)])
def test_near_copies_are_left_out_together(originals, width, caplog):
    rng = RNG(0)
    rows = np.repeat(rng.normal(size=(originals, width)), 1000 // originals, axis=0)
    with caplog.at_level("INFO", "bnnood"):
        detector = bnnood.fit(rng.permutation(rows + 0.03 * rng.normal(size=rows.shape)))
    assert "Copies: 1,000 near" in caplog.text
    new = rng.normal(size=(300, width))
    # Twenty originals are a small calibration set. Left out one row at a time, it would be 1.
    assert np.mean(detector.score(new).p_value <= 0.05) < 0.05 + 3 / originals + 0.03
    assert np.all(detector.score(new + 4).p_value <= 0.05)


def test_fitted_inputs_cannot_calibrate(embedding_detector, image_detector, tmp_path):
    fitted, new = blobs(600, seed=0)[0], blobs(100, seed=5)[0]
    embedding_detector.save(tmp_path / "guard")
    with pytest.raises(BnnoodError, match="600 of the 600 ordinary inputs repeat fitted ones"):
        bnnood.load(tmp_path / "guard").recalibrate(fitted[::-1])
    images = stripes(400, seed=0)[0]
    for repeated in (images, images & 0xFE):
        with pytest.raises(BnnoodError, match="held-out"):
            image_detector.recalibrate(repeated)
    for decimals in (1, 3):
        with pytest.raises(BnnoodError, match="repeat fitted ones"):
            embedding_detector.recalibrate(fitted.round(decimals))
    expected = embedding_detector.score(new).score
    for some in (fitted[:20], fitted[:20].round(2)):
        again = embedding_detector.recalibrate(np.concatenate([some, new]))
        np.testing.assert_array_equal(again.calibration_scores[-100:], expected)
        assert len(again.calibration_scores) <= 101  # One may be a stranger, and no reference.


def with_rare_class(count, rare, seed):
    rows, labels = blobs(count, seed)
    rows[:rare] = -6 + 1.5 * RNG(seed).normal(size=(rare, 8))
    labels[:rare] = 3
    return rows, labels


@pytest.mark.parametrize("per_class", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_rare_class_keeps_about_the_level(per_class, tmp_path):
    new, _ = with_rare_class(900, 300, seed=1)
    fitted = bnnood.fit(*with_rare_class(3000, 30, seed=0), epochs=1, per_class=per_class)
    assert not set(fitted.strangers) & set(range(30))
    fitted.save(tmp_path / "guard")
    detector = bnnood.load(tmp_path / "guard")
    assert false_alarms(detector, new[:300]) < 0.12  # Among all the classes, nearly 1.
    assert 0.02 < false_alarms(detector, new[300:]) < 0.08
    assert false_alarms(detector, 3 * new[:300]) == 1
    if per_class:
        with pytest.warns(BnnoodWarning, match="needs 99 .* there are 30 in their class"):
            assert false_alarms(detector, 5 * new[:300], level=0.01) == 0
    else:
        assert false_alarms(detector, 5 * new[:300], level=0.01) == 1
    again = detector.recalibrate(with_rare_class(3000, 30, seed=2)[0])
    assert false_alarms(again, new[:300]) < 0.15


def test_per_class_needs_labels():
    with pytest.raises(BnnoodError, match="needs labels"):
        bnnood.fit(blobs(50, seed=0)[0], per_class=True)


@pytest.fixture(scope="module")
def small_detector():
    return bnnood.fit(blobs(300, seed=0)[0])


def with_gross_outliers(count=200):
    return np.concatenate([blobs(5, seed=3)[0] + 15, blobs(count - 5, seed=1)[0]])


def test_with_no_level_gross_outliers_are_flagged_and_clean_batches_are_quiet(small_detector):
    result = small_detector.score(with_gross_outliers())
    assert result.flag().nonzero()[0].tolist() == [0, 1, 2, 3, 4]
    assert result.to_frame()["is_ood"].sum() == 5
    assert result.p_value[:5].tolist() == [1 / 301] * 5
    clean = [small_detector.score(blobs(200, seed)[0]).flag().any() for seed in range(10, 50)]
    assert sum(clean) <= 4  # In 4 of 10, some input is above all the calibration scores.
    assert bnnood.fit(blobs(20, seed=0)[0]).score(with_gross_outliers()).flag()[:5].all()


def test_a_job_fails_on_gross_outliers_and_on_a_level_out_of_reach(
    small_detector, command, tmp_path
):
    small_detector.save(tmp_path / "guard")
    np.save(tmp_path / "new.npy", with_gross_outliers())
    line = ["score", "guard", "new.npy", "--fail-on", "flag"]
    assert "5 of 200 inputs flagged" in command(*line, status=3).stdout
    assert "needs 999 calibration inputs" in command(*line, "--alpha", 0.001, status=1).stderr
    assert "needs 3,999 calibration" in command(*line, "--fwer", 0.05, status=1).stderr


def test_extreme_inputs_that_an_exact_level_cannot_flag_are_suspect_and_warned_of(small_detector):
    result = small_detector.score(with_gross_outliers())
    # Five flags among 200 need p <= 0.05 * 5 / 200, which is 1 / 800.
    with pytest.warns(BnnoodWarning, match="not flagged: 5.* needs 799 calibration inputs"):
        assert not result.flag(fdr=0.05).any()
    assert result.suspect[:5].all()
    assert result.suspect_rate == 0.01
    headline = Summary(result, Rule("fdr", 0.05, "bh")).headline
    assert headline == f"0 of 200 inputs flagged as unfamiliar; {result.suspect.sum()} suspect"
    assert small_detector.score(blobs(5000, seed=2)[0]).suspect.mean() < 0.025
