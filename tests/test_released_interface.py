"""Programs written against a release keep working. Add to these lists; never take from them."""

import inspect
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import bnnood
from bnnood.ood.methods import METHODS

FUNCTIONS = {
    "fit": "data labels * encoder method model calibration groups epochs seed checkpoint "
    "skip_unreadable",
    "load": "path * model encoder",
    "Detector.score": "self data * skip_unreadable",
    "Detector.recalibrate": "self ordinary * skip_unreadable",
    "Detector.save": "self path *",
    "Result.flag": "self * fdr fwer alpha procedure",
    "flag": "p_values * fdr fwer alpha procedure calibration_size",
    "write_report": "result path * fdr fwer alpha procedure",
    "arht_test": "x y *",
    "Output": "embedding logits features *",
    "bundl_loss": "logits labels samples noise * uncertainty",
    "bundl_multiclass_loss": "logits labels samples * uncertainty",
    "bundl_uncertainty": "samples *",
    "train_bundl": "apply params inputs labels * clean noise epochs batch_size learning_rate seed",
    "eeg.simulate": "out * patients recordings seconds noise_level label_noise severity seed",
    "eeg.train": "data * network loss noise epochs margins seed checkpoint skip_unreadable",
    "eeg.load": "path *",
    "eeg.detect": "model recording out * report annotations threshold",
    "eeg.detect_folder": "model data out * threshold skip_unreadable",
    "eeg.review": "model data out * top skip_unreadable",
    "eeg.evaluate": "reference hypothesis *",
}
COMMANDS = {
    "demo": "out",
    "fit": "out encoder method calibration groups no-labels epochs seed checkpoint skip-unreadable",
    "score": "fdr fwer alpha procedure out report encoder skip-unreadable",
    "recalibrate": "out encoder skip-unreadable",
    "eeg simulate": "out patients recordings seconds noise-level label-noise severity seed",
    "eeg train": "out network loss noise epochs margins seed checkpoint skip-unreadable",
    "eeg detect": "out report annotations threshold skip-unreadable",
    "eeg review": "out top skip-unreadable",
    "eeg evaluate": "out",
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_arguments(name):
    positional, keywords = (part.split() for part in FUNCTIONS[name].split("*"))
    signature = inspect.signature(attrgetter(name)(bnnood))
    bound = signature.bind(*positional, **{keyword: keyword for keyword in keywords})
    assert all(parameter == value for parameter, value in bound.arguments.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_keep_their_flags(command, name):
    shown = command(*name.split(), "--help").stdout.split()
    assert [flag for flag in COMMANDS[name].split() if f"--{flag}" not in shown] == []


@patch.dict(METHODS)
def test_the_first_releases_example_of_adding_a_method_runs_and_saves(tmp_path):
    names = {}
    example = (Path(__file__).parent / "fixtures/version1/adding_a_method.txt").read_text()
    exec(example.replace("ood.method import", "ood.contract import"), names)  # The upgrade step.
    detector = bnnood.fit(names["train"], method="distance", calibration=names["held_out"])
    detector.save(tmp_path / "guard")
    reopened = bnnood.load(tmp_path / "guard").score(np.full(8, 5.0))
    assert reopened.score == names["result"].score


def test_publish_is_still_a_command():
    line = [sys.executable, "-m", "experiments.publish", "--help"]
    printed = subprocess.check_output(line, cwd=Path(__file__).parents[1], text=True)
    assert printed.startswith("usage: python -m experiments.publish")
