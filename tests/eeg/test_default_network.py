"""The default network from end to end, on one cross-validation of simulated patients."""

import csv
import json
import shutil
import warnings
from unittest.mock import patch

import numpy as np
import pytest
from eeg_files import write_edf

from bnnood import BnnoodError, BnnoodWarning, eeg
from bnnood.eeg import cross_validation
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.events import to_mask
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.simulator.patient import make_patient, record
from bnnood.eeg.training import any_montage

pytestmark = pytest.mark.filterwarnings("ignore:Validation has")
OPTIONS = {"folds": 2, "epochs": 1}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The first recording's seizure has lost its mark."""
    folder = tmp_path_factory.mktemp("eeg")
    eeg.simulate(folder, patients=8, seconds=240, noise_level=1, label_noise="none")
    write_event_table(min(folder.glob("sub-01/**/*.tsv")), [], 240, None)
    return folder


@pytest.fixture(scope="module")
def folds(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    with warnings.catch_warnings(action="ignore"), patch.object(any_montage, "_ROUNDS", 1):
        eeg.cross_validate(data, folder, **OPTIONS)
    return folder


@pytest.fixture(scope="module")
def model(folds):
    return eeg.load(folds / "fold-1.safetensors")


@pytest.fixture(scope="module")
def new():
    rng = np.random.default_rng(3)
    return record(rng, make_patient(rng), 600, 1)


def detect(model, traces, labels=ELECTRODES, **options):
    with warnings.catch_warnings(action="ignore", category=BnnoodWarning):
        return eeg.detect(model, traces, rate=256, channels=labels, **options)


def test_each_patient_is_scored_by_a_model_that_never_saw_them(folds):
    held_out = json.loads((folds / "folds.json").read_text())["held_out"]
    for number, patients in enumerate(held_out, 1):
        trained_on = eeg.load(folds / f"fold-{number}.safetensors").patients
        assert sorted([*trained_on, *patients]) == [f"sub-0{i}" for i in range(1, 9)]
    scores = json.loads((folds / "scores.json").read_text())
    assert scores["sample"]["f1"] > 0.7 > scores["always"]["sample"]["f1"]
    assert len(scores["by_patient"]) == len((folds / "patients.csv").read_text().split()) - 1 == 8


def test_it_resumes_and_refuses_other_settings(data, folds, command, monkeypatch):
    monkeypatch.delattr(cross_validation, "train_on_cohort")
    line = ["eeg", "cross-validate", data, "--out", folds, "--folds", 2, "--epochs", 1]
    assert "its spread" in command(*line).stdout
    assert "other data or settings" in command(*line, "--seed", 1, status=1).stderr
    expected = json.loads((folds / "scores.json").read_text())["sample"]
    assert eeg.evaluate(data, folds / "events")["sample"] == pytest.approx(expected)


@pytest.mark.slow
def test_review_finds_the_lost_mark_and_warns_of_a_model_that_knew_it(data, folds, model, tmp_path):
    doubts = eeg.review(folds, data, tmp_path / "doubts.tsv", report=tmp_path / "review.html")
    lost = read_corpus(data)[0].name
    assert (doubts[0].recording, doubts[0].kind) == (lost, "missed")
    assert sum(doubt.given == "sz" for doubt in doubts) <= 5  # Of 15 true marks.
    rows = list(csv.DictReader((tmp_path / "doubts.tsv").read_text().split("\n"), delimiter="\t"))
    assert [row["kind"] for row in rows] == [doubt.kind for doubt in doubts]
    assert (tmp_path / "review.html").read_text().count("EEG traces of this") == len(doubts)
    with pytest.warns(BnnoodWarning, match="was trained on patients"):
        eeg.review(model, data / model.patients[0])


def test_cropping_changes_nothing_beyond_the_context(model, new):
    whole, cropped = detect(model, new[0]), detect(model, new[0][:, 37 * 256 : 560 * 256])
    np.testing.assert_allclose(cropped.probability[140:-140], whole.probability[177:420], atol=2e-3)
    truth = to_mask([new[1]], 600)
    assert np.mean(to_mask(whole.events, 600) == truth) > max(0.93, 1 - truth.mean())


def test_the_order_of_channels_is_free_and_four_will_do(model, new, tmp_path):
    traces, seizure = new
    expected = detect(model, traces).probability
    np.testing.assert_allclose(
        detect(model, traces[::-1].T, ELECTRODES[::-1]).probability, expected, atol=1e-3
    )
    four = list(dict.fromkeys([seizure.channels[0], "F7", "T4", "O1", "Cz"]))[:4]
    path = write_edf(tmp_path / "a.edf", dict(zip(ELECTRODES, traces, strict=True)))
    with warnings.catch_warnings(action="ignore"):
        probability = eeg.detect(model, path, channels=four).probability
    truth = to_mask([seizure], 600)
    assert probability[truth].mean() > probability[~truth].mean() + 0.3


@pytest.mark.slow
def test_unreadable_eeg_is_neither_a_seizure_nor_quiet(model, new, tmp_path):
    traces = new[0].copy()
    start, stop = int(new[1].onset) + 10, int(new[1].onset) + 15
    traces[:, start * 256 : stop * 256] = 0
    found = detect(model, traces, out=tmp_path / "a.tsv", report=tmp_path / "a.html")
    assert found.unreadable[start:stop].all()
    assert not found.probability[found.unreadable].any()
    assert not np.any(to_mask(found.events, 600) & found.unreadable)
    assert ",unreadable,flat" in (tmp_path / "a_quality.csv").read_text()
    assert (tmp_path / "a.html").read_text().count("EEG traces of this") == len(found.events) > 0
    with pytest.warns(BnnoodWarning, match="100% of it is unreadable.*microvolts"):
        assert not eeg.detect(model, traces * 1e-6, rate=256, channels=ELECTRODES).events


def test_unfamiliar_eeg_is_marked_and_loose_leads_are_no_seizure(model, new):
    assert detect(model, new[0]).unfamiliar.mean() < 0.3
    noise = np.random.default_rng(0).normal(0, 150, (19, 60 * 256))
    with pytest.warns(BnnoodWarning, match="unfamiliar"):
        found = eeg.detect(model, noise, rate=256, channels=ELECTRODES)
    assert found.unfamiliar.all()
    assert not found.events


@pytest.mark.slow
def test_no_command_overwrites_a_label(data, folds, command, tmp_path):
    shutil.copytree(data, tmp_path / "eeg")
    label = min((tmp_path / "eeg").glob("sub-02/**/*.tsv"))
    recording = min((tmp_path / "eeg").glob("sub-03/**/*.edf"))
    model, truth = folds / "fold-1.safetensors", tmp_path / "eeg/derivatives/truth"
    (tmp_path / "link.html").symlink_to(label)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.tsv")}
    for line in (
        ["review", model, "eeg", "--out", label],
        ["review", model, "eeg", "--out", "doubts.tsv", "--report", "link.html"],
        ["evaluate", "eeg", folds / "events", "--out", label],
        ["detect", model, recording, "--out", "a.tsv", "--report", label],
        ["detect", model, "eeg", "--out", truth],
        ["train", "eeg", "--out", label],
    ):
        assert "would overwrite" in command("eeg", *line, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.tsv")} == before
    for _ in range(2):  # Its own earlier results may be replaced.
        command("eeg", "detect", model, recording.parent, "--out", "found")


@pytest.mark.slow
def test_four_bipolar_channels_with_validation_and_a_healthy_patient(data, tmp_path):
    for entry in read_corpus(data)[2:10]:
        signals = entry.recording.read(range(5), 0, 240)
        pairs = zip(("FP1-F3", "F3-C3", "C3-P3", "P3-O1"), -np.diff(signals, axis=0), strict=True)
        patient = entry.name[:6]
        path = tmp_path / ("held" if patient == "sub-05" else "train") / entry.name
        write_edf(path, list(pairs))
        events = [] if patient == "sub-04" else entry.events
        write_event_table(path.with_suffix(".tsv"), events, 240, None)
    with warnings.catch_warnings(action="ignore"):
        trained = eeg.train(tmp_path / "train", validation=tmp_path / "held", epochs=1, loss="ce")
    assert trained.channels == ("Fp1-F3", "F3-C3", "C3-P3", "P3-O1")
    assert trained.patients == ("sub-02", "sub-03", "sub-04", "sub-05")
    with pytest.raises(BnnoodError, match="rate="):
        eeg.detect(trained, np.zeros((4, 1000)))
