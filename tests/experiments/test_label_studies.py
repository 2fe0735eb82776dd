"""The studies of wrong labels, at a tiny size."""

import json

import numpy as np
import pytest
from synthetic import stripes, write_images

from bnnood import BnnoodError
from experiments import cifar10n, planted_faults
from experiments.lib.cifar10n_labels import SETS, load_human_labels


def test_human_labels_in_another_order_are_refused(tmp_path):
    (tmp_path / "cifar10n").mkdir()
    np.savez(tmp_path / "cifar10n" / "labels.npz", **dict.fromkeys(SETS, np.arange(10)))
    assert load_human_labels(tmp_path, np.arange(10)).keys() == set(SETS)
    with pytest.raises(BnnoodError, match="in the order of"):
        load_human_labels(tmp_path, np.arange(10)[::-1])


@pytest.mark.slow
def test_the_cifar10n_comparison_on_separate_classes():
    rng = np.random.default_rng(0)
    truth = np.arange(700) % 10
    features = np.float32(6 * np.eye(10)[truth] + rng.normal(size=(700, 10)))
    labels = np.where(rng.random(700) < 0.3, rng.integers(0, 10, 700), truth)
    task = cifar10n.Task(features[:600], labels[:600], truth[:600], features[600:], truth[600:])
    preset = cifar10n.Preset(600, 100, with_cleanlab=False)
    rows = [{"labels": "made"} | row for row in cifar10n._compare(preset, task, False, 0)]
    assert min(row["f1"] for row in rows) > 0.9
    assert rows[0]["estimated"] == pytest.approx(rows[0]["wrong"], abs=0.03)
    assert "| made | bnnood |" in cifar10n.finding_table(rows)


@pytest.mark.slow
def test_planted_faults_are_found_among_stripes(tmp_path):
    images, labels = stripes(120, seed=0, side=24)
    own = [f"a/{label}/{row}.png" for row, label in enumerate(labels)]
    write_images(tmp_path, images, own)
    write_images(tmp_path, images[:40] // 4, [f"a/dark/{row}-.png" for row in range(40)])
    checked = np.uint8(255 * (np.indices((9, 24, 24, 3))[1:3].sum(axis=0) // 6 % 2))
    write_images(tmp_path, checked, [f"b/{row % 3}/{row}.png" for row in range(9)])
    planted_faults.run(planted_faults.Preset(), tmp_path, tmp_path / "out", 0)
    (row,) = json.loads((tmp_path / "out" / "results.json").read_text())["rows"]
    assert min(row["label_auroc"], row["stranger_auroc"]) > 0.9
