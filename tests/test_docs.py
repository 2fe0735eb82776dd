"""The manual's examples run and do what it says, and its links, lists and tables are true."""

import json
import re
import tomllib
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import typer
from manual import (
    PAGES,
    ROOT,
    anchors,
    blocks,
    command_lines,
    links,
    readers_arrays,
    run_examples,
    text_of,
)
from synthetic import blobs, plates, sentences, static, stripes, write_images
from twins import onnx_twin

import bnnood
from bnnood.cli.main import app
from bnnood.eeg.training import any_montage
from bnnood.ood.methods import METHODS
from experiments.lib import publishing


def passes_ordinary_images_and_flags_static(names):
    assert names["flags"].sum() <= 3  # Of 20, at 5%.
    assert np.mean(names["result"].prediction == stripes(20, seed=1)[1]) > 0.9
    assert names["detector"].score(static(20, seed=0)).flag(alpha=0.05).all()


def saves_the_detector_that_gave_the_result(names):
    reopened = bnnood.load("guard.safetensors").score(names["new_images"])
    np.testing.assert_array_equal(reopened.score, names["result"].score)
    assert Path("run.safetensors").is_file()


def flags_the_shifted_rows(names):
    assert names["result"].flag(alpha=0.01).tolist() == [True] * 5


def learns_the_sine(names):
    weights = bnnood.nn.draw_weights(names["draw_key"], names["params"])
    errors = names["network"].apply({"params": weights}, names["x"]) - names["data"]["target"]
    assert np.var(errors) < 0.1 * np.var(names["data"]["target"])


def flags_the_question_on_another_topic(names):
    assert names["verdict"].flag(alpha=0.05)[1]
    assert names["verdict"].score[1] > names["verdict"].score[0]


# For the examples that assert nothing themselves: a phrase that finds each, and its check.
CHECKS = {
    "print(flags.nonzero()": passes_ordinary_images_and_flags_static,
    "jax.distributed.initialize(": saves_the_detector_that_gave_the_result,
    "held_out[:5] + 9": flags_the_shifted_rows,
    "Will it rain": flags_the_question_on_another_topic,
    "training.elbo(": learns_the_sine,
}


def checks_of(example):
    return [check for phrase, check in CHECKS.items() if phrase in example]


def test_every_python_example_asserts_something_or_has_a_check():
    examples = [example for page in PAGES for example in blocks(page, "python")]
    assert [text for text in examples if "assert " not in text and not checks_of(text)] == []
    assert {check for text in examples for check in checks_of(text)} == set(CHECKS.values())


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
@patch.dict(METHODS)
def test_python_examples_do_what_they_say(page, tmp_path, monkeypatch, tiny_hub):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jax.distributed.initialize", lambda **_: None)  # See test_hosts.py.
    names = readers_arrays()
    for example in blocks(page, "python"):
        if "import torch" in example:
            continue  # tests/peers runs those.
        exec(example, names)
        for check in checks_of(example):
            check(names)


def write_readers_files(folder):
    """What the shell examples take the reader to have."""
    parts = plates(40, seed=0)
    parts[20:, ..., 2] //= 2
    names = [f"{'grey' if row < 20 else 'yellow'}/{row}.png" for row in range(40)]
    names[0] = "yellow/mislabelled.png"
    write_images(folder / "photos", parts, names)
    sets = {
        "good": plates(10, seed=1),
        "bad": static(5, seed=1, side=84),
        "train": stripes(24, seed=0)[0],
        "held-out": stripes(20, seed=1)[0],
        "incoming": static(2, seed=0),
        "parts/good": plates(20, seed=2),
        "parts/defects": plates(2, seed=3, spotted=True),
        "today": plates(2, seed=4, spotted=True),
        "false-alarms": plates(1, seed=5),
        "missed": plates(1, seed=6, spotted=True),
    }
    for name, images in sets.items():
        write_images(folder / name, images, [f"{row}.png" for row in range(len(images))])
    write_images(folder / "test-photos", parts[:1], ["again.png"])
    texts, topics = sentences(40, seed=0)
    pd.DataFrame({"text": texts, "label": topics}).to_csv(folder / "questions.csv", index=False)
    (folder / "asked.txt").write_text("\n".join(sentences(3, seed=1, topics=["weather"])[0]))
    onnx_twin(folder / "net.onnx", side="side")
    np.savez(folder / "train.npz", embedding=blobs(100, seed=0)[0])
    frames = [text for text in blocks("docs/guide.md", "python") if "import pandas" in text]
    run_examples(frames)["tonight"].to_parquet(folder / "tonight.parquet")


# The start of each command in the shell examples, and something that it must print.
PRINTED = {
    "fit photos/": "40 calibration inputs",
    "score guard.safetensors incoming/": "2 of 2 inputs flagged",
    "audit photos/ --against": "yellow/mislabelled.png is a copy of again.png",
    "fit questions.csv": "40 calibration inputs",
    "score questions.safetensors": "3 of 3 inputs flagged",
    "audit photos/ --out": "mislabelled.png: yellow -> grey",
    "evaluate guard.safetensors": "100.0%",
    "fit train/ --model": "20 calibration inputs",
    "score net.safetensors": "2 of 2 inputs flagged",
    "score orders.safetensors": "most of all in kg",
    "monitor guard.safetensors": "2 of 2 inputs (100%) are flagged",
    "monitor orders.safetensors": "kg: its mean went from",
    "fit parts/good": "20 calibration inputs",
    "score line.safetensors": "2 of 2 inputs flagged",
    "add line.safetensors": "line.safetensors",
    "fit train.npz": "100 calibration inputs",
}


