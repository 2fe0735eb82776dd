"""The seizure studies at a tiny size."""

import json

import numpy as np
import pytest
from eeg_files import chb_mit, waves, write_edf

from bnnood import BnnoodError, eeg
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.recording import from_array
from bnnood.eeg.training import any_montage
from experiments import bundl_siena, bundl_simulated, bundl_wrong_marks
from experiments.lib import chbmit, long_seizures, siena_clips
from experiments.lib.noisy_labels import window_scores
from experiments.lib.other_hospital import side_scores
from experiments.lib.seizure_measures import (
    Outcome,
    decisions,
    ranking,
    resampled_patients,
    weighted_scores,
)


def rows_in(folder):
    return json.loads((folder / "results.json").read_text())["rows"]


def test_window_scores_by_hand():
    truth = np.array([1, 1, 0, 0, 0, 0], bool)
    scores = window_scores(truth, np.array([0.9, 0.4, 0.6, 0.1, 0.1, 0.1]))
    assert (scores["sensitivity"], scores["false_positives"], scores["auroc"]) == (0.5, 0.25, 7 / 8)
    assert scores["brier"] == pytest.approx((0.01 + 0.36 + 0.36 + 0.03) / 6)


@pytest.mark.slow
def test_the_simulated_study_learns_and_resumes(tmp_path, monkeypatch):
    cell = bundl_simulated.Cell("band-power", "over", ("ce", "bundl"), range(1), 20, noise_level=1)
    preset = bundl_simulated.PRESETS["laptop"]._replace(patients=(8, 1, 2), seconds=180)
    bundl_simulated.run(preset._replace(cells=(cell,)), None, tmp_path, 0)
    plain, corrected = first = rows_in(tmp_path)
    assert corrected["auroc"] > 0.85
    assert corrected["false_positives"] < plain["false_positives"]
    monkeypatch.delattr(bundl_simulated, "train_losses")
    bundl_simulated.run(preset._replace(cells=(cell,)), None, tmp_path, 0)
    assert rows_in(tmp_path) == first


@pytest.mark.slow
def test_the_siena_study_finds_a_rhythm_in_held_out_patients(tmp_path):
    rng, channels = np.random.default_rng(0), siena_clips.SETTINGS.channels
    (tmp_path / "siena").mkdir()
    for patient in range(4):
        background, ictal = rng.normal(0, 20, (2, len(channels), 60 * 128))
        ictal[:6] += 60 * np.sin(2 * np.pi * 6 * np.arange(60 * 128) / 128)
        clips = {"a_background": background, "a_ictal": ictal}
        np.savez(tmp_path / "siena" / f"PN0{patient}.npz", channels=channels, fs=128, **clips)
    preset = bundl_siena.Preset(("band-power",), ("bundl",), epochs=10, folds=2, seeds=1)
    bundl_siena.run(preset, tmp_path, tmp_path, 0)
    assert [row["labels"] for row in rows_in(tmp_path)] == ["true", "noisy"]
    assert min(row["auroc"] for row in rows_in(tmp_path)) > 0.95


def test_no_siena_clip_spans_the_seam():
    pair = siena_clips.Pair("PN00", np.zeros((60, 1, 1)), np.ones((45, 1, 1)))
    background, seizure = bundl_siena._clips(pair, early=30)
    assert not background["input"].any()
    assert seizure["input"].all()
    assert (background["label"].sum(), seizure["weight"].sum()) == (30, 45)


def test_missing_siena_data_says_where_to_get_it(tmp_path):
    with pytest.raises(BnnoodError, match="physionet"):
        siena_clips.load_pairs(tmp_path)


def test_seizure_measures_by_hand():
    labels = (np.arange(100) >= 10) & (np.arange(100) < 20)
    flagged = (np.arange(100) >= 15) & (np.arange(100) < 26)
    outcome = Outcome(labels, np.ones(100, bool), labels * 1.0, flagged)
    expected = {"seizures": 1, "seconds": 0.5, "after": 0.1, "other": 0, "warned": 0}
    assert decisions([outcome]) == pytest.approx(expected)
    assert ranking([outcome._replace(probability=np.ones(100))]) == {"auroc": 0.5, "matched": 1}


