"""Files and names as cameras, scanners and other programs really write them."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageOps
from synthetic import static

from bnnood import BnnoodError
from bnnood.data.images.image_files import read_image, upright_size
from bnnood.data.labels import index_categories

GREY = static(1, seed=0, side=16)[0, :10, :, 0]


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_upright(tmp_path, suffix, orientation):
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    image.save(tmp_path / f"turned.{suffix}", exif=image.getexif())
    upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(read_image(tmp_path / f"turned.{suffix}", 16)[..., 0], upright)
    assert upright_size(tmp_path / f"turned.{suffix}") == upright.shape


def test_a_rotated_jpeg_may_have_text_for_its_resolution(tmp_path):
    tags = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(GREY).save(tmp_path / "sloppy.jpg", exif=exif)
    Image.fromarray(GREY).save(tmp_path / "plain.jpg")
    turned = np.rot90(read_image(tmp_path / "plain.jpg", 16), -1)
    np.testing.assert_array_equal(read_image(tmp_path / "sloppy.jpg", 16), turned)


@pytest.mark.parametrize("white", [255, 65535])
def test_a_32_bit_tiff_is_read_by_its_range(tmp_path, white):
    Image.fromarray(GREY.astype(np.int32) * (white // 255)).save(tmp_path / "wide.tif")
    np.testing.assert_allclose(read_image(tmp_path / "wide.tif", 16)[..., 0], GREY)


@pytest.mark.parametrize("suffix", ["tif", "png", "pgm"])
def test_a_dark_16_bit_image_stays_dark(tmp_path, suffix):
    Image.fromarray(GREY.astype(np.uint16)).save(tmp_path / f"dark.{suffix}")
    assert read_image(tmp_path / f"dark.{suffix}", 16).max() < 1


def test_a_file_of_no_known_format_is_named(tmp_path):
    (tmp_path / "note.jpg").write_text("Not a picture at all.")
    with pytest.raises(BnnoodError, match=r"note\.jpg is not a readable image"):
        read_image(tmp_path / "note.jpg", 16)


def test_names_that_look_the_same_are_one_group():
    names = [
        "ward 1",
        "ward\N{NO-BREAK SPACE}1",
        " ward  1",
        "caf\xe9",
        "cafe\u0301\u200b",
        "ward 2",
    ]
    assert index_categories(names, 6, "the groups")[1].tolist() == [1, 1, 1, 0, 0, 2]
