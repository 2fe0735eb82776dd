import io

import numpy as np
import pytest
from PIL import Image
from synthetic import stripes, write_images

from bnnood import BnnoodError, BnnoodWarning
from bnnood.data.images import image_files
from bnnood.data.images.thumbnails import as_jpeg, picture_of
from bnnood.data.opening import open_inputs

RAMP = np.arange(144).reshape(12, 12)
IMAGES = stripes(3, seed=5)[0]


@pytest.mark.parametrize("in_a_file", [True, False])
def test_a_narrow_range_of_16_bits_is_visible_in_a_thumbnail(tmp_path, in_a_file):
    thermal = np.uint16(7000 + RAMP)
    Image.fromarray(thermal).save(tmp_path / "a.png")
    shown = picture_of(open_inputs(tmp_path if in_a_file else thermal[None]), 0, 12)
    np.testing.assert_allclose(shown, RAMP * 255 / 143, atol=1)


def test_a_dark_image_of_8_bits_stays_dark():
    dark = np.uint8(RAMP // 8)[None]
    for twin in (dark, dark / 255):
        np.testing.assert_array_equal(picture_of(open_inputs(twin), 0, 12), dark[0])


def test_a_transparent_thumbnail_is_laid_over_white():
    file = as_jpeg(Image.new("RGBA", (8, 8)))
    assert np.min(Image.open(io.BytesIO(file))) == 255


def test_white_is_zero_in_16_bits_as_in_8(tmp_path):
    white_is_zero = {262: 0}
    Image.fromarray(np.uint8(RAMP)).save(tmp_path / "8.tif", tiffinfo=white_is_zero)
    # Pillow stores 8 bits inverted, and 16 as they are given.
    Image.fromarray(np.uint16(257 * (255 - RAMP))).save(tmp_path / "16.tif", tiffinfo=white_is_zero)
    for name in ("8.tif", "16.tif"):
        np.testing.assert_allclose(image_files.read_image(tmp_path / name, 12)[..., 0], RAMP)


def test_masks_beside_their_images_are_left_out_and_counted(tmp_path):
    kept = ["a.png", "b.jpg", "face.png", "face_mask.png", "lone_mask.png"]
    write_images(tmp_path, stripes(4, seed=0)[0], kept[:4])
    mask = np.uint8(255 * (RAMP > 99))
    write_images(tmp_path, [mask] * 4, ["a_mask.png", "a_mask_1.png", "b-GT.png", kept[4]])
    with pytest.warns(BnnoodWarning, match="3 masks"):
        assert open_inputs(tmp_path).ids == kept


def encoded(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "png")
    return file  # At its end, as an upload is once it has been checked.


class Upload:
    """As Starlette's, whose methods must be awaited."""

    def __init__(self, file):
        self.file = file

    async def read(self): ...

    async def seek(self, offset): ...


@pytest.mark.parametrize("form", [io.BytesIO.getvalue, io.BytesIO.getbuffer, lambda x: x, Upload])
def test_encoded_images_are_scored_as_their_pixels(image_detector, form):
    files = [form(encoded(image)) for image in IMAGES]
    assert image_detector.score(files[0]).score == image_detector.score(IMAGES[0]).score
    for batch in (files, iter(files)):
        np.testing.assert_array_equal(
            image_detector.score(batch).score, image_detector.score(IMAGES).score
        )


def test_bytes_that_are_no_image_are_named_by_their_row():
    with pytest.raises(BnnoodError, match=r"^Image 1 of the data is not a readable image"):
        open_inputs([encoded(IMAGES[0]), b"<html>"])
