"""Small pictures of inputs, for reports."""

import io

import numpy as np
from PIL import Image

from bnnood.data.images import image_files, pixels
from bnnood.data.inputs import Inputs

_FAINT = 64
"""Of 255. A sensor of 10 to 14 bits fills less than this of a 16-bit file's range."""


def picture_of(inputs: Inputs, row: int, side: int) -> Image.Image | None:
    """At most `side` pixels each way. None if the input is not an image."""
    if inputs.array is None:
        return as_picture(image_files.read_image(inputs.picture(row), side), side)
    image = inputs.rows(row, row + 1)[0]
    image = image[..., None] if image.ndim == 2 else image
    if image.ndim == 3 and image.shape[-1] not in pixels.CHANNEL_COUNTS:
        image = image.transpose(1, 2, 0)
    if image.ndim != 3 or image.shape[-1] not in pixels.CHANNEL_COUNTS:
        return None
    scaled = pixels.to_byte_scale(image)
    return as_picture(stretched(image) if scaled is None else scaled, side)


def stretched(image: np.ndarray) -> np.ndarray:
    """For values that do not say what white is."""
    return np.interp(image, (image.min(), image.max()), (0, 255))


def as_picture(image: np.ndarray, side: int) -> Image.Image:
    """From `(height, width, channels)` on the scale 0..255."""
    is_finer_than_bytes = image.dtype.kind == "f" and np.any(image % 1)
    if is_finer_than_bytes and 0 < np.ptp(image) < _FAINT:
        image = stretched(image)
    as_bytes = np.rint(image.astype(np.float32)).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(as_bytes[..., 0] if as_bytes.shape[-1] == 1 else as_bytes)
    picture.thumbnail((side, side))
    return picture


def as_jpeg(picture: Image.Image, quality: int = 75) -> bytes:
    file = io.BytesIO()
    if picture.mode == "RGBA":
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture).convert("RGB")
    picture.save(file, "jpeg", quality=quality)
    return file.getvalue()
