"""A detector inside other programs: jobs, workers, scikit-learn and an evaluation."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic import blobs, orders, plates, stripes

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.sklearn import OutlierDetector
from bnnood.stats.metrics import auroc_of

CHECKS_THAT_CANNOT_APPLY = {
    "check_n_features_in_after_fitting": "it fits on 15 rows, and calibration takes 20",
    "check_classifier_data_not_an_array": "it fits on 12 rows",
    "check_fit2d_1feature": "it fits on 10 rows",
    "check_methods_subset_invariance": "it wants 7 digits, and a lone row rounds in float32",
}


def test_json_and_the_exit_status_serve_a_nightly_job(command, orders_detector, tmp_path):
    orders_detector.save(tmp_path / "guard")
    usual = orders(150, seed=4)
    usual.to_parquet(tmp_path / "usual.parquet")
    usual.assign(age=usual["age"] + 6).to_csv(tmp_path / "older.csv")
    command("score", "guard", "usual.parquet", "--fail-on", "shift", "--fail-on", "flag")
    command("score", "guard", "usual.parquet", "--alpha", 0.2, "--fail-on", "flag", status=3)
    line = ["score", "guard", "older.csv", "--alpha", 0.1, "--json", "s.json", "--report", "r.html"]
    said = command(*line, "--fail-on", "shift", status=3).stdout
    assert "It has drifted: most of all in age" in said
    assert "It has drifted: most of all in age" in (tmp_path / "r.html").read_text()

    summary = json.loads((tmp_path / "s.json").read_text())
    table = pd.read_csv(tmp_path / "scores.csv")
    assert (summary["inputs"], summary["flagged"]) == (150, table["is_ood"].sum())
    assert (summary["rate"], summary["level"], summary["shift"]["shifted"]) == ("alpha", 0.1, True)
    assert (summary["shift"]["cause"], summary["shift"]["columns"]) == ("drift", ["age"])
    frame = orders_detector.score(tmp_path / "older.csv").to_frame(alpha=0.1)
    assert frame.columns.tolist() == table.columns.tolist()
    assert frame["is_ood"].tolist() == table["is_ood"].tolist()


def test_a_level_without_its_name_is_explained(orders_detector):
    with pytest.raises(BnnoodError, match=r"alpha=0\.05, fdr=0\.05"):
        orders_detector.score(orders(3, seed=1)).flag(0.05)


def test_detectors_and_results_can_be_pickled(image_detector, orders_detector, tiny_hub):
    photographs = bnnood.fit(plates(24, seed=0), encoder="dinov2")
    cases = [(image_detector, stripes(5, seed=1)[0]), (orders_detector, orders(5, seed=1))]
    for detector, inputs in [*cases, (photographs, plates(2, seed=1))]:
        result = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(detector)).score(inputs)))
        pd.testing.assert_frame_equal(result.to_frame(), detector.score(inputs).to_frame())


def test_threads_may_share_a_detector(image_detector):
    batches = [stripes(3 + seed, seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(image_detector.score, batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result.score, image_detector.score(batch).score)


@pytest.mark.filterwarnings("ignore:Calibrating on a share")
def test_the_estimator_flags_as_its_detector_does_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), OutlierDetector(alpha=0.1)).fit(blobs(200, 0)[0])
    new = np.vstack([blobs(300, seed=1)[0], np.full(8, 9)])
    flags = pipeline[-1].detector_.score(pipeline[0].transform(new)).flag(alpha=0.1)
    np.testing.assert_array_equal(pipeline.predict(new), np.where(flags, -1, 1))
    assert (flags[-1], 0.04 < flags.mean() < 0.16) == (True, True)


@pytest.mark.filterwarnings("ignore:Calibrating on a share")
def test_the_estimator_passes_those_checks_on_enough_rows():
    column = blobs(40, seed=0)[0][:, :1]
    estimator = OutlierDetector().fit(column.tolist())
    assert (estimator.n_features_in_, estimator.predict([[99]]).tolist()) == (1, [-1])
    with pytest.raises(ValueError, match="X has 2 features, but OutlierDetector is expecting 1"):
        estimator.predict([[1, 2]])


@pytest.mark.filterwarnings("ignore:Calibrating on a share")
def test_the_estimator_judges_a_lone_row_as_it_does_in_a_batch():
    estimator = OutlierDetector(alpha=0.3).fit(blobs(200, seed=0)[0])
    new = blobs(20, seed=1)[0]
    scores = np.concatenate([estimator.score_samples([row]) for row in new])
    verdicts = np.concatenate([estimator.predict([row]) for row in new])
    np.testing.assert_allclose(scores, estimator.score_samples(new), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(verdicts, estimator.predict(new))
    assert set(verdicts) == {-1, 1}


def test_the_estimator_takes_a_frame_with_text_in_any_order():
    estimator = OutlierDetector().fit(orders(200, seed=0))
    new = orders(3, seed=1).assign(region=["north", "south", "moon"])
    assert estimator.predict(new[new.columns[::-1]])[2] == -1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bnnood.BnnoodWarning")
@parametrize_with_checks(
    [OutlierDetector()], expected_failed_checks=lambda _: CHECKS_THAT_CANNOT_APPLY
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_evaluate_tells_a_useful_guard_from_a_useless_one(command, embedding_detector, tmp_path):
    ordinary, others = blobs(400, seed=5)[0], blobs(100, seed=6)[0]
    useless = bnnood.evaluate(embedding_detector, ordinary, others)
    assert useless.auroc.low < 0.5 < useless.auroc.high
    assert "no clear sign" in useless.verdict
    assert (
        "more false alarms" in bnnood.evaluate(embedding_detector, 1.3 * ordinary, others).verdict
    )

    embedding_detector.save(tmp_path / "guard")
    np.save(tmp_path / "good.npy", ordinary)
    np.save(tmp_path / "bad.npy", others + 3)
    said = command("evaluate", "guard", "good.npy", "bad.npy", "--json", "found.json").stdout
    found = json.loads((tmp_path / "found.json").read_text())
    assert "consistent with the promise" in said
    assert (
        found["false_alarms"]["value"] == embedding_detector.score(ordinary).flag(alpha=0.05).mean()
    )
    assert found["caught"] == {"value": 1, "low": pytest.approx(0.025 ** (1 / 100)), "high": 1}
    assert 0.9 < found["auroc"]["low"] < 1


def test_evaluate_notices_inputs_that_the_detector_has_seen(embedding_detector):
    outliers = blobs(20, seed=6)[0] + 3
    with pytest.raises(BnnoodError, match="600 of the 600 ordinary inputs repeat"):
        bnnood.evaluate(embedding_detector, blobs(600, seed=0)[0], outliers)
    with pytest.warns(BnnoodWarning, match="right by construction"):
        bnnood.evaluate(embedding_detector, blobs(400, seed=1)[0], outliers)


@pytest.mark.parametrize(("gap", "found_share"), [(0, 1), (1.5, 1), (3.5, 1), (9, 0.6)])
def test_the_interval_of_an_auroc_covers_the_truth(gap, found_share):
    rng = np.random.default_rng(0)
    truth = found_share * norm.cdf(gap / 2**0.5) + (1 - found_share) / 2
    gaps = gap * (rng.random((200, 15)) < found_share)
    found = [auroc_of(rng.normal(size=60), own + rng.normal(size=15)) for own in gaps]
    assert np.mean([one.low <= truth <= one.high for one in found]) > 0.92
    assert np.mean([one.high - one.low for one in found]) < 0.4
