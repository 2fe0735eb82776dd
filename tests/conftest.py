import gc
import logging
import os
import subprocess
import sys
from unittest.mock import patch

import jax
import numpy as np
import pytest
from hypothesis import settings
from synthetic import TINY, TINY_BERT, blobs, orders, stripes

import bnnood
from bnnood.cli.main import main
from bnnood.runtime.program import configure_program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # Compare at full precision on a GPU too.
os.environ["BNNOOD_PRECISION"] = "float32"  # And on a processor with bfloat16.
os.environ["BNNOOD_FEATURE_CACHE_MB"] = "0"
# The tests mostly wait for compiling, which these halve. `.ci/try-installed` goes without them.
QUICK_COMPILING = "--xla_backend_optimization_level=1"
if jax.__version__.startswith("0.10."):  # XLA aborts on a flag that it has dropped.
    QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false"
os.environ.setdefault("XLA_FLAGS", QUICK_COMPILING)


@pytest.fixture(scope="session", autouse=True)
def isolated_settings(pytestconfig):
    """Workers, subprocesses and later runs share compiled code, in pytest's cache folder."""
    os.environ |= {"XDG_CACHE_HOME": str(pytestconfig.cache.mkdir("xdg")), "HF_HUB_OFFLINE": "1"}
    os.environ.pop("BNNOOD_DATA_DIR", None)
    os.environ["JAX_NUM_CPU_DEVICES"] = str(len(jax.devices("cpu")))
    configure_program()
    for name in ("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"):
        os.environ[name.upper()] = str(jax.config.values[name])
    gc.freeze()  # What the libraries made on import need not be searched for garbage.
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def image_detector():
    images, labels = stripes(400, seed=0)
    return bnnood.fit(images, np.array(["across", "down"])[labels], epochs=3)


@pytest.fixture(scope="session")
def embedding_detector():
    return bnnood.fit(*blobs(600, seed=0), calibration=blobs(400, seed=1)[0], epochs=5)


@pytest.fixture(scope="session")
def orders_detector(tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "guard"
    bnnood.fit(orders(400, seed=0)).save(path)
    return bnnood.load(path)


@pytest.fixture
def tiny_hub(monkeypatch):
    """The hub serves a DINOv2 of width 8 and a BERT of width 32, with random weights."""

    def download(repository, name, revision):
        return (TINY if "dinov2" in repository else TINY_BERT) / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `bnnood` in the test's folder, within this process."""
    logger = logging.getLogger("bnnood")

    def run(*arguments, status=0):
        monkeypatch.chdir(tmp_path)
        line = ["bnnood", *map(str, arguments)]
        with (
            patch("sys.argv", line),
            patch.multiple(logger, handlers=[], propagate=True),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return subprocess.CompletedProcess(line, status, printed.out, printed.err)

    return run


@pytest.fixture
def process(tmp_path):
    """Run `bnnood` as a process in the test's folder."""

    def run(*arguments, status=0):
        line = [sys.executable, "-m", "bnnood", *map(str, arguments)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
