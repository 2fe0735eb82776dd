import re
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LEAST_CAUGHT = {"building_blocks": 0.3}
"""The paper's own score is weaker than the default. Noise would catch a tenth."""
MOST_BYTES = 200_000


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def share_caught(notebook):
    printed = "".join(output.get("text", "") for output in outputs_of(notebook))
    caught, unseen = map(int, re.search(r"caught (\d+) of (\d+)", printed).groups())
    return caught / unseen


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_catches_much_of_what_it_looks_for(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert share_caught(notebook) > LEAST_CAUGHT.get(path.stem, 0.5)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_can_be_read_without_running_it(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "Run `make notebooks`."
    assert share_caught(notebook) > LEAST_CAUGHT.get(path.stem, 0.5)
    assert not [output for output in outputs_of(notebook) if output.get("name") == "stderr"]
    assert path.stat().st_size < MOST_BYTES
