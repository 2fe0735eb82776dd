import re
from pathlib import Path
from unittest.mock import patch

import pytest
from synthetic import stripes

import bnnood
from bnnood.ood.methods import METHODS
from experiments.lib import publishing

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/noisy-labels.md",
        "docs/architecture.md",
        "docs/building-blocks.md",
    ],
)
@patch.dict(METHODS)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jax.distributed.initialize", lambda: None)  # test_hosts.py has a real one.
    images, labels = stripes(400, seed=0)
    names = {"images": images, "labels": labels, "new_images": stripes(20, seed=1)[0]}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(example, names)
    assert names.keys() & {"result", "params"}


def test_the_reference_lists_every_export():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = list(bnnood.__all__)
    for package in ("eeg", "nn", "stats", "training"):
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