@pytest.mark.slow
def test_shell_examples_do_what_they_say(command, tmp_path, monkeypatch, tiny_hub):
    monkeypatch.chdir(tmp_path)
    write_readers_files(tmp_path)
    lines = [line for page in PAGES for line in command_lines(page) if line[0] != "eeg"]
    for line in dict.fromkeys(map(tuple, lines)):
        (expected,) = (text for start, text in PRINTED.items() if " ".join(line).startswith(start))
        assert expected in command(*line, status=3 if "--fail-on" in line else 0).stdout


SMALLER_EEG = {
    "simulate": ["--patients", 4, "--recordings", 1, "--noise-level", 1],
    "train": ["--epochs", 2],
    "cross-validate": ["--epochs", 2, "--folds", 2],
}


@pytest.mark.slow
@patch.object(any_montage, "_ROUNDS", 1)
def test_the_eeg_examples_find_simulated_seizures(command, tmp_path):
    for line in (line for page in PAGES for line in command_lines(page) if line[0] == "eeg"):
        expanded = [next(tmp_path.glob(word)) if "*" in word else word for word in line]
        command(*expanded, *SMALLER_EEG.get(line[1], []))
    scores = bnnood.eeg.evaluate(tmp_path / "new-eeg/derivatives/truth", tmp_path / "found")
    assert scores["event"]["sensitivity"] >= 0.75
    assert "sz" in set(pd.read_csv(tmp_path / "events.tsv", sep="\t")["eventType"])
    assert len(json.loads((tmp_path / "folds/scores.json").read_text())["by_patient"]) == 4
    assert len(pd.read_csv(tmp_path / "doubtful.tsv", sep="\t")) > 0  # Every onset is early.


def test_the_reference_lists_every_export():
    reference = text_of("docs/reference.md")
    names = list(bnnood.__all__)
    for package in ("eeg", "nn", "sklearn", "stats", "training"):
        names += [f"{package}.{name}" for name in getattr(bnnood, package).__all__]
    assert [name for name in names if f"`{name}" not in reference] == []
    assert all(getattr(bnnood, name) for name in bnnood.__all__)


def options_below(command):
    options = {name for parameter in command.params for name in parameter.opts}
    return options.union(*map(options_below, getattr(command, "commands", {}).values()))


def test_the_reference_has_exactly_the_options_of_the_commands():
    options = {name for name in options_below(typer.main.get_command(app)) if name[:2] == "--"}
    usage = text_of("docs/reference.md").partition("## Command line")[2]
    assert set(re.findall(r"--[a-z][a-z-]*", usage)) - {"--help"} == options


def test_the_help_lists_exactly_the_methods():
    fit = typer.main.get_command(app).commands["fit"]
    (shown,) = (parameter.help for parameter in fit.params if parameter.name == "method")
    assert set(re.findall(r"[\w-]+", shown)) - {"or", "a", "baseline"} == set(METHODS)


def test_the_docstring_lists_exactly_the_methods():
    described = re.search(r"^ *method: (.*?)^ *model: ", bnnood.fit.__doc__, re.DOTALL | re.M)[1]
    assert set(re.findall(r'"([\w-]+)"', described)) == set(METHODS)


def test_the_manual_defines_exactly_the_methods():
    page = text_of("docs/methods.md")
    baselines = page.partition("## Baselines")[2].partition("\n## ")[0]
    with_a_section = re.findall(r"^## `([\w-]+)`", page, re.MULTILINE)
    with_a_row = re.findall(r"^\| `([\w-]+)` \|", baselines, re.MULTILINE)
    assert sorted(with_a_section + with_a_row) == sorted(METHODS)


@pytest.mark.parametrize("page", publishing.pages_with_tables(ROOT))
def test_the_tables_are_those_of_the_published_runs(page):
    assert publishing.refreshed(ROOT, page) == text_of(page)


def test_every_published_run_is_on_a_page():
    asked = re.findall(r"<!-- [\w.]+ of (.+?) -->", "".join(map(text_of, PAGES)))
    runs = {path.stem.rpartition("-")[0] for path in (ROOT / publishing.RUNS_FOLDER).iterdir()}
    assert set(" ".join(asked).split()) - {"RUN", "..."} == runs


@pytest.mark.parametrize("page", PAGES)
def test_every_link_has_its_file_and_its_heading(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [anchor for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_every_page_is_linked_to():
    linked = {file.resolve() for page in PAGES for file, _ in links(page)}
    assert [page for page in PAGES if (ROOT / page).resolve() not in linked] == ["README.md"]


def test_every_extra_that_the_manual_installs_exists():
    project = tomllib.loads(text_of("pyproject.toml"))["project"]
    named = set(re.findall(r'"\.\[(\w+)\]"', "".join(map(text_of, PAGES))))
    assert "eeg" in named
    assert named - project["optional-dependencies"].keys() == set()
