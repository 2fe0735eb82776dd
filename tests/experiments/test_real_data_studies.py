"""The studies of photographs and tables, on simulated data in the public layouts."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from spoilers import score_noise
from synthetic import SPOT, blobs, plates, write_images

import bnnood
from bnnood import BnnoodError
from bnnood.data.labels import given_labels
from experiments import defects, new_classes, photo_cost, sensor_logs, tables
from experiments.lib import hard_cases, rivals
from experiments.lib.mmd import MmdTest

pytestmark = pytest.mark.slow


def by_method(study, preset, folder):
    study.run(preset, folder / "data", folder / "out", 0)
    rows = json.loads((folder / "out" / "results.json").read_text())["rows"]
    return {row["method"]: row for row in rows}


@pytest.mark.parametrize(
    ("images", "mask"),
    [("{}/{}.png", "ground_truth/spot/{}_mask.png"), ("{}/rgb/{}.png", "test/spot/gt/{}.png")],
    ids=["MVTec AD", "MVTec 3D-AD"],
)
def test_defects_are_found_and_located(images, mask, tmp_path, tiny_hub):
    folder = tmp_path / "data" / "plate"
    parts = {
        "train/good": plates(30, 0),
        "test/good": plates(8, 1),
        "test/spot": plates(5, 2, True),
    }
    for name, part in parts.items():
        write_images(folder, part, [images.format(name, row) for row in range(len(part))])
    masks = np.zeros((5, 84, 112), np.uint8)
    masks[:, *SPOT] = 1
    write_images(folder, masks, [mask.format(row) for row in range(5)])
    for row in by_method(defects, defects.Preset(), tmp_path).values():
        assert (row["auroc"], row["caught_5"], row["caught_1"]) == (1, 1, 0)
        assert row["pixel_auroc"] > 0.95
    assert "30 to fit, 8 ordinary and 5 defective" in (tmp_path / "out" / "table.md").read_text()


def test_the_cost_of_photographs_is_that_of_a_working_detector(tmp_path, tiny_hub, monkeypatch):
    names = [f"{row % 3}/{row}.png" for row in range(32)]
    write_images(tmp_path / "data", plates(32, 0), names)
    # The fit takes 7 s, the round that compiles 50 s a side, scoring 4 s and encoding 1 s.
    clock = iter([0, 7, 0, 50, 0, 50, 0, 4, 0, 1])
    monkeypatch.setattr(photo_cost, "time", SimpleNamespace(perf_counter=clock.__next__))
    photo_cost.run(photo_cost.Preset(30, 2, 1), tmp_path / "data", tmp_path / "out", 0)
    (row,) = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
    assert (row["fit_seconds"], row["score_rate"], row["encoder_rate"]) == (7, 0.5, 2)
    path = tmp_path / "out" / "guard.safetensors"
    assert row["megabytes"] == path.stat().st_size / 1e6
    detector = bnnood.load(path)
    assert len(detector.calibration_scores) == row["fitted"] == 30
    assert detector.score(plates(5, 2, spotted=True)).flag(alpha=0.05).all()  # By chance, 1 in 20.
    assert detector.score(plates(8, 1)).flag(alpha=0.05).sum() <= 2


def test_mmd_keeps_its_level_and_sees_a_change_of_spread():
    rng = np.random.default_rng(0)
    test = MmdTest(rng.normal(size=(300, 4)))
    assert 0.35 < np.mean([test.p_value(rng.normal(size=(10, 4))) for _ in range(40)]) < 0.65
    assert test.p_value(2 * rng.normal(size=(40, 4))) < 0.01


def test_new_classes_are_never_fitted_and_are_found(tmp_path, tiny_hub):
    for seed, colour in enumerate(["red", "green", "blue"]):
        images = plates(20, seed) // np.uint8(4 - 3 * np.eye(3)[seed])
        write_images(tmp_path / "data", images, [f"{colour}/{row}.png" for row in range(20)])
    preset = new_classes.Preset(fitted=30, draws=1)
    classes = np.repeat(list("abc"), 20)
    fitted, ordinary, outliers = new_classes.choose_rows(classes, preset, [0])
    assert sorted([*fitted, *ordinary, *outliers]) == list(range(60))
    assert not set(classes[outliers]) & set(classes[[*fitted, *ordinary]])
    rows = by_method(new_classes, preset, tmp_path)
    assert len(rows) == 3
    assert min(row["auroc"] for row in rows.values()) > 0.95


@pytest.mark.parametrize("is_spoiled", [False, True])
def test_the_table_study_tells_a_detector_from_noise(is_spoiled, tmp_path, monkeypatch):
    rows = blobs(700, seed=0)[0]
    rows[:100, 3:] *= 5
    (tmp_path / "data").mkdir()
    np.savez(tmp_path / "data" / "7_blobs", X=rows, y=np.arange(700) < 100)
    if is_spoiled:
        score_noise(monkeypatch)
    found = by_method(tables, tables.Preset(), tmp_path)
    assert (found.pop("default")["auroc"] > 0.7) != is_spoiled
    for row in found.values():
        assert row["auroc"] > 0.9
        assert 0.01 < row["false_5"] < 0.1


def test_planted_anomalies_are_fitted_and_not_tested(tmp_path):
    parts = {"train/good": 40, "test/good": 2, "test/spot": 5}
    for name, count in parts.items():
        write_images(tmp_path, plates(count, 0), [f"{name}/{row}.png" for row in range(count)])
    fitted, _, outliers = defects._with_dirt(defects._open(tmp_path), 0.05, seed=0)
    planted = {name.removeprefix("test/") for name in fitted.ids if name.startswith("test/")}
    assert (len(fitted), len(planted), len(outliers)) == (40, 2, 3)
    assert not planted & set(outliers.ids)
    assert not len(given_labels(fitted, None).classes)


def test_the_log_study_shows_what_leaving_one_row_out_costs(tmp_path):
    rows = hard_cases.in_time_order(np.random.default_rng(0), 1000, memory=0.95).fitted
    is_faulty = np.arange(1000) >= 900
    rows[is_faulty] += 5
    log = pd.DataFrame(rows).add_prefix("sensor ").assign(anomaly=is_faulty.astype(float))
    log.index = pd.date_range("2020-03-09", periods=1000, freq="s", name="datetime")
    (tmp_path / "data").mkdir()
    log.to_csv(tmp_path / "data" / "0.csv", sep=";")
    found = by_method(sensor_logs, sensor_logs.Preset(), tmp_path)
    assert found["default"]["false_alarms"] < 0.15
    assert found["default"]["caught"] > 0.9
    assert found["5-NN, leaving one out"]["false_alarms"] > 0.5


def test_the_mahalanobis_rival_is_calibrated_with_fewer_rows_than_columns():
    fitted, new = np.random.default_rng(0).normal(size=(2, 100, 150))
    scores = rivals.mahalanobis(fitted, np.arange(100) % 2, new, new)
    assert 0.3 < np.mean(scores.ordinary > np.median(scores.calibration)) < 0.65


@pytest.mark.parametrize("study", [defects, new_classes, sensor_logs, tables])
def test_an_empty_folder_says_where_to_get_data(study, tmp_path):
    with pytest.raises(BnnoodError, match=r"Found no data .* --data-dir"):
        study.run(study.Preset(), tmp_path, tmp_path / "out", 0)
