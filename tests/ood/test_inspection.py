"""Parts on a line: detail, masks and regions, and examples of both kinds."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.spatial.distance import cdist
from synthetic import TINY, write_images

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.ood.report.masks import mask_paths
from bnnood.ood.scoring.regions import mask_of, regions_of, threshold_of
from bnnood.ood.views import patches
from bnnood.ood.views.view import unit_length
from bnnood.stats import conformal_p_values

SPOT = np.s_[28:42, 882:910]


def strips(count, seed, colour=None):
    """Plain parts of 84 x 1,120 pixels, which take two tiles. A defect is a small `SPOT`."""
    rng = np.random.default_rng(seed)
    noise = rng.integers(0, 6, (count, 84, 1120, 3), np.uint8)
    images = rng.integers(116, 124, (count, 1, 1, 3), np.uint8) + noise
    if colour:
        images[:, *SPOT] = colour
    return images


def in_folder(folder, images):
    return write_images(folder, images, [f"{row:02}.bmp" for row in range(len(images))])


RED = strips(4, seed=1, colour=(255, 0, 0))
BLUE = strips(4, seed=2, colour=(0, 0, 255))


@pytest.fixture(scope="module")
def guard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strips")
    bnnood.fit(in_folder(folder / "good", strips(24, seed=0)), encoder=TINY).save(folder / "guard")
    return folder / "guard"


@pytest.fixture(scope="module")
def detector(guard):
    return bnnood.load(guard)


def test_a_spot_on_a_long_part_is_found_in_detail_and_outlined(detector):
    assert detector.source.detail_size == (84, 1120)
    result = detector.score(RED)
    assert result.flag(alpha=0.05).all()
    assert result.reasons["detail"].min() > 0
    mask = result.mask(-1)
    (region,) = result.regions(-1)
    assert (mask.shape, mask.dtype, region.area) == ((84, 1120), bool, mask.sum())
    assert mask[SPOT].all()
    assert region.box == Image.fromarray(mask).getbbox()
    assert np.abs(np.subtract(region.box, (882, 28, 910, 42))).max() <= 14
    assert region.score == pytest.approx(result.heat_map(-1).max(), rel=0.2)
    with pytest.raises(BnnoodError, match="needs 99 calibration images"):
        result.mask(0, alpha=0.01)


def test_ordinary_images_are_marked_as_often_as_the_level(detector):
    result = detector.score(strips(40, seed=3))
    assert 0.2 < np.mean([result.mask(row, alpha=0.5).any() for row in range(40)]) < 0.75


def test_an_added_spot_passes_and_another_does_not(detector, tmp_path):
    detector.add(ordinary=RED[:2]).save(tmp_path / "guard")
    added = bnnood.load(tmp_path / "guard")
    assert not added.score(RED[:2]).flag(alpha=0.05).any()
    assert not added.score(RED[:2]).mask(0).any()
    assert added.score(RED[2:]).score.max() < detector.score(RED[2:]).score.min() / 10
    assert added.score(BLUE).flag(alpha=0.05).all()


def test_a_defect_folder_is_learned_and_not_fitted(detector, tmp_path):
    in_folder(tmp_path / "good", strips(24, seed=0))
    in_folder(tmp_path / "defect", RED[:2])
    with pytest.warns(BnnoodWarning, match="2 images in defect/ are taken as known outliers"):
        taught = bnnood.fit(tmp_path, encoder=TINY)
    assert (len(taught.calibration_scores), taught.classes) == (24, None)
    result = taught.score(RED[2:])
    assert np.all(result.score >= detector.score(RED[2:]).score)
    assert result.regions(0)[0].score > detector.score(RED[2:]).regions(0)[0].score
    assert result.mask(0)[SPOT].all()


def test_the_commands_write_masks_and_regions_and_add_examples(guard, command, tmp_path):
    write_images(tmp_path / "new", [RED[0], BLUE[0]], ["line 2/a.png", "b.png"])
    score = ("new", "--alpha", 0.05, "--masks", "masks", "--json", "s.json", "--report", "r.html")
    command("score", guard, *score)
    masks = json.loads((tmp_path / "s.json").read_text())["masks"]
    assert [image["id"] for image in masks["images"]] == ["b.png", "line 2/a.png"]
    with Image.open(tmp_path / "masks/line 2/a_mask.png") as mask:
        assert (mask.size, np.asarray(mask)[SPOT].min()) == ((1120, 84), 255)
        assert list(mask.getbbox()) == masks["images"][1]["regions"][0]["box"]
    page = (tmp_path / "r.html").read_text()
    assert page.count("with 1 region") == page.count("close up") == page.count("saved 2") == 2
    assert f"outlined above {masks['threshold']:.2f}" in page

    command("add", guard, "--ordinary", "new/line 2", "--out", "added")
    assert "1 of 2 inputs flagged" in command("score", "added", *score).stdout
    with Image.open(tmp_path / "masks/line 2/a_mask.png") as mask:
        assert mask.getbbox() is None
    Image.fromarray(RED[0]).save(tmp_path / "masks/b_mask.png")
    assert "no mask from bnnood" in command("score", "added", *score, status=1).stderr


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["a.jpg", "a.png"], ["a.jpg_mask.png", "a.png_mask.png"]),
        (["../a.jpg", "b.jpg"], ["0_mask.png", "1_mask.png"]),
        (["a", "A"], ["0_mask.png", "1_mask.png"]),
    ],
)
def test_each_image_gets_a_mask_of_its_own_within_the_folder(ids, names, tmp_path):
    assert mask_paths(ids, tmp_path) == [tmp_path / name for name in names]


@given(
    arrays(np.float32, (5, 7), elements=st.floats(0, 2, width=32)),
    st.sampled_from([(3, 4), (5, 7), (33, 90)]),
    st.sampled_from([0.05, 0.1, 0.5]),
)
def test_an_image_is_marked_exactly_if_its_peak_is_significant(grid, size, alpha):
    peaks = np.linspace(1, 2, 39, dtype=np.float32)
    threshold = threshold_of(peaks, alpha)
    mask = mask_of(grid, threshold, size)
    regions = regions_of(grid, threshold, size)
    assert mask.any() == (conformal_p_values(grid.max(), peaks) <= alpha + 1e-12)
    assert sum(region.area for region in regions) == mask.sum()
    assert not regions or regions[0].score == grid.max()


def test_a_whitened_search_of_many_patches_matches_brute_force():
    rng = np.random.default_rng(0)
    ordinary, added, image = (unit_length(rng.normal(size=(n, 8))) for n in (200, 9, 1301))
    whitening = patches.Whitening(np.float32(rng.normal(size=8)), np.float32(rng.random((8, 8))))
    worst = np.float32([0.5, 0.5])
    bank = patches.PatchBank(ordinary.reshape(4, 50, 8), worst, whitening=whitening, added=added)
    pairs = cdist(image @ whitening.matrix, np.r_[ordinary, added] @ whitening.matrix)
    distances = pairs.min(axis=1) ** 2 / 2
    np.testing.assert_allclose(patches.every_distance(bank, image), distances, atol=1e-4)
    found = patches.score(patches.prepare(bank), image[None])
    assert found.patches[0].tolist() == np.argsort(-distances)[:2].tolist()
