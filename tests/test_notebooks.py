import re
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LEAST_CAUGHT = {"building_blocks": 0.3}
"""The paper's own score is weaker than the default. Noise would catch a tenth."""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_catches_much_of_what_it_looks_for(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    caught, unseen = map(int, re.search(r"caught (\d+) of (\d+)", printed).groups())
    assert caught > unseen * LEAST_CAUGHT.get(path.stem, 0.5)
