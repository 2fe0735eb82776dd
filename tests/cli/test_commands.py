import csv
import re
import subprocess
import sys

import numpy as np
import pytest
from synthetic import blobs, static, stripes, write_images

import bnnood


def read_scores(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_fit_and_score_image_folders(command, tmp_path):
    images, labels = stripes(260, seed=0)
    names = [f"{('across', 'down')[label]}/{row}.png" for row, label in enumerate(labels[:240])]
    write_images(tmp_path / "photos", images[:240], names)
    new = np.concatenate([images[240:], static(20, seed=0)])
    write_images(tmp_path / "incoming", new, [f"{row:02}.png" for row in range(40)])
    said = command("fit", "photos", "--out", "guard", "--epochs", 3).stdout
    assert "Encoder: cnn" in said
    assert "it holds embeddings, ids, the names of classes and categories, no thumbnails" in said
    printed = command("score", "guard", "incoming", "--fdr", 0.1, "--report", "r.html").stdout
    rows = read_scores(tmp_path / "scores.csv")
    assert list(rows[0]) == ["id", "score", "p_value", "is_ood", "prediction", "suspect", "reason"]
    flags = [row["is_ood"] for row in rows]
    assert flags[20:] == ["true"] * 20
    assert flags[:20].count("false") >= 16
    assert [row["prediction"] for row in rows[:20]] == [("across", "down")[i] for i in labels[240:]]
    headline = f"{flags.count('true')} of 40 inputs flagged"
    assert headline in printed
    assert headline in (tmp_path / "r.html").read_text()


def test_a_new_process_gives_the_same_scores_under_any_global_settings(
    process, image_detector, tmp_path, monkeypatch
):
    monkeypatch.setenv("JAX_ENABLE_X64", "1")
    monkeypatch.setenv("JAX_THREEFRY_PARTITIONABLE", "0")
    monkeypatch.setenv("JAX_DEFAULT_PRNG_IMPL", "rbg")
    monkeypatch.setenv("JAX_RANDOM_SEED_OFFSET", "7")
    images = stripes(5, seed=7)[0]
    image_detector.save(tmp_path / "guard")
    np.save(tmp_path / "new.npy", images)
    process("score", "guard", "new.npy", "--alpha", 0.1, "--out", "deep/table.csv")
    scores = [float(row["score"]) for row in read_scores(tmp_path / "deep" / "table.csv")]
    np.testing.assert_allclose(scores, image_detector.score(images).score, rtol=1e-4)


def test_embeddings_from_a_table_then_recalibration(command, tmp_path):
    np.savetxt(tmp_path / "train.csv", blobs(100, seed=0)[0], delimiter=";")
    np.save(tmp_path / "later.npy", blobs(150, seed=1)[0])
    assert not command("fit", "train.csv", "--out", "guard").stderr
    command("recalibrate", "guard", "later.npy", "--out", "guard")
    assert len(bnnood.load(tmp_path / "guard").calibration_scores) == 150


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score rows.csv rows.csv", "not a bnnood detector"),
        ("score guard rows.csv --fdr 0.1 --alpha 0.1", "exactly one"),
        ("score guard rows.csv --out rows.csv", "would overwrite"),
        ("fit rows.csv --out .", "Cannot write"),
        ("fit rows.csv --out guard", "at least 20"),
    ],
)
def test_mistakes_end_in_one_line_and_lose_nothing(command, tmp_path, line, message):
    (tmp_path / "rows.csv").write_text("0.5,1.5\n")
    assert message in command(*line.split(), status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["0.5,1.5\n"]


def test_version(command):
    assert re.fullmatch(r"bnnood \d+\.\d+\.\d+\n", command("--version").stdout)


def test_help_loads_no_numerical_library():
    line = [sys.executable, "-X", "importtime", "-m", "bnnood", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "recalibrate" in done.stdout
    assert not re.search(r"\| +(jax|numpy)$", done.stderr, re.MULTILINE)
