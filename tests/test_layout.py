"""A folder imports only from those above it, even inside a function or for a type.

Nor do files import each other, directly or through others.
"""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import bnnood

PACKAGE = Path(bnnood.__file__).parent
ORDER = ["runtime", "stats", "nn", "training", "data", "features", "report", "noisy", "ood"]
ORDER += ["monitoring", "auditing", "eeg", "cli"]


def imported_modules(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = start + (node.module.split(".") if node.module else [])
            yield from ([*module, alias.name] for alias in node.names)


def forbidden_imports(source, package):
    """The package's own exports reach every folder, so only the command line may use them."""
    folder = package[1]
    allowed = ORDER[: ORDER.index(folder) + 1]
    found = []
    for top, *rest in imported_modules(source, package):
        is_above = bool(rest) and rest[0] in allowed
        if top == "experiments" or (top == "bnnood" and not is_above and folder != "cli"):
            found.append(".".join([top, *rest]))
    return found


def test_the_base_install_imports_no_extra():
    script = "import sys, bnnood; bnnood.fit, bnnood.evaluate, bnnood.sklearn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "onnx", "onnxruntime"} & set(loaded)


def test_every_folder_has_its_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(ORDER)
    assert {path.name for path in PACKAGE.glob("*.py")} == {
        "__init__.py",
        "__main__.py",
        "sklearn.py",
    }


@pytest.mark.parametrize("folder", ORDER)
def test_no_folder_imports_from_below(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        package = list(path.parent.relative_to(PACKAGE.parent).parts)
        assert forbidden_imports(path.read_text(encoding="utf-8"), package) == [], path


@pytest.mark.parametrize(
    "source",
    [
        "import bnnood.ood.detector",
        "def late():\n    from bnnood.ood import detector",
        "from bnnood import fit",
        "from ..ood import detector",
        "import bnnood",
        "from experiments.lib import common",
    ],
)
def test_each_way_of_importing_from_below_is_seen(source):
    assert forbidden_imports(source, ["bnnood", "report"])


def import_graph(root):
    """Each module's imports. `from package import name` is of a module if one has that name."""
    paths = {
        path.relative_to(root.parent).with_suffix("").parts: path for path in root.rglob("*.py")
    }
    graph = {}
    for parts, path in paths.items():
        graph[parts] = set()
        for name in map(tuple, imported_modules(path.read_text("utf-8"), list(parts[:-1]))):
            homes = [name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__")]
            graph[parts].update([home for home in homes if home in paths][:1])
    return graph


def test_no_files_import_each_other():
    TopologicalSorter(import_graph(PACKAGE)).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "import top.first",
        "from top import first",
        "from top import exported",
        "def late():\n    from .first import name",
        "if TYPE_CHECKING:\n    from top.first import Name",
    ],
)
def test_each_way_of_closing_a_cycle_is_seen(source, tmp_path):
    files = {
        "__init__": "from top.first import exported",
        "first": "from top.second import name",
        "second": "from top import third",
        "third": source,
    }
    (tmp_path / "top").mkdir()
    for name, text in files.items():
        (tmp_path / "top" / f"{name}.py").write_text(text)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path / "top")).prepare()
