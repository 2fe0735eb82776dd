"""Image files are encoded once."""

import numpy as np
import pytest
from PIL import Image
from synthetic import plates, write_images

import bnnood
from bnnood.features import cache
from bnnood.features.backbone import Backbone
from bnnood.features.cache import FeatureCache

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 100, 100, 3), np.uint8)


@pytest.fixture
def encoded(tmp_path, monkeypatch, tiny_hub):
    """The cache is on and empty. The list gets the size of each batch that DINOv2 is given."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv(cache.SIZE_VARIABLE)
    sizes = []

    def counting(method):
        def counted(backbone, images, *more):
            sizes.append(len(images))
            return method(backbone, images, *more)

        return counted

    for name in ("encode", "patches"):
        monkeypatch.setattr(Backbone, name, counting(getattr(Backbone, name)))
    return sizes


@pytest.fixture
def folder(tmp_path):
    write_images(tmp_path / "parts", plates(24, seed=0), [f"{x:02}.png" for x in range(24)])
    return tmp_path / "parts"


def entries(tmp_path):
    return sorted(tmp_path.glob("cache/bnnood/features/*"))


def test_fit_score_and_audit_share_it_and_it_changes_no_score(encoded, folder, monkeypatch):
    detector = bnnood.fit(folder, image_size=336)
    assert sum(encoded) == 2 * 24  # As a whole, and in detail.
    again = bnnood.fit(folder, image_size=336)
    scores = detector.score(folder).score
    with pytest.warns(bnnood.BnnoodWarning, match="no labels"):
        bnnood.audit(folder)
    assert sum(encoded) == 2 * 24

    monkeypatch.setenv(cache.SIZE_VARIABLE, "0")
    np.testing.assert_array_equal(detector.score(folder).score, scores)
    assert sum(encoded) == 4 * 24
    np.testing.assert_array_equal(again.calibration_scores, detector.calibration_scores)


def test_other_pixels_or_another_precision_are_encoded_anew(encoded, folder, monkeypatch):
    detector = bnnood.fit(folder)
    before = detector.score(folder).score
    Image.fromarray(IMAGES[0]).save(folder / "03.png")
    (folder / "04.png").rename(folder / "04-renamed.png")
    encoded.clear()
    after = detector.score(folder).score
    assert np.flatnonzero(after != before).tolist() == [3]
    assert encoded == [2]  # It is doubled, to round as in a batch.

    monkeypatch.setenv("BNNOOD_PRECISION", "bfloat16")
    bnnood.fit(folder)
    assert sum(encoded) == 2 + 24


def test_it_is_private_and_keeps_nothing_that_was_given_in_memory(encoded, folder, tmp_path):
    detector = bnnood.fit(plates(24, seed=0), encoder="dinov2")
    detector.score([Image.open(path).copy() for path in folder.iterdir()])
    detector.score([path.read_bytes() for path in folder.iterdir()])
    assert not entries(tmp_path)
    detector.score(sorted(folder.iterdir()))
    assert len(entries(tmp_path)) == 24
    assert entries(tmp_path)[0].parent.stat().st_mode & 0o077 == 0


def test_damaged_entries_are_encoded_again(encoded, folder, tmp_path):
    detector = bnnood.fit(folder)
    expected = detector.score(folder).score
    empty, cut, changed = entries(tmp_path)[:3]
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-40])
    content = bytearray(changed.read_bytes())
    content[len(content) // 2] ^= 1
    changed.write_bytes(content)
    np.testing.assert_array_equal(detector.score(folder).score, expected)
    assert len(encoded) > 2


def test_a_size_that_is_no_number_is_refused(encoded, folder, monkeypatch):
    monkeypatch.setenv(cache.SIZE_VARIABLE, "2GB")
    with pytest.raises(bnnood.BnnoodError, match="whole megabytes"):
        bnnood.fit(folder)


def test_it_stays_within_its_bound_and_serves_a_pass_that_is_too_long(tmp_path):
    computed = []

    def encode(images):
        computed.extend(images)
        return {"half": images // 2}

    kept = FeatureCache(tmp_path, 21 * IMAGES[0].nbytes)
    for name in ("one", "another", "a third", "a third"):
        computed.clear()
        looked_up = kept.around(encode, name, ["half"])
        found = [looked_up(few)["half"] for few in np.split(IMAGES, 10)]
        np.testing.assert_array_equal(np.concatenate(found), IMAGES // 2)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 21 * IMAGES[0].nbytes
    assert len(computed) == 30
