from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import static, write_images

import bnnood
from bnnood import BnnoodError
from bnnood.data.conversion import Conversion
from bnnood.data.images.image_files import read_images
from bnnood.data.images.pixels import resize
from bnnood.data.opening import open_inputs


def test_threads_keep_the_order_and_stay_a_bounded_way_ahead(tmp_path):
    images = static(150, seed=0)
    write_images(tmp_path, images, [f"{row:03}.png" for row in range(150)])
    paths = iter(sorted(tmp_path.iterdir()))
    decoded = read_images(paths, 8, lambda image: image)
    np.testing.assert_array_equal(next(decoded), images[0])
    assert len(list(paths)) > 80
    np.testing.assert_array_equal(list(decoded), images[1:65])


def test_a_file_that_fails_in_a_thread_is_named(tmp_path):
    write_images(tmp_path, static(5, seed=0, side=64), [f"{row}.jpg" for row in range(5)])
    (tmp_path / "3.jpg").write_bytes((tmp_path / "3.jpg").read_bytes()[:-800])
    with pytest.raises(BnnoodError, match=r"3\.jpg is not a readable image"):
        list(Conversion("image", (8, 8, 3)).chunks(open_inputs(tmp_path)))


@pytest.mark.parametrize(("least", "side"), [(24, 25), (32, 50), (101, 200)])
def test_a_large_jpeg_is_decoded_small_but_not_too_small(tmp_path, least, side):
    Image.new("RGB", (400, 200)).save(tmp_path / "wide.jpg")
    (image,) = read_images([tmp_path / "wide.jpg"], least, lambda image: image)
    assert image.shape == (side, 2 * side, 3)


def test_a_released_detector_decodes_as_it_did():
    detector = bnnood.load(Path(__file__).parents[1] / "fixtures/version1/cnn.safetensors")
    assert detector.source.conversion.jpeg_oversampling == 4


def test_colour_is_resized_as_its_planes_are():
    (image,) = static(1, seed=0, side=37)
    planes = [resize(image[..., [channel]], 10, 50) for channel in range(3)]
    np.testing.assert_array_equal(resize(image, 10, 50), np.dstack(planes))
