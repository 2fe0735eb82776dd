import shutil
from pathlib import Path

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from synthetic import stripes

import bnnood
from bnnood import BnnoodError
from bnnood.data.images.pixels import conform
from bnnood.features.backbone import Backbone
from bnnood.features.pretrained import HUB_NAME, load_dinov2
from bnnood.runtime import backend, storage

TINY = Path(__file__).parents[1] / "fixtures" / "tiny_dinov2"


def embed(images):
    return Backbone(load_dinov2(str(TINY), None)).encode(images).inputs


def test_features_match_transformers():
    images = np.random.RandomState(0).randint(0, 256, (3, 224, 224, 3))
    features = embed(images)
    np.testing.assert_allclose(features, np.load(TINY / "expected.npy"), atol=2e-5)


def test_bfloat16_weights_are_read(tmp_path):
    shutil.copy(TINY / "config.json", tmp_path)
    tensors = safetensors.numpy.load_file(TINY / "model.safetensors")
    narrow = {name: tensor.astype(jnp.bfloat16) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(narrow, tmp_path / "model.safetensors")
    found, expected = (load_dinov2(str(folder), None).params for folder in (tmp_path, TINY))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 0.01, 0.01), found, expected)


def test_a_baseline_on_images_is_that_baseline_on_their_features():
    images, labels = stripes(60, seed=0)
    features = embed(conform(images, (224, 224, 3)))
    direct = bnnood.fit(images, labels, encoder=TINY, method="knn", epochs=2).score(images[:5])
    staged = bnnood.fit(features, labels, method="knn", epochs=2).score(features[:5])
    np.testing.assert_allclose(direct.score, staged.score, rtol=1e-5)
    np.testing.assert_array_equal(direct.prediction, staged.prediction)


def test_large_images_default_to_the_hub_encoder_which_is_named_not_copied(tmp_path, monkeypatch):
    requested = set()

    def download(repository, name, revision):
        requested.add(repository)
        return TINY / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    images, _ = stripes(30, seed=0, side=70)
    detector = bnnood.fit(images)
    detector.save(tmp_path / "guard")
    assert (detector.encoder, requested) == ("dinov2", {HUB_NAME})
    assert not [
        name for name in safetensors.numpy.load_file(tmp_path / "guard") if "kernel" in name
    ]
    other_size = images[:2, :20, :30, 0]
    loaded = bnnood.load(tmp_path / "guard").score(other_size)
    np.testing.assert_array_equal(loaded.score, detector.score(other_size).score)


def test_a_moved_or_changed_encoder_is_noticed(tmp_path):
    shutil.copytree(TINY, tmp_path / "encoder")
    images, _ = stripes(30, seed=0)
    bnnood.fit(images, encoder=tmp_path / "encoder").save(tmp_path / "guard")
    moved = (tmp_path / "encoder").rename(tmp_path / "moved")
    with pytest.raises(BnnoodError, match=r"no config\.json"):
        bnnood.load(tmp_path / "guard")
    assert bnnood.load(tmp_path / "guard", encoder=moved).encoder == "dinov2"
    tensors = safetensors.numpy.load_file(moved / "model.safetensors")
    tensors["layernorm.bias"] = tensors["layernorm.bias"] + 1
    safetensors.numpy.save_file(tensors, moved / "model.safetensors")
    with pytest.raises(BnnoodError, match="checksum differs"):
        bnnood.load(tmp_path / "guard", encoder=moved)


def test_a_failed_download_offers_a_way_on(monkeypatch):
    def download(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(BnnoodError, match="`cnn`, which needs no download"):
        load_dinov2()


def test_a_detector_keeps_its_precision_on_other_hardware(tmp_path, monkeypatch):
    images, _ = stripes(40, seed=0)
    exact = embed(conform(images, (224, 224, 3)))
    monkeypatch.delenv("BNNOOD_PRECISION")
    monkeypatch.setattr(backend, "multiplies_bfloat16", lambda: True)
    detector = bnnood.fit(images[:30], encoder=TINY)
    detector.save(tmp_path / "guard")
    monkeypatch.setattr(backend, "multiplies_bfloat16", lambda: False)
    native, emulated = (
        one.source.encode(conform(images, (224, 224, 3))).inputs
        for one in (detector, bnnood.load(tmp_path / "guard"))
    )
    rounding = np.abs(native - exact).mean()
    assert 1e-5 < rounding < 2e-2
    assert np.abs(native - emulated).mean() < rounding / 5

    monkeypatch.setenv("BNNOOD_PRECISION", "half")
    with pytest.raises(BnnoodError, match="float32 or bfloat16"):
        bnnood.fit(images, encoder=TINY)


def test_the_lower_blocks_alone_give_the_same_patches():
    backbone = Backbone(load_dinov2(str(TINY), None), (1,))
    images = np.random.RandomState(0).randint(0, 256, (1, 224, 224, 3))
    np.testing.assert_allclose(backbone.patches(images), backbone.encode(images).patches, atol=1e-3)


def test_a_file_names_no_folder_and_cannot_order_a_download(tmp_path, monkeypatch):
    bnnood.fit(stripes(30, seed=0)[0], encoder=TINY).save(tmp_path / "guard")
    assert b"fixtures" not in (tmp_path / "guard").read_bytes()
    assert bnnood.load(tmp_path / "guard").encoder == "dinov2"

    _, version, header, arrays = storage.load(tmp_path / "guard", "detector", 99)
    header["backbone"] |= {"location": "somebody/else", "revision": "main"}
    storage.save(tmp_path / "guard", "detector", version, header, arrays)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("Asked."))
    with pytest.raises(BnnoodError, match="names the encoder 'somebody/else'"):
        bnnood.load(tmp_path / "guard")
    assert bnnood.load(tmp_path / "guard", encoder=TINY).encoder == "dinov2"


def test_another_architecture_is_named(tmp_path):
    shutil.copytree(TINY, tmp_path, dirs_exist_ok=True)
    config = (TINY / "config.json").read_text()
    (tmp_path / "config.json").write_text(config.replace('"dinov2"', '"vit"'))
    with pytest.raises(BnnoodError, match="the architecture vit"):
        load_dinov2(str(tmp_path), None)
