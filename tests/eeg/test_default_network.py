"""The default network from end to end, on one cross-validation of simulated patients."""

import csv
import datetime
import json
import re
import shutil
import warnings
from pathlib import Path
from unittest.mock import patch
from urllib.parse import unquote

import numpy as np
import pytest
from eeg_files import edfio, write_edf

from bnnood import BnnoodError, BnnoodWarning, eeg
from bnnood.eeg import cross_validation
from bnnood.eeg.channels.electrodes import ELECTRODES, mirrored
from bnnood.eeg.events import Event, to_mask
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.recording import fingerprint
from bnnood.eeg.report import pages
from bnnood.eeg.simulator.patient import make_patient, record
from bnnood.eeg.training import any_montage

pytestmark = pytest.mark.filterwarnings("ignore:Validation has")
FIXTURES = Path(__file__).parents[1] / "fixtures"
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


@pytest.fixture(scope="module")
def parts(new):
    """The seizure, and two minutes of the background."""
    traces, (onset, offset, *_) = new
    seizure = slice(int(onset) * 256, int(offset) * 256)
    return traces[:, seizure], np.delete(traces, seizure, axis=1)[:, : 120 * 256]


def detect(model, traces, labels=ELECTRODES, **options):
    with warnings.catch_warnings(action="ignore", category=BnnoodWarning):
        return eeg.detect(model, traces, rate=256, channels=labels, **options)


def patients_seen(model, data):
    entries = read_corpus(data)
    return sorted({e.name[:6] for e in entries if fingerprint(e.recording) in model.recordings})


def test_each_patient_is_scored_by_a_model_that_never_saw_them(data, folds):
    held_out = json.loads((folds / "folds.json").read_text())["held_out"]
    for number, patients in enumerate(held_out, 1):
        trained_on = patients_seen(eeg.load(folds / f"fold-{number}.safetensors"), data)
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
        eeg.review(model, data / patients_seen(model, data)[0])


def test_with_a_baseline_cropping_changes_nothing_beyond_the_context(model, new, parts):
    whole, cropped = (
        detect(model, traces, baseline=parts[1]).probability
        for traces in (new[0], new[0][:, 37 * 256 : 560 * 256])
    )
    np.testing.assert_allclose(cropped[15:-15], whole[52:545], atol=2e-3)


def test_a_new_patients_seizure_is_found(model, new):
    whole = detect(model, new[0])
    truth = to_mask([new[1]], 600)
    assert np.mean(to_mask(whole.events, 600) == truth) > max(0.93, 1 - truth.mean())


def test_a_long_seizure_does_not_fade_and_is_found_with_nothing_around_it(model, parts):
    seizure, background = 2 * parts[0][:, 5 * 256 : -5 * 256], parts[1]
    short = detect(model, np.hstack([background, seizure, background]))
    long = np.tile(seizure, 30)[:, : 400 * 256]
    # It fills over four fifths of this, so that even a low quantile of the whole would lie in it.
    within = detect(model, np.hstack([background[:, : 40 * 256], long, background[:, : 40 * 256]]))
    expected = to_mask(short.events, len(short.probability))[120:-120].mean()
    assert to_mask(within.events, 480)[40:440].mean() > expected - 0.1 > 0.6
    assert not short.without_baseline.any()

    alone = detect(model, long)
    assert "judged by absolute amplitude" in alone.cautions[-1]
    assert to_mask(alone.events, 400).mean() > 0.7
    assert (0, 400, "no baseline") in [stretch[:3] for stretch in alone.stretches]
    given = detect(model, long, baseline=background)
    assert to_mask(given.events, 400).mean() > 0.7
    assert not given.without_baseline.any()


