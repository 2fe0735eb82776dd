"""Image arrays: their layout, value scale, size and colour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from bnnood.runtime.errors import BnnoodError

CHANNEL_COUNTS = (1, 3, 4)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_UNIT_SLACK = 0.25
"""Noise and interpolation push floats a little outside 0..1."""


class Resizing(NamedTuple):
    """As an image processor of `transformers` does it, before it crops the centre."""

    sides: Sequence[int]
    """The shorter side, or the height and the width."""
    method: int
    """One of Pillow's."""

    def __call__(self, images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """A batch, resized and then cropped to the height and width in `shape`."""
        given = images.shape[1:3]
        height, width = self.sides[0], self.sides[-1]
        if len(self.sides) == 1:
            height, width = (self.sides[0] * side // min(given) for side in given)
        top, left = (height - shape[0]) // 2, (width - shape[1]) // 2
        cropped = []
        for image in images:
            opaque = conform(_as_bytes_if_whole(image)[None], (*given, shape[2]))[0]
            resized = resize(opaque, height, width, self.method)
            cropped.append(resized[top : top + shape[0], left : left + shape[1]])
        return np.stack(cropped).astype(images.dtype)


def with_channel_axis(images: np.ndarray) -> np.ndarray:
    """A batch as `(N, height, width, channels)`, or an error that names the mistake."""
    if images.ndim == 3 and images.shape[-1] > max(CHANNEL_COUNTS):
        images = images[..., None]
    if images.ndim == 4 and images.shape[-1] in CHANNEL_COUNTS and min(images.shape[1:3]) > 0:
        return images
    if images.ndim == 4 and images.shape[1] in CHANNEL_COUNTS and min(images.shape[2:]) > 0:
        return images.transpose(0, 2, 3, 1)
    raise BnnoodError(
        "Expected images of shape (N, height, width), with 1, 3 or 4 channels before or after "
        f"those two or with none, but got {images.shape}."
    )


def to_byte_scale(images: np.ndarray) -> np.ndarray | None:
    """Pixels on the scale 0..255, or None if the type and range do not say what white is."""
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind == "u" and images.dtype.itemsize == 2:
        return images.astype(np.float32) / 257
    low, high = images.min(), images.max()
    if images.dtype.kind in "iu":
        return images.astype(np.uint8) if low >= 0 and high <= 255 else None
    if low < -_UNIT_SLACK or high > 1 + _UNIT_SLACK:
        return None
    scaled = images.astype(np.float32) * 255
    whole = np.rint(scaled)  # So that `bytes / 255` gives exactly what the bytes give.
    return np.where(np.isclose(scaled, whole, rtol=1e-6, atol=0), whole, scaled)


def conform(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bring a batch to `(height, width, channels)`: resize it, and convert grey or colour."""
    if images.dtype == np.uint8 or images.shape[1:] == shape:
        return _conform(images, shape)
    # Bytes are rounded after each step, so floats that hold bytes must be too.
    converted = [_conform(_as_bytes_if_whole(image)[None], shape) for image in images]
    return np.concatenate(converted, dtype=np.float32)


def _as_bytes_if_whole(image: np.ndarray) -> np.ndarray:
    as_bytes = image.clip(0, 255).astype(np.uint8)
    return as_bytes if np.array_equal(as_bytes, image) else image


def _conform(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width, channels = shape
    if images.shape[-1] == 4:
        opacity = images[..., 3:].astype(np.float32) / 255
        images = _like(images, images[..., :3] * opacity + 255 * (1 - opacity))
    if images.shape[-1] == 3 and channels == 1:
        red, green, blue = (images[..., [x]] * _LUMA[x] for x in range(3))
        images = _like(images, red + green + blue)
    if images.shape[1:3] != (height, width):
        images = np.stack([resize(image, height, width) for image in images])
    return np.repeat(images, channels, axis=-1) if images.shape[-1] < channels else images


def resize(
    image: np.ndarray, height: int, width: int, method: int = Image.Resampling.BICUBIC
) -> np.ndarray:
    """Antialiased resizing of `(height, width, channels)`, in the image's own type."""
    size = (width, height)
    if image.dtype == np.uint8 and image.shape[-1] == 3:  # The same pixels, in half the time.
        return np.asarray(Image.fromarray(image).resize(size, method))
    planes = [Image.fromarray(image[..., channel]) for channel in range(image.shape[-1])]
    resized = np.stack([np.asarray(plane.resize(size, method)) for plane in planes])
    # Bytes cannot overshoot black or white, and their float twins must not either.
    if image.dtype != np.uint8 and image.min() >= 0 and image.max() <= 255:
        resized = resized.clip(0, 255)
    return resized.transpose(1, 2, 0)


def _like(original: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.rint(values).astype(np.uint8) if original.dtype == np.uint8 else values
