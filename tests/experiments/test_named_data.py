import warnings
from types import MappingProxyType

import numpy as np
import pytest
import requests
from PIL import Image
from synthetic import static

from bnnood import BnnoodError
from bnnood.data.opening import open_inputs
from experiments.lib import named_data

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    tfds = pytest.importorskip("tensorflow_datasets")
    from experiments.lib import downloads

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGES = static(6, seed=0)


class TinyImages(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    reachable = True
    url_infos = MappingProxyType({"https://example.org/tiny.zip": None})

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=IMAGES.shape[1:]),
            "label": tfds.features.ClassLabel(num_classes=6),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        if not self.reachable:
            raise requests.ConnectionError("no route")
        return {"test": self._generate_examples()}

    def _generate_examples(self):
        for label, image in enumerate(IMAGES):
            yield label, {"image": Image.fromarray(image), "label": label}


@pytest.fixture
def tiny(monkeypatch):
    monkeypatch.setattr(named_data, "DOWNLOADABLE", ["tiny"])
    monkeypatch.setitem(downloads.BUILDERS, "tiny", "tiny_images")
    monkeypatch.setattr(downloads, "has_tensorflow", lambda: True)
    monkeypatch.setattr(downloads, "_import_tensorflow", lambda: None)


def test_a_local_file_wins_and_keeps_its_source_line(tmp_path, monkeypatch):
    np.savez(tmp_path / "svhn_test.npz", image=IMAGES, label=np.arange(6), source="a subset")
    monkeypatch.setenv("BNNOOD_DATA_DIR", str(tmp_path))
    images, _, source, _ = named_data.load_named("svhn", "test")
    np.testing.assert_array_equal(images, IMAGES)
    assert source == "a subset"


def test_tfds_prepares_a_missing_set_and_it_is_decoded_once(tmp_path, tiny):
    images, labels, *_ = named_data.load_named("tiny", "test", tmp_path)
    np.testing.assert_array_equal(images[labels.argsort()], IMAGES)
    assert (tmp_path / "tiny_test.npz").exists()


def test_a_failed_download_says_how_to_get_the_data(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(TinyImages, "reachable", False)
    with pytest.raises(BnnoodError, match=r"Could not download tiny.*tiny\.zip in tiny/"):
        named_data.load_named("tiny", "test", tmp_path)


def test_a_failed_checksum_gets_a_message(tmp_path, tiny, monkeypatch):
    def fail(*_):
        raise tfds.core.download.download_manager.NonMatchingChecksumError("wrong checksum")

    monkeypatch.setattr(TinyImages, "_split_generators", fail)
    with pytest.raises(BnnoodError, match="wrong checksum"):
        named_data.load_named("tiny", "test", tmp_path)


def test_a_tfds_split_is_data_for_a_detector(tmp_path, image_detector):
    builder = TinyImages(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    split = builder.as_data_source(split="test")
    order = open_inputs(split).labels
    expected = image_detector.score(IMAGES[order]).score
    np.testing.assert_array_equal(image_detector.score(split).score, expected)


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "has_tensorflow", lambda: False)
    with pytest.raises(BnnoodError, match=r"BNNOOD_DATA_DIR.*\[download\]"):
        named_data.load_named("cifar10", "train", tmp_path)


@pytest.mark.parametrize("white", [1, 255])
def test_omniglot_is_shrunk_and_labelled_by_alphabet(white):
    image = np.full((105, 105, 3), white, np.uint8)
    image[:, :50] = 0
    example = downloads.omniglot_example({"image": image, "alphabet": 7, "label": 900})
    small, label = example["image"], example["label"]
    assert (small.shape, label, small[9, 2, 0], small[9, 25, 0]) == ((28, 28, 1), 7, 0, 255)


def test_only_arrays_with_a_value_an_image_are_columns(tmp_path):
    arrays = {"image": IMAGES, "label": np.arange(6), "writer": np.arange(6) % 2}
    np.savez(tmp_path / "omniglot_test.npz", **arrays, class_names=["a", "b"], source="here")
    assert named_data.load_named("omniglot", "test", tmp_path).columns.keys() == {"writer"}
