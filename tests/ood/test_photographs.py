"""The default on a pretrained encoder: patches, heat maps and nearest images."""

import numpy as np
import pytest
from PIL import Image
from synthetic import SPOT, TINY, plates, write_images

import bnnood
from bnnood import BnnoodError
from bnnood.ood.views import patches
from bnnood.ood.views.view import unit_length

NAMES = [f"part {number:02}.png" for number in range(60)]
FITTED = plates(60, seed=0)
SPOTTED = plates(4, seed=1, spotted=True)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    bnnood.fit(write_images(folder / "good", FITTED, NAMES), encoder=TINY).save(folder / "guard")
    return bnnood.load(folder / "guard")


def test_a_small_spot_is_caught_by_the_patches_and_ordinary_parts_pass(detector):
    result = detector.score(SPOTTED)
    assert len(detector.calibration_scores) == 60
    np.testing.assert_array_equal(result.p_value, 1 / 61)
    assert all("(patches view)" in reason for reason in result.reason)
    np.testing.assert_allclose(sum(result.reasons.values()), result.score)
    assert 0.35 < detector.score(plates(60, seed=2)).p_value.mean() < 0.7


def test_the_heat_map_peaks_on_the_spot_at_the_images_upright_size(detector, tmp_path):
    heat = detector.score(SPOTTED).heat_map(-1)
    assert heat.shape == (84, 112)
    assert heat[SPOT].max() == heat.max() > 10 * np.median(heat)
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    Image.fromarray(np.rot90(SPOTTED[-1])).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_allclose(detector.score(tmp_path / "turned.png").heat_map(0), heat, atol=1e-3)


def test_a_fitted_image_is_its_own_nearest(detector):
    assert detector.score(FITTED[[7, 41]]).nearest[:, 0].tolist() == [NAMES[7], NAMES[41]]


def test_a_photographs_score_does_not_depend_on_its_batch(detector):
    images = plates(7, seed=3)
    expected = detector.score(images).score[5]
    assert detector.score(images[4:6]).score[1] == expected
    assert detector.score(images[5]).score == pytest.approx(expected, rel=1e-4)


def test_the_report_shows_the_heat_map_and_three_ordinary_images(detector, tmp_path):
    result = detector.score(SPOTTED[0])
    bnnood.write_report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count("where it is unusual") == 1
    assert page.count("data:image/jpeg") == 3
    assert all(name in page for name in result.nearest[0])


def test_an_image_does_not_calibrate_against_its_own_group():
    rng = np.random.default_rng(0)
    twins = np.concatenate([FITTED[:30], FITTED[:30] ^ (rng.random(FITTED[:30].shape) < 0.001)])
    grouped = bnnood.fit(twins, encoder=TINY, groups=np.tile(np.arange(30), 2))
    assert grouped.score(plates(60, seed=2)).p_value.mean() > 0.35


def test_the_bank_stops_growing(monkeypatch):
    monkeypatch.setattr(patches, "_POOL_SIZE", 20)
    banks = [bnnood.fit(FITTED[:count], encoder=TINY).state.views["patches"] for count in (30, 60)]
    assert banks[0].learned["patches"].shape == banks[1].learned["patches"].shape


def test_patch_scores_match_a_search_by_brute_force():
    pool = np.random.default_rng(0).normal(size=(6, 256, 8))
    pool = np.float16(pool / np.linalg.norm(pool, axis=-1, keepdims=True))
    bank, donors, found = patches.choose_bank(pool, np.eye(6, dtype=bool), seed=0)
    others = np.float64(bank.patches[donors != 2])
    distances = [1 - max(others @ patch) for patch in np.float64(pool[2])]
    expected = pytest.approx(np.mean(sorted(distances)[-3:]), abs=1e-5)
    searched = patches.held_out(patches.prepare(bank), donors == 2, pool[2])
    assert found.score[2] == expected
    assert searched.score[0] == expected
    oddest = np.argsort(distances)[:-4:-1].tolist()
    assert found.patches[2].tolist() == searched.patches[0].tolist() == oddest


@pytest.mark.parametrize("screen_helps", [True, False])
def test_the_pruned_search_finds_the_worst_patches(screen_helps):
    rng = np.random.default_rng(1)
    ordinary = unit_length(rng.normal(size=(4, 50, 8)))
    if not screen_helps:
        ordinary[0] = ordinary[0, 0]
    images = unit_length(rng.normal(size=(20, 256, 8)))
    distances = 1 - np.einsum("ipw,rbw->iprb", images, ordinary).max(axis=(2, 3))
    search = patches.prepare(patches.PatchBank(ordinary, np.float32([0.5, 0.3, 0.2])))
    expected = np.sort(distances)[:, -3:] @ [0.2, 0.3, 0.5]
    np.testing.assert_allclose(patches.score(search, images).score, expected, atol=1e-5)
    assert not np.isfinite(patches.score(search, images * np.nan).score).any()


def test_other_detectors_say_how_to_get_a_heat_map(image_detector):
    with pytest.raises(BnnoodError, match='encoder "dinov2"'):
        image_detector.score(np.zeros((12, 12, 3), np.uint8)).heat_map(0)
