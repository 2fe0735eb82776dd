import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from bnnood import BnnoodError
from bnnood.runtime import storage


@pytest.fixture
def path(tmp_path):
    storage.save(tmp_path / "saved", "thing", 2, {"note": "é"}, {"x": np.arange(100.0)})
    return tmp_path / "saved"


def test_nested_arrays_keep_their_values_types_and_shapes(tmp_path):
    transposed = np.arange(6.0).reshape(2, 3).T
    arrays = {"a": {"b": transposed}, "scalar": np.float64(0.1), "keys": np.uint32([1, 2])}
    storage.save(tmp_path / "file", "thing", 1, {"list": [1]}, arrays)
    _, version, header, loaded = storage.load(tmp_path / "file", "thing", 1)
    assert (version, header) == (1, {"list": [1]})
    np.testing.assert_array_equal(loaded["a"]["b"], transposed, strict=True)
    np.testing.assert_array_equal(loaded["scalar"], np.array(0.1), strict=True)
    np.testing.assert_array_equal(loaded["keys"], arrays["keys"], strict=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data[:-1] + b"\x01", "checksum"),
        (lambda data: data.replace(b"note", b"nota"), "checksum"),
        (lambda data: safetensors.numpy.save({"x": np.ones(1)}), "not a bnnood thing"),
    ],
)
def test_damage_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BnnoodError, match=message):
        storage.load(path, "thing", 2)


def test_a_newer_version_or_another_kind_is_refused(path):
    with pytest.raises(BnnoodError, match="Upgrade"):
        storage.load(path, "thing", 1)
    with pytest.raises(BnnoodError, match="holds a thing, not a detector"):
        storage.load(path, "detector", 1)


def test_a_kill_while_saving_leaves_the_old_file_whole(path):
    script = f"""
import os, pathlib, numpy
from bnnood.runtime import storage
write = pathlib.Path.write_bytes
pathlib.Path.write_bytes = lambda self, data: (write(self, data[:50]), os.kill(os.getpid(), 9))
storage.save({str(path)!r}, "thing", 2, {{}}, {{"x": numpy.zeros(5)}})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    np.testing.assert_array_equal(storage.load(path, "thing", 2).arrays["x"], np.arange(100.0))
