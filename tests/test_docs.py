import re
import tomllib
from unittest.mock import patch

import pytest
from manual import ROOT, blocks, run_examples
from synthetic import static, stripes, write_images
from twins import onnx_twin

import bnnood
from bnnood.ood.methods import METHODS
from experiments.lib import publishing


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/speed.md",
        "docs/own-model.md",
        "docs/audit.md",
        "docs/noisy-labels.md",
        "docs/architecture.md",
        "docs/building-blocks.md",
    ],
)
@pytest.mark.filterwarnings("ignore:Calibrating on a share")
@patch.dict(METHODS)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jax.distributed.initialize", lambda: None)  # test_hosts.py has a real one.
    examples = [text for text in blocks(page, "python") if "import torch" not in text]
    assert run_examples(examples).keys() & {"result", "params"}


def run_lines(command, script):
    """Each line's output. A line that goes on after `||` is meant to end with status 3."""
    for line in script.replace("\\\n", " ").splitlines():
        own, otherwise, _ = line.partition("||")
        yield command(*own.split()[1:], status=3 if otherwise else 0).stdout


@pytest.mark.slow
def test_the_recipes_for_the_command_line_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripts = blocks("docs/guide.md", "sh")
    sets = {"train": stripes(24, 0)[0], "held-out": stripes(20, 1)[0], "incoming": static(2, 0)}
    for name, images in sets.items():
        write_images(tmp_path / name, images, [f"{row}.png" for row in range(len(images))])
    onnx_twin(tmp_path / "net.onnx", side="side")
    _, scored = run_lines(command, next(text for text in scripts if ".onnx" in text))
    assert "2 of 2 inputs flagged" in scored

    frames = [text for text in blocks("docs/guide.md", "python") if "pandas" in text]
    run_examples(frames)["tonight"].to_parquet("tonight.parquet")
    (scored,) = run_lines(command, next(text for text in scripts if "--fail-on" in text))
    assert "most of all in kg" in scored


def test_the_reference_lists_every_export():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = list(bnnood.__all__)
    for package in ("eeg", "nn", "sklearn", "stats", "training"):
        names += [f"{package}.{name}" for name in getattr(bnnood, package).__all__]
    assert [name for name in names if f"`{name}" not in reference] == []
    assert all(getattr(bnnood, name) for name in bnnood.__all__)


def test_the_help_and_the_manual_name_every_method(command):
    pages = [(ROOT / "docs" / "methods.md").read_text(), bnnood.fit.__doc__]
    shown = re.sub(r"[\s│]", "", command("fit", "--help").stdout)
    assert [name for name in METHODS for text in (*pages, shown) if name not in text] == []


@pytest.mark.parametrize("page", publishing.PAGES)
def test_the_tables_are_those_of_the_published_runs(page):
    assert publishing.refreshed(ROOT, page) == (ROOT / page).read_text(encoding="utf-8")


def test_every_link_has_its_file():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
        assert [name for name in targets if not (page.parent / name).exists()] == []


def test_every_extra_that_the_manual_installs_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    manual = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    named = set(re.findall(r'"\.\[(\w+)\]"', manual))
    assert "eeg" in named
    assert named - project["optional-dependencies"].keys() == set()
