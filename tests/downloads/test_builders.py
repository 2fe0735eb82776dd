"""tensorflow-datasets' real builders, on small archives in the official formats."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import official_formats as formats
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.image_classification import mnist

import bnnood
from experiments.lib.named_data import fetch_missing, load_named

pytestmark = pytest.mark.filterwarnings("ignore")
TRAIN, TEST = 500, 30
SHAPES = dict.fromkeys(["cifar10", "cifar100", "svhn"], (32, 32, 3))
SHAPES |= dict.fromkeys(["mnist", "fashion_mnist"], (28, 28, 1))


def split_of(name, count):
    rng = np.random.default_rng([count, *name.encode()])
    return rng.integers(256, size=(count, *SHAPES[name]), dtype=np.uint8), np.arange(count) % 10


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name in SHAPES:
        getattr(formats, f"write_{name}")(site, split_of(name, TRAIN), split_of(name, TEST))
    return site


@pytest.fixture(autouse=True)
def short_idx_files(monkeypatch):
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", TRAIN)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", TEST)


@pytest.mark.parametrize("name", SHAPES)
def test_every_image_arrives_with_its_label(name, site, tmp_path):
    with formats.serving(site) as asked, formats.without_checksums():
        loaded = load_named(name, "test", tmp_path)
    images, labels = split_of(name, TEST)
    expected = [(image.tobytes(), label) for image, label in zip(images, labels, strict=True)]
    found = list(zip(map(np.ndarray.tobytes, loaded.images), loaded.labels, strict=True))
    has_ids = "mnist" not in name  # Only those can be put back in the publisher's order.
    assert found == expected if has_ids else sorted(found) == sorted(expected)
    assert not any("extra" in path for path in asked)


def test_omniglot_keeps_its_ink_and_its_alphabets(tmp_path):
    drawing = np.full((105, 105), 255, np.uint8)
    drawing[:, :50] = 0
    formats.write_omniglot(tmp_path / "site", drawing)
    with formats.serving(tmp_path / "site"), formats.without_checksums():
        images, labels, *_ = load_named("omniglot", "test", tmp_path)
    assert set(labels) == set(range(30, 50))
    assert (images[:, :, 2].max(), images[:, :, 25].min()) == (0, 255)


def test_a_file_that_is_not_the_official_one_is_refused(site, tmp_path):
    with formats.serving(site), pytest.raises(bnnood.BnnoodError, match="not the official one"):
        load_named("cifar10", "test", tmp_path)
    assert not list(tmp_path.glob("*.npz"))


def test_offline_one_line_names_every_file_and_those_files_are_enough(site, tmp_path):
    wanted = [(name, "test") for name in SHAPES]
    nothing = tmp_path / "empty"
    with formats.serving(nothing), pytest.raises(bnnood.BnnoodError) as refusal:
        fetch_missing(wanted, tmp_path)
    (line,) = str(refusal.value).splitlines()
    for place in line.split("again: ")[1].split("; "):
        urls, folder = place.split(" in ")
        (tmp_path / folder).mkdir()
        for url in urls.split():
            shutil.copy(site / url.split("://")[1], tmp_path / folder)

    with formats.serving(nothing) as asked, formats.without_checksums():
        fetch_missing(wanted, tmp_path)
    assert asked == []
    assert len(list(tmp_path.glob("*_test.npz"))) == len(SHAPES)


def test_a_download_prints_no_library_s_log(site, tmp_path):
    program = f"""
import official_formats as formats
from experiments.lib.named_data import load_named
with formats.serving({str(site)!r}), formats.without_checksums():
    load_named("svhn", "test", {str(tmp_path)!r})
"""
    here = Path(__file__).parent
    paths = os.pathsep.join(map(str, [here, here.parents[1]]))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment |= {"PYTHONPATH": paths}
    command = [sys.executable, "-c", program]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert (run.stdout + run.stderr).strip() == "Getting svhn, test split."


def test_fit_and_score_take_a_data_source(site, tmp_path):
    with formats.serving(site), formats.without_checksums():
        options = {"data_dir": tmp_path, "builder_kwargs": {"file_format": "array_record"}}
        splits = tfds.data_source("cifar10", **options)
    detector = bnnood.fit(splits["train"], encoder="lenet", epochs=1)
    result = detector.score(splits["test"])

    images, _ = split_of("cifar10", TEST)
    rows = [int(name.removeprefix("test_")) for name in result.id]
    np.testing.assert_allclose(result.score, detector.score(images[rows]).score, rtol=1e-5)
    np.testing.assert_array_equal(detector.classes, range(10))
    with pytest.raises(bnnood.BnnoodError, match="train"):
        bnnood.fit(splits)
