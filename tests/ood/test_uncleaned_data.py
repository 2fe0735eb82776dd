"""Data as people have them: in time order, with strangers, and with wild cells."""

import numpy as np
import pandas as pd
import pytest
from synthetic import TINY, blobs, plates, series, static, stripes

import bnnood
from bnnood import BnnoodWarning
from bnnood.sklearn import OutlierDetector

RNG = np.random.default_rng


def share_flagged(detector, rows):
    return np.mean(detector.score(rows).p_value <= 0.05)


@pytest.mark.parametrize("groups", [None, np.arange(2000) // 200], ids=["alone", "in blocks"])
def test_a_log_keeps_its_level_and_its_shift_test_and_still_sees_a_shift(groups, caplog):
    with caplog.at_level("INFO", "bnnood"):
        detector = bnnood.fit(series(2000, 0.9, seed=0), groups=groups)
    assert "Time order" in caplog.text
    results = [detector.score(series(200, 0.9, seed)) for seed in range(1, 9)]
    assert 0.01 < np.mean([result.p_value <= 0.05 for result in results]) < 0.08
    assert min(result.shift.p_value for result in results) > 0.01
    shifted = detector.score(series(200, 0.9, seed=9) + 2.5)
    assert shifted.flag(alpha=0.05).mean() > 0.9
    assert shifted.shift.p_value <= 0.01


@pytest.mark.slow
def test_a_slow_log_keeps_its_level_over_fits_and_says_how_much_more_it_needs(tmp_path):
    rates = []
    for seed in range(6):
        bnnood.fit(series(2000, 0.99, seed)).save(tmp_path / "guard")
        detector = bnnood.load(tmp_path / "guard")
        rates.append(share_flagged(detector, series(4000, 0.99, 100 + seed)))
    assert np.mean(rates) < 0.08  # Leaving out one row at a time gives 1.
    shifted = detector.score(series(200, 0.99, seed=9) + 2.5)
    assert shifted.shift.p_value <= 0.01
    with pytest.warns(BnnoodWarning, match=r"independent ones.* fit on about [\d,]+ more"):
        assert shifted.flag(alpha=0.01).mean() > 0.5


def test_a_shuffled_log_is_put_in_order_by_its_times():
    frame = pd.DataFrame(series(2000, 0.95, seed=0), columns=list("abcdefgh"))
    frame["when"] = pd.date_range("2024-01-01", periods=2000, freq="s")
    detector = bnnood.fit(frame.sample(frac=1, random_state=0))
    new = frame.assign(**dict(zip("abcdefgh", series(2000, 0.95, seed=1).T, strict=True)))
    assert share_flagged(detector, new) < 0.09


def test_a_log_calibrates_a_baseline_and_recalibrates():
    detector = bnnood.fit(series(2000, 0.9, seed=0), method="mahalanobis")
    assert share_flagged(detector, series(2000, 0.9, seed=1)) < 0.12
    again = detector.recalibrate(series(2000, 0.9, seed=2))
    assert min(again.score(series(200, 0.9, seed)).shift.p_value for seed in range(3, 8)) > 0.01


def test_a_slow_column_may_wander_but_not_jump():
    def log(seed):
        return np.c_[np.cumsum(RNG(seed).normal(size=800)), RNG(seed).normal(size=(800, 5))]

    detector = bnnood.fit(log(0)[:400])
    spread = log(0)[:400, 0].std()
    assert share_flagged(detector, log(0)[400:] + 4 * spread * np.eye(6)[0]) < 0.12
    assert share_flagged(detector, log(0)[400:] + 200 * spread * np.eye(6)[0]) == 1


def test_strangers_are_named_and_do_not_hide_their_kind(tmp_path):
    rows = RNG(0).normal(size=(2000, 8))
    planted = RNG(0).choice(2000, 20, replace=False)
    rows[planted] += 4
    bnnood.fit(rows).save(tmp_path / "guard")
    detector = bnnood.load(tmp_path / "guard")
    assert sorted(detector.strangers[:20]) == sorted(planted)
    assert len(detector.strangers) <= 60
    batch = RNG(1).normal(size=(1000, 8))
    batch[:30] += 4
    result = detector.score(batch)
    assert result.flag(fdr=0.05)[:30].all()
    assert result.flag(alpha=0.05)[30:].mean() < 0.07
    assert not set(result.nearest.ravel()) & set(planted)


def test_strangers_among_varied_embeddings_are_found_by_their_direction():
    """As in photographs: some are far less typical than others, but share a little with them."""
    typical = RNG(0).uniform(0.4, 0.9, (300, 1))
    typical[:3] = 0
    shared, own = RNG(1).normal(size=256), RNG(2).normal(size=(300, 256))
    own[:3] = own[0] + 0.3 * own[:3]
    own /= own.std(axis=1, keepdims=True)
    rows = typical * shared + np.sqrt(1 - typical**2) * own
    assert sorted(bnnood.fit(rows).strangers[:3]) == [0, 1, 2]


def test_like_defects_among_the_fitted_photographs_are_named_and_shown(tmp_path):
    images = np.concatenate([plates(58, seed=0), plates(2, seed=1, spotted=True)])
    detector = bnnood.fit(images, encoder=TINY, report=tmp_path / "fit.html")
    assert sorted(detector.strangers[:2]) == [58, 59]
    assert share_flagged(detector, plates(8, seed=2, spotted=True)) > 0.7
    assert (tmp_path / "fit.html").read_text().count('class="flagged"') == len(detector.strangers)


@pytest.mark.slow
def test_strangers_are_named_where_a_network_is_trained():
    images, labels = stripes(400, seed=0)
    images[:4] = static(4, seed=0)
    assert sorted(bnnood.fit(images, labels, epochs=3).strangers[:4]) == [0, 1, 2, 3]


def test_the_command_names_strangers_and_shows_their_rows(command, tmp_path):
    frame = pd.DataFrame(blobs(300, seed=0)[0], columns=list("abcdefgh"))
    frame.loc[7, "c"] = -9999
    frame.insert(0, "id", [f"<b>{row}" for row in range(300)])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    printed = command("fit", "rows.csv", "--out", "guard", "--report", "fit.html").stdout
    assert "new input: <b>7" in printed
    page = (tmp_path / "fit.html").read_text()
    assert page.index("&lt;b&gt;7<") < page.index("-9999") < page.index("Some of the others")


@pytest.mark.parametrize("cells", [1, 20, 60, 180])
def test_a_sentinel_does_not_blunt_its_column(cells):
    rows, new = RNG(0).normal(20, 1, size=(2, 300, 8))
    rows[:cells, 0] = -9999
    detector = bnnood.fit(RNG(0).permutation(rows))
    assert share_flagged(detector, new + 7 * np.eye(8)[0]) > 0.97
    assert share_flagged(detector, new) < 0.09


def test_a_constant_is_equal_within_float32(tmp_path):
    frame = pd.DataFrame(blobs(600, seed=0)[0], columns=list("abcdefgh")).assign(step=0.1)
    frame[300:].to_csv(tmp_path / "new.csv", index=False)
    detector = bnnood.fit(frame[:300].astype(np.float32))
    assert share_flagged(detector, tmp_path / "new.csv") < 0.09
    assert share_flagged(detector, frame[300:].assign(step=0.1001)) == 1


def test_the_estimator_judges_each_fitted_row_with_itself_left_out():
    rows = RNG(0).normal(size=(300, 8))
    rows[:2] += 20
    estimator = OutlierDetector(alpha=0.1)
    is_outlier = estimator.fit_predict(rows) == -1
    assert is_outlier[:2].all()
    assert is_outlier[2:].mean() == pytest.approx(0.1, abs=0.01)
    np.testing.assert_array_equal(estimator.predict(rows[::-1]) == -1, is_outlier[::-1])
