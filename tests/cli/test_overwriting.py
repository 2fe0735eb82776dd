"""A command replaces its own earlier outputs, and nothing else unless told to."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from synthetic import blobs

from bnnood.cli.own_files import may_replace
from bnnood.report.figures import save_figure

THEIRS = "id,score\n1,a week of work\n"
LINES = [
    "fit rows.npz --calibration new.npy --epochs 1 --out OUT",
    "score guard new.npy --alpha 0.1 --out OUT",
    "score guard new.npy --alpha 0.1 --json OUT",
    "score guard new.npy --alpha 0.1 --report OUT",
    "evaluate guard new.npy far.npy --json OUT",
    "recalibrate guard new.npy --out OUT",
    "audit rows.npz --out OUT",
]


@pytest.fixture(autouse=True)
def files(tmp_path, embedding_detector):
    embedding_detector.save(tmp_path / "guard")
    np.savez(tmp_path / "rows.npz", embedding=blobs(60, seed=7)[0])
    np.save(tmp_path / "new.npy", blobs(19, seed=8)[0].repeat(2, axis=0))
    np.save(tmp_path / "far.npy", blobs(9, seed=9)[0] + 9)


@pytest.mark.parametrize("line", LINES)
def test_a_file_is_replaced_only_on_request_or_if_it_is_an_earlier_output(command, tmp_path, line):
    (tmp_path / "OUT").write_text(THEIRS)
    assert "give --overwrite" in command(*line.split(), status=1).stderr
    assert (tmp_path / "OUT").read_text() == THEIRS
    command(*line.split(), "--overwrite")
    assert (tmp_path / "OUT").read_bytes() != THEIRS.encode()
    command(*line.split())


def test_scores_replace_neither_a_detector_nor_scores_with_the_users_notes(command, tmp_path):
    line = ["score", "guard", "new.npy", "--alpha", 0.1]
    (tmp_path / "other").write_bytes((tmp_path / "guard").read_bytes())
    command(*line, "--out", "other", status=1)
    command(*line)
    table = tmp_path / "scores.csv"
    table.write_text(table.read_text().replace("reason", "reason,checked", 1))
    command(*line, status=1)


@pytest.mark.parametrize(
    ("data", "out"), [("~/new.npy", "new.npy"), ("new.npy", "~/new.npy"), ("~/new.npy",) * 2]
)
def test_an_input_is_never_replaced_however_it_is_spelt(command, tmp_path, monkeypatch, data, out):
    monkeypatch.setenv("HOME", str(tmp_path))
    refusal = command("score", "~/guard", data, "--out", out, "--overwrite", status=1)
    assert "another file of this command" in refusal.stderr


def test_a_quoted_tilde_is_the_home_folder(command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    command("score", "~/guard", "~/new.npy", "--alpha", 0.1, "--out", "~/found.csv")
    assert (tmp_path / "found.csv").is_file()


def test_a_figure_is_known_again(tmp_path):
    save_figure(Figure((1, 1)), tmp_path / "ours.png")
    Figure((1, 1)).savefig(tmp_path / "theirs.png")
    assert may_replace(tmp_path / "ours.png", "figure")
    assert not may_replace(tmp_path / "theirs.png", "figure")
