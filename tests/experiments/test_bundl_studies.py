"""The two BUNDL studies at a tiny size, with the cheapest network."""

import json

import numpy as np
import pytest

from bnnood import BnnoodError
from experiments import bundl_siena, bundl_simulated
from experiments.lib import siena_clips
from experiments.lib.noisy_labels import window_scores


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