def test_the_public_chbmit_layout_is_cut_around_its_seizures(tmp_path):
    folder = tmp_path / "eeg" / "chb01"
    write_edf(folder / "chb01_03.edf", chb_mit(waves(64, 900)), 64)
    (folder / "chb01-summary.txt").write_text(
        "File Name: chb01_03.edf\nNumber of Seizures in File: 1\n"
        "Seizure Start Time: 500 seconds\nSeizure End Time: 540 seconds\n"
    )
    (case,) = chbmit.load_corpus(tmp_path).cohort.cases
    assert (case.patient, case.prepared.seconds, case.events[0][:2]) == ("chb01", 640, (300, 340))
    moved = chbmit.with_background_first(case, [case._replace(name="b")], np.random.default_rng(0))
    assert moved.events[0][:2] == (360, 400)


@pytest.mark.slow
def test_the_study_of_wrong_marks_ranks_held_out_seizures_and_resumes(tmp_path, monkeypatch):
    eeg.simulate(tmp_path / "eeg", patients=4, recordings=1, noise_level=1, label_noise="none")
    monkeypatch.setattr(any_montage, "_ROUNDS", 1)
    marks = bundl_wrong_marks.Marks("long", "over", 0.5, "over", ("ce", "boosted trees"))
    preset = bundl_wrong_marks.Preset((marks,), folds=2, seeds=1, epochs=1)
    bundl_wrong_marks.run(preset, tmp_path, tmp_path / "out", 0)
    network, trees = first = rows_in(tmp_path / "out")
    assert min(network["auroc"][0], trees["auroc"][0]) > 0.75
    assert trees["auroc"][1] == pytest.approx(trees["auroc"][0] - network["auroc"][0])
    monkeypatch.delattr(bundl_wrong_marks, "train_on_refitted_marks")
    bundl_wrong_marks.run(preset, tmp_path, tmp_path / "out", 0)
    assert rows_in(tmp_path / "out") == first


def test_a_resample_of_patients_scores_as_their_repeated_seconds_do():
    rng = np.random.default_rng(0)
    truth, patients = rng.random(400) < 0.4, rng.integers(0, 5, 400)
    probability = np.round(0.3 * truth + 0.7 * rng.random(400), 2)
    weights = resampled_patients(5)[:4]
    for own, found in zip(
        weights, weighted_scores(truth, probability, patients, weights).T, strict=True
    ):
        rows = np.repeat(np.arange(400), own[patients].astype(int))
        expected = window_scores(truth[rows], probability[rows])
        assert found[:2] == pytest.approx([expected["auroc"], expected["brier"]])
        assert found[2] == pytest.approx(expected["matched_false_positives"], abs=0.02)


def test_side_scores_by_hand():
    patients = [
        {"truth": "left", "left": 3, "right": 0, "unclear": 0},
        {"truth": "left", "left": 0, "right": 1, "unclear": 0},
        {"truth": "right", "left": 0, "right": 0, "unclear": 2},
    ]
    expected = {"balanced": 0.625, "by_patient": 0.5, "unclear": 1 / 3, "wrong": 1 / 6}
    assert side_scores(patients) == pytest.approx(expected)


def test_every_arrangement_has_the_same_seizure_seconds_under_its_marks(monkeypatch):
    monkeypatch.setattr(long_seizures, "SEIZURE_SECONDS", 25)
    monkeypatch.setattr(long_seizures, "BACKGROUND_SECONDS", 60)
    traces = np.array(list(waves(128, 30).values())) * np.repeat([1, 0.01], [1280, 2560])
    case = chbmit.as_case(from_array("a", traces, ELECTRODES, 128), "a", [eeg.Event(0, 10)])
    made = long_seizures.arrangements([case], np.random.default_rng(0)).values()
    assert [(len(one.labels), len(one.events)) for one in made] == [(85, 3), (85, 1), (25, 1)]
    for one in made:
        seconds = np.reshape(one.prepared.recording.read([0], 0, len(one.labels)), (-1, 128))
        np.testing.assert_array_equal(seconds.std(axis=1) > 10, one.labels)
        assert one.labels.sum() == 25
