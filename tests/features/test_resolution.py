import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError
from bnnood.features import resolution
from bnnood.features.resolution import Tiling


@pytest.mark.parametrize(
    ("own", "overview", "detail"),
    [
        ((200, 200), (224, 224), None),
        ((300, 400), (196, 252), (294, 406)),  # Never enlarged.
        ((1024, 1024), (224, 224), (448, 448)),
        ((1260, 500), (350, 140), (714, 280)),
        ((3000, 4000), (196, 252), (756, 994)),  # A quarter of each side.
        ((256, 4096), (56, 896), (224, 3584)),
        ((9000, 9000), (224, 224), (896, 896)),
    ],
)
def test_images_keep_their_shape_within_a_budget(own, overview, detail):
    assert resolution.overview_size(own, 14) == overview
    assert resolution.detail_size(own, 14) == detail


def test_only_a_shape_that_most_images_share_is_kept():
    assert resolution.typical_size([(100, 400)] * 20 + [(400, 100)]) == (100, 400)
    assert resolution.typical_size([(100, 300), (100, 400), (100, 600)] * 7) == (100, 400)
    assert resolution.typical_size([(100, 400), (400, 100)] * 10) == (200, 200)


def test_a_given_size_is_the_shorter_side_or_both():
    assert resolution.given_size(280, (1000, 400), 14) == (700, 280)
    assert resolution.given_size([100, 300], (1000, 400), 14) == (98, 294)
    for size in (0, 2.5, "large", [224, 224, 3], 5000):
        with pytest.raises(BnnoodError, match="image-size"):
            resolution.given_size(size, (1000, 400), 14)


@given(st.integers(1, 300), st.integers(1, 300))
def test_tiles_are_small_and_give_back_every_patch_with_its_surroundings(rows, columns):
    tiling = Tiling.of((rows, columns), patch=1)
    tiles = np.stack(tiling.cut(np.arange(rows * columns).reshape(rows, columns, 1)))
    assert tiles[0].size <= 1400
    assert tiles.size <= 1.7 * rows * columns
    is_inner = np.zeros_like(tiles)
    is_inner[:, 2:-2, 2:-2] = 1
    joined = tiling.join(np.concatenate([tiles, is_inner], axis=-1).reshape(len(tiles), -1, 2))
    np.testing.assert_array_equal(joined[:, 0], np.arange(rows * columns))
    assert joined[:, 1].reshape(rows, columns)[2:-2, 2:-2].all()
