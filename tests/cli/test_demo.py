import re

import numpy as np
import pytest
from PIL import Image
from spoilers import miscalibrated, score_noise

from bnnood.cli import demo


def separates(printed):
    auroc = float(re.search(r"AUROC.*: ([\d.]+)%", printed)[1])
    caught = float(re.search(r"per input .* ([\d.]+)%", printed)[1])
    return auroc > 95 and caught > 85


def keeps_its_promises(printed):
    assert len(re.findall(r"10\.0% +[\d.]+% \+- [\d.]+%", printed)) == 3
    return "ABOVE THE PROMISE" not in printed


def test_the_demo_separates_keeps_its_promises_and_draws(command, tmp_path):
    printed = command("demo", "--out", "figures").stdout
    assert separates(printed)
    assert keeps_its_promises(printed)
    with Image.open(tmp_path / "figures" / "flagged.png") as figure:
        assert np.asarray(figure).std() > 10


@pytest.mark.slow
def test_a_scorer_that_returns_noise_fails_the_demo(command, monkeypatch):
    score_noise(monkeypatch)
    assert not separates(command("demo").stdout)


@pytest.mark.slow
def test_a_miscalibrated_detector_fails_the_demo(command, monkeypatch):
    monkeypatch.setattr(demo, "fit", miscalibrated())
    assert not keeps_its_promises(command("demo").stdout)
