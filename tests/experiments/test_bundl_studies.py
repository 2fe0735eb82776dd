"""The seizure studies at a tiny size."""

import json

import numpy as np
import pytest
from eeg_files import chb_mit, waves, write_edf

from bnnood import BnnoodError, eeg
from experiments import bundl_chbmit, bundl_siena, bundl_simulated
from experiments.lib import chbmit, siena_clips
from experiments.lib.noisy_labels import window_scores
from experiments.lib.seizure_measures import Outcome, decisions, ranking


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
def test_the_chbmit_study_ranks_held_out_seizures_with_the_network_and_the_trees(tmp_path):
    eeg.simulate(tmp_path / "eeg", patients=4, recordings=1, noise_level=1, label_noise="none")
    study = bundl_chbmit.Study(bundl_chbmit.Preset(2, 1), chbmit.load_corpus(tmp_path), 0)
    rows = bundl_chbmit._compare(study, "over", ("refit-bundl", "boosted trees"))
    assert min(row["auroc"] for row in rows) > 0.75
    assert "boosted trees" in bundl_chbmit.ranking_table(rows)
