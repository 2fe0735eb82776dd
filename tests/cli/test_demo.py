import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from spoilers import miscalibrated, score_noise

import bnnood
from bnnood.cli import demo
from bnnood.ood.methods import METHODS


def separates(printed):
    auroc = float(re.search(r"AUROC.*: ([\d.]+)%", printed)[1])
    caught = float(re.search(r"per input .* ([\d.]+)%", printed)[1])
    return auroc > 95 and caught > 85


def keeps_its_promises(printed):
    assert len(re.findall(r"10\.0% +[\d.]+% \+- [\d.]+%", printed)) == 3
    return "ABOVE THE PROMISE" not in printed


@pytest.fixture(scope="module")
def short_fit():
    """One detector for each of the demo's seeds. `.ci/try-installed` trains them in full."""
    detectors = {}

    def fit(images, labels, epochs, seed):
        if seed not in detectors:
            detectors[seed] = bnnood.fit(images, labels, epochs=8, seed=seed)
        return detectors[seed]

    return fit


def ink(path):
    with Image.open(path) as figure:
        return np.mean(np.asarray(figure.convert("L")) < 128)


def test_the_demo_separates_keeps_its_promises_and_draws(command, short_fit, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "fit", short_fit)
    with patch.object(demo, "gallery", wraps=demo.gallery) as gallery:
        printed = command("demo", "--out", "figures").stdout
    assert separates(printed)
    assert keeps_its_promises(printed)

    (panels,) = gallery.call_args.args
    digits = load_digits()
    unfamiliar = {image.tobytes() for image in digits.images[digits.target >= 7] / 16}
    for title, images in panels.items():
        assert all((image.tobytes() in unfamiliar) == ("unfamiliar" in title) for image in images)
    caught, false_alarms, missed, passed = map(len, panels.values())
    assert (caught + missed, false_alarms + passed) == (160, 240)
    assert caught > 130  # Noise would catch 16.
    assert false_alarms < 40
    blank = demo.gallery({title: 0 * images for title, images in panels.items()})
    demo.save_figure(blank, tmp_path / "blank.png")
    assert abs(ink(tmp_path / "figures" / "flagged.png") - ink(tmp_path / "blank.png")) > 0.05


@pytest.mark.slow
def test_a_scorer_that_returns_noise_fails_the_demo(command, short_fit, monkeypatch):
    sound = dict(METHODS)
    score_noise(monkeypatch)

    def fit(images, labels, **options):
        with patch.dict(METHODS, sound):  # The other tests share this detector.
            detector = short_fit(images, labels, **options)
        return replace(detector).recalibrate(np.random.default_rng(0).random((256, 8, 8)))

    monkeypatch.setattr(demo, "fit", fit)
    assert not separates(command("demo").stdout)


@pytest.mark.slow
def test_a_miscalibrated_detector_fails_the_demo(command, short_fit, monkeypatch):
    monkeypatch.setattr(demo, "fit", miscalibrated(short_fit))
    assert not keeps_its_promises(command("demo").stdout)
