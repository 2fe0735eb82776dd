"""Simulate, train, detect, review and evaluate, with the cheapest network."""

import csv
import json
import shutil
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bnnood
from bnnood import BnnoodError, eeg
from bnnood.eeg.events import to_mask
from bnnood.eeg.inference import prediction
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.networks import NETWORKS, SeizureNetwork, band_power
from bnnood.eeg.preprocessing.waveforms import Waveforms
from bnnood.eeg.training import patients

pytest.importorskip("edfio")
pytestmark = pytest.mark.filterwarnings(
    "ignore:Validation has", "ignore:The model was trained on", "ignore:Within that rate"
)
NAME = "sub-01/ses-01/eeg/sub-01_ses-01_task-szMonitoring_run-00"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eeg")
    eeg.simulate(folder, patients=5, recordings=2, seconds=180, noise_level=1)
    return folder


@pytest.fixture(scope="module")
def model(data):
    return eeg.train(data, network="band-power", epochs=20)


def test_the_simulate_and_train_commands_and_a_stale_checkpoint(command, tmp_path):
    command("eeg", "simulate", "--out", "eeg", "--patients", 2, "--recordings", 1)
    train = "eeg train eeg --out model --network band-power --epochs 1 --checkpoint saved".split()  # noqa: SIM905
    command(*train)
    assert eeg.load(tmp_path / "model").network == "band-power"
    # Other margins give another pretraining, which the second stage's checkpoint did not start at.
    (tmp_path / "saved" / "pretrain.safetensors").unlink()
    assert "other initial parameters" in command(*train, "--margins", 5, 5, status=1).stderr


def true_events(data, name):
    return read_event_table(
        data / "derivatives/truth" / name.replace("_eeg.edf", "_events.tsv")
    ).events


def test_detections_are_nearer_to_the_truth_than_to_the_labels_trained_on(data, model, tmp_path):
    eeg.detect_folder(model, data, tmp_path, threshold=0.5)
    truth, given = (eeg.evaluate(f, tmp_path) for f in (data / "derivatives/truth", data))
    assert truth["sample"]["f1"] > given["sample"]["f1"] + 0.05
    assert truth["event"]["sensitivity"] >= 0.8


def test_the_doubted_boundaries_are_wrong_labels(data, model, tmp_path):
    listed = eeg.review(model, data, tmp_path / "doubts.tsv")
    doubts = [doubt for doubt in listed if doubt.kind == "boundary"]
    assert doubts
    truth = [to_mask(true_events(data, d.recording), 180)[d.onset :][: d.duration] for d in doubts]
    wrong = np.concatenate([t != (d.given == "sz") for t, d in zip(truth, doubts, strict=True)])
    assert wrong.mean() > 0.7  # Of all the labels, 13% are wrong.
    rows = list(csv.DictReader((tmp_path / "doubts.tsv").read_text().splitlines(), delimiter="\t"))
    assert [int(row["onset"]) for row in rows] == [doubt.onset for doubt in listed]


def test_streaming_in_short_stretches_changes_nothing(data, model, monkeypatch):
    signal = Waveforms(read_corpus(data)[0].recording, model.preprocessing)
    whole = prediction.predict(model, signal[:])
    monkeypatch.setattr(prediction, "_STRETCH_SECONDS", 40)
    np.testing.assert_allclose(prediction.predict(model, signal), whole, atol=0.005)


def test_no_patient_is_on_both_sides_of_the_split():
    everyone = [patients.Case("", str(i % 10), None, []) for i in range(30)]
    ill = {"0", "1", "2"}
    held_out = patients.hold_out_a_fifth(everyone, ill, np.random.default_rng(0))
    sides = [
        {case.patient for case in side} for side in patients.split_by_patient(everyone, held_out)
    ]
    assert not set.intersection(*sides)
    assert all(side & ill for side in sides)
    assert [len(ill & set(fold)) for fold in patients.patient_folds(everyone, ill, 3, 0)] == [
        1,
        1,
        1,
    ]


def test_the_commands_keep_hostile_names_as_text(data, model, command, tmp_path):
    model.save(tmp_path / "model")
    (tmp_path / "in").mkdir()
    for ending in ("_eeg.edf", "_events.tsv"):
        shutil.copy(data / f"{NAME}{ending}", tmp_path / "in" / f"=1+<b>x{ending}")
    recording, labels = "in/=1+<b>x_eeg.edf", "in/=1+<b>x_events.tsv"
    command("eeg", "detect", "model", recording, "--out", "found.tsv", "--report", "report.html")
    expected = eeg.detect(model, tmp_path / recording).events
    assert [e[:2] for e in read_event_table(tmp_path / "found.tsv").events] == [
        e[:2] for e in expected
    ]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x" in page
    assert "<b>" not in page
    assert "not a medical device" in page
    command("eeg", "evaluate", labels, "found.tsv", "--out", "scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["event"]["sensitivity"] == 1
    command("eeg", "review", "model", "in", "--out", "doubts.tsv")
    assert "\n'=1+<b>x" in (tmp_path / "doubts.tsv").read_text()
    assert (
        "2 or more patients"
        in command("eeg", "train", data / "sub-01", "--out", "m", status=1).stderr
    )
    with pytest.raises(BnnoodError, match="would overwrite"):
        eeg.detect(model, tmp_path / recording, tmp_path / labels)
    with pytest.raises(BnnoodError, match="holds a seizure model, not a detector"):
        bnnood.load(tmp_path / "model")


@pytest.mark.slow
def test_deepsoz_learns_the_onset_zone_with_its_detector_frozen(data, tmp_path):
    trained = eeg.train(data, network="deepsoz", loss="pretrain", epochs=1)
    before, after = trained.params["head"], trained.zone_params["head"]
    assert jax.tree.all(jax.tree.map(np.array_equal, before["lstm"], after["lstm"]))
    assert not np.array_equal(before["zone"]["kernel"], after["zone"]["kernel"])
    replace(trained, rule=trained.rule._replace(threshold=0.01)).save(tmp_path / "model")
    found = eeg.detect(tmp_path / "model", data / f"{NAME}_eeg.edf", report=tmp_path / "r.html")
    assert found.events[0].channels[0] in found.onset_zone.keys() == set(trained.channels)
    assert "heat map of the onset-zone" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "mse"}, "Choose from: refit-ce, refit-bundl, bundl"),
        ({"margins": (30, 500), "network": "band-power"}, "Make the margins smaller"),
        ({"channels": "C3,C4"}, "4 or more"),
        ({"false_alarms": 0}, "Give above 0"),
    ],
)
def test_bad_settings_are_named(data, options, message):
    with pytest.raises(BnnoodError, match=message):
        eeg.train(data, **options)


class Loudness(nn.Module):
    channels: tuple[str, ...]

    @nn.compact
    def __call__(self, clips):
        return nn.Dense(8)(jnp.log(jnp.square(clips).mean(axis=-1) + 0.01))


def test_a_new_network_needs_only_its_entry_in_the_table(data, tmp_path, monkeypatch):
    monkeypatch.setitem(NETWORKS, "loudness", SeizureNetwork(Loudness, band_power.Head, 1e-2))
    eeg.train(data, network="loudness", loss="pretrain", epochs=4).save(tmp_path / "model")
    entry = read_corpus(data)[0]
    probability = eeg.detect(tmp_path / "model", entry.recording).probability
    is_marked = to_mask(entry.events, len(probability))
    assert probability[is_marked].mean() > probability[~is_marked].mean() + 0.1
