"""Finding and decoding image files."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from bnnood.data.pixels import to_byte_scale
from bnnood.runtime.errors import BnnoodError, warn

SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAX_PIXELS = 120_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_UNSUPPORTED = frozenset({".arw", ".cr2", ".cr3", ".dcm", ".dng", ".heic", ".heif", ".jxl", ".nef"})
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")


class Header(NamedTuple):
    side: int
    """The longer one."""
    is_grey: bool


def find_images(folder: Path) -> list[str]:
    """The images below `folder`, as sorted relative paths. Hidden and other files are skipped."""

    def fail(error: OSError) -> None:
        raise error

    found, unsupported, visited = [], [], set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in files:
            relative = Path(parent, name).relative_to(folder)
            if not name.startswith(".") and relative.suffix.lower() in SUFFIXES:
                found.append(relative.as_posix())
            elif relative.suffix.lower() in _UNSUPPORTED:
                unsupported.append(relative)
    if unsupported:
        warn(
            f"Skipped {len(unsupported):,} images in a format that cannot be read, such as "
            f"{min(unsupported)}. Convert them to PNG or JPEG."
        )
    if not found:
        raise BnnoodError(f"There are no images ({', '.join(sorted(SUFFIXES))}) in {folder}.")
    return sorted(found)


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        return Header(max(image.size), image.mode in _GREY_MODES)


def upright_size(path: Path) -> tuple[int, int]:
    """The height and the width, once the EXIF tag has been applied."""
    with _opened(path) as image:
        is_on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if is_on_its_side else (image.height, image.width)


def read_image(path: Path, side: int) -> np.ndarray:
    """Upright `(height, width, channels)` pixels on the scale 0..255, to be resized to `side`."""
    with _opened(path) as opened:
        # A large JPEG decodes much faster at a fraction of its size.
        opened.draft(None, (4 * side, 4 * side))
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith(("I", "F")):
            pixels = np.asarray(image)
        elif image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA"))
        else:
            pixels = np.asarray(image.convert("L" if image.mode in _GREY_MODES else "RGB"))
    if pixels.dtype == np.int32 and pixels.min() >= 0 and pixels.max() < 2**16:
        pixels = pixels.astype(np.uint16)  # Pillow widens some 16-bit formats.
    scaled = to_byte_scale(pixels) if np.isfinite(pixels).all() else None
    if scaled is None:
        raise BnnoodError(
            f"{path} holds values from {pixels.min():g} to {pixels.max():g}, which do not say "
            "what white is. Save it with 8 or 16 bits, or as floats from 0 to 1."
        )
    return np.atleast_3d(scaled)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} has over {MAX_PIXELS:,} pixels, the limit. Shrink it or cut it into tiles."
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            with Image.open(path, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except Image.DecompressionBombError as error:
        raise BnnoodError(too_large) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BnnoodError(
            f"{path} is not a readable image ({error}). Remove or replace it, or pass "
            "--skip-unreadable (skip_unreadable=True)."
        ) from error