def test_a_baseline_that_cannot_serve_is_refused(model, data, parts, tmp_path):
    seizure, background = parts
    four = write_edf(tmp_path / "a.edf", dict(zip(ELECTRODES[:4], background, strict=False)))
    with pytest.raises(BnnoodError, match="with the same electrodes"):
        eeg.detect(model, min(data.rglob("*.edf")), baseline=four)
    with pytest.raises(BnnoodError, match="0 s of readable EEG"):
        detect(model, seizure, baseline=background * 1e-6)
    with pytest.raises(BnnoodError, match="takes no baseline"):
        detect(FIXTURES / "version2/pooled.safetensors", seizure, baseline=background)
    with pytest.raises(BnnoodError, match="one patient's"):
        eeg.detect_folder(model, data, tmp_path / "out", baseline=four)


def test_the_side_follows_the_focus_and_its_mirror_image(model, parts):
    seizure, background = parts
    strongest = seizure[np.argmax(seizure.std(axis=1))]
    traces = np.hstack([background, background[:, : seizure.shape[1]]])
    traces[ELECTRODES.index("T3"), -len(strongest) :] += 2 * strongest
    left, right = detect(model, traces), detect(model, traces[mirrored(ELECTRODES)])
    assert (left.side[-1], right.side[-1]) == ("left", "right")
    assert (left.events[-1].channels, right.events[-1].channels) == (("T3",), ("T4",))
    assert max(left.onset_zone, key=left.onset_zone.get) == "T3"
    both = detect(model, (traces + traces[mirrored(ELECTRODES)]) / np.sqrt(2))
    assert (both.side[-1], both.events[-1].channels) == ("unclear", ())
    unplaced = detect(model, traces, [f"C{number}" for number in range(1, 20)])
    assert (set(unplaced.side), unplaced.onset_zone) == ({"unclear"}, {})


def test_a_saved_model_names_nobody(folds):
    saved = (folds / "fold-1.safetensors").read_bytes()
    assert b"sub-0" not in saved
    assert str(folds.parent).encode() not in saved


@pytest.mark.slow
def test_a_folder_gets_an_index_and_reports_with_clock_times(folds, parts, command, tmp_path):
    seizure, background = np.tile(parts[0], 2)[:, : 30 * 256], parts[1][:, : 30 * 256]
    began = {
        "recording": edfio.Recording(startdate=datetime.date(2019, 7, 23)),
        "starttime": datetime.time(23, 59, 50),
    }
    for name, traces, events in (
        ("a quiet", background, []),
        ("b <i>#1", np.hstack([background, background, seizure]), [Event(15, 20), Event(60, 90)]),
    ):
        signals = dict(zip(ELECTRODES, traces, strict=True))
        write_edf(tmp_path / f"in/{name}.edf", signals, **began)
        write_event_table(tmp_path / f"in/{name}.tsv", events, traces.shape[1] / 256, None)
    (tmp_path / "in/broken.edf").write_text("no EEG")
    line = [
        "eeg",
        "detect",
        folds / "fold-1.safetensors",
        "in",
        "--out",
        "out",
        "--skip-unreadable",
    ]
    with patch.object(pages, "line_art_url", lambda figure: "data:,"):
        command(*line, "--report", "out/index.html", "--no-date")
    index = (tmp_path / "out/index.html").read_text()
    assert index.index("broken.edf") < index.index("b &lt;i&gt;#1") < index.index("a quiet")
    link = re.search('href="(.*?)"', index)[1]
    page = (tmp_path / "out" / unquote(link)).read_text()
    assert "#" not in link
    headings = re.findall("<h3>(.*)</h3>", page)
    assert headings[0] == "1. day 2, 00:00:05 to 00:00:10: marked, but missed"
    assert headings[-1].endswith("marked and found")
    assert "Page 3 of 3" in page
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    texts = [re.sub(r'"data:.*?"', "", path.read_text()) for path in written]
    assert not [text for text in texts if "2019" in text or str(tmp_path) in text]
    command(*line)
    assert "2019-07-23 23:59:50" in (tmp_path / "out/a quiet_events.tsv").read_text()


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
