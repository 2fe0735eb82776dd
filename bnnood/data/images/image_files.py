"""Finding and decoding image files."""

import inspect
import io
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from bnnood.data.images.pixels import to_byte_scale
from bnnood.runtime.backend import usable_cores
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.folders import files_below

SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jp2 .jpe .jpeg .jpg .pbm .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
MAX_PIXELS = 120_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
_UNSUPPORTED = frozenset({".arw", ".cr2", ".cr3", ".dcm", ".dng", ".heic", ".heif", ".jxl", ".nef"})
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. Pillow's own helper also rewrites the tags, and fails on sloppy ones."""
_WHITE_IS_ZERO = 0
_MASK_NAME = re.compile(
    r"(?P<image>.+?)[-_. ](mask|seg|segmentation|gt|label)s?([-_]?\d+)?", re.IGNORECASE
)
_MASK_LEVELS = 8
_MASK_SHARE = 0.9
JPEG_OVERSAMPLING = 4
_MOST_THREADS = 8
_FILES_AHEAD = 64
"""They are open, so this stays well under the usual limit of 256."""
_PIXELS_AHEAD = 40_000_000


@dataclass(frozen=True)
class EncodedImage:
    """The content of an image file, as a web service gets it."""

    content: bytes = field(repr=False)
    name: str

    def __str__(self) -> str:
        return self.name

    def open(self, _: str) -> io.BytesIO:
        return io.BytesIO(self.content)


Picture = Path | EncodedImage | Image.Image


class Header(NamedTuple):
    side: int
    """The longer one."""
    is_grey: bool


def is_picture(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return Path(item).suffix.lower() in SUFFIXES
    return isinstance(item, Image.Image | bytes | bytearray | memoryview) or _is_file(item)


def _is_file(item: Any) -> bool:
    """Web frameworks wrap an upload in classes of their own."""
    is_like_one = hasattr(item, "read") and hasattr(item, "seek")
    return is_like_one and not isinstance(item, io.TextIOBase)


def as_picture(item: Any, name: str) -> Picture:
    """`name` is for messages about an image that has no path."""
    if isinstance(item, str | os.PathLike):
        return Path(item).expanduser()
    if isinstance(item, Image.Image):
        return item
    if _is_file(item):
        file = item.file if inspect.iscoroutinefunction(item.read) else item
        with suppress(OSError):  # As Pillow does, where the file allows it.
            file.seek(0)
        item = file.read()
    return EncodedImage(bytes(item), name)


def are_pictures(items: Any) -> bool:
    """A list, an array or a series of paths, of PIL images or of encoded ones."""
    kind = getattr(getattr(items, "dtype", None), "kind", "f")
    is_text_array = getattr(items, "ndim", 0) == 1 and kind in "OUT"
    if not (isinstance(items, list | tuple) or is_text_array) or len(items) == 0:
        return False
    is_each_possible = all(
        isinstance(item, str | os.PathLike) or is_picture(item) for item in items
    )
    return is_each_possible and any(map(is_picture, items)) and not _is_labelled(items)


def _is_labelled(items: Any) -> bool:
    """One picture, and the name of its class."""
    return isinstance(items, tuple) and len(items) == 2 and not is_picture(items[1])


def find_images(folder: Path) -> list[str]:
    """The images below `folder`, as sorted relative paths. Hidden and other files are skipped."""
    found, unsupported = [], []
    for path in files_below(folder, lambda name: name.startswith((".", "__MACOSX"))):
        relative = path.relative_to(folder)
        if not path.name.startswith(".") and path.suffix.lower() in SUFFIXES:
            found.append(relative.as_posix())
        elif path.suffix.lower() in _UNSUPPORTED:
            unsupported.append(relative)
    if unsupported:
        warn(
            f"Skipped {len(unsupported):,} images in a format that cannot be read, such as "
            f"{min(unsupported)}. Convert them to PNG or JPEG."
        )
    if not found:
        raise BnnoodError(f"There are no images ({', '.join(sorted(SUFFIXES))}) in {folder}.")
    masks = _masks_among(folder, found)
    if masks:
        warn(f"Left out {len(masks):,} masks that lie beside their images, such as {min(masks)}.")
    return sorted(set(found) - masks)


def _masks_among(folder: Path, names: list[str]) -> set[str]:
    """Those that are named after another image, as `a_mask.png` is, and have few shades."""
    stems = {name: name.rpartition(".")[0] for name in names}
    images = set(stems.values())
    matches = {name: _MASK_NAME.fullmatch(stem) for name, stem in stems.items()}
    named = (name for name, match in matches.items() if match and match["image"] in images)
    return {name for name in named if _has_few_shades(folder / name)}


def _has_few_shades(path: Path) -> bool:
    try:
        with _opened(path) as image:
            counts = sorted(image.convert("L").histogram())
    except BnnoodError:
        return False  # It is named with the other unreadable files.
    return sum(counts[-_MASK_LEVELS:]) >= _MASK_SHARE * sum(counts)


def read_header(picture: Picture) -> Header:
    with _opened(picture) as image:
        return Header(max(image.size), image.mode in _GREY_MODES)


def upright_size(picture: Picture) -> tuple[int, int]:
    """The height and the width, once the EXIF tag has been applied."""
    with _opened(picture) as image:
        upright = _upright(image)
        return upright.height, upright.width


def date_taken(picture: Picture) -> datetime | None:
    """By its EXIF tag, in the camera's own time zone."""
    with _opened(picture) as image:
        text = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    try:
        return datetime.strptime(str(text).strip("\0 "), "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None


def read_image(picture: Picture, side: int) -> np.ndarray:
    """Upright `(height, width, channels)` pixels on the scale 0..255, to be resized to `side`."""
    with _opened(picture) as opened:
        _reduce(picture, opened, JPEG_OVERSAMPLING * side)
        return _decode(picture, opened)


def read_images(
    pictures: Iterable[Picture],
    least_side: int,
    finish: Callable[[np.ndarray], np.ndarray],
    finished_pixels: int = 0,
) -> Iterator[np.ndarray]:
    """`finish` of each picture's pixels, in order. Threads work ahead of whoever takes them.

    A large JPEG is decoded at a fraction of its size, but with no side under `least_side`.
    """

    def work(picture: Picture, opened: Image.Image, closing: ExitStack) -> np.ndarray:
        with closing:
            pixels = _decode(picture, opened)
        return finish(pixels)

    waiting: deque[tuple[Future[np.ndarray], int]] = deque()
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as threads:
        for picture in pictures:
            # Opening changes the warning filters, which no other thread may do.
            with ExitStack() as stack:
                opened = stack.enter_context(_opened(picture))
                if opened is picture:
                    opened.load()  # The user may give one image twice.
                _reduce(picture, opened, least_side)
                size = max(opened.width * opened.height, finished_pixels)
                waiting.append((threads.submit(work, picture, opened, stack.pop_all()), size))
            while len(waiting) > _FILES_AHEAD or sum(x for _, x in waiting) > _PIXELS_AHEAD:
                yield waiting.popleft()[0].result()
        for future, _ in waiting:
            yield future.result()


def _reduce(picture: Picture, opened: Image.Image, least_side: int) -> None:
    if opened is not picture:
        opened.draft(None, (least_side, least_side))


def _decode(picture: Picture, opened: Image.Image) -> np.ndarray:
    # Pillow widens some 16-bit formats to 32 bits. Where all 32 are real, only the range tells.
    bits = _tiff_tag(opened, ExifTags.Base.BitsPerSample)
    is_widened = opened.format in ("PNG", "PPM") or bits == (16,)
    image = _upright(opened)
    if image.mode.startswith(("I", "F")):
        pixels = np.asarray(image)
    elif image.has_transparency_data:
        pixels = np.asarray(image.convert("RGBA"))
    else:
        pixels = np.asarray(image.convert("L" if image.mode in _GREY_MODES else "RGB"))
    if pixels.dtype == np.int32 and pixels.min() >= 0 and pixels.max() < 2**16:
        pixels = pixels.astype(np.uint16 if is_widened or pixels.max() > 255 else np.uint8)
    is_finite = pixels.dtype.kind != "f" or np.isfinite(pixels).all()
    scaled = to_byte_scale(pixels) if is_finite else None
    if scaled is None:
        raise BnnoodError(
            f"{picture} holds values from {pixels.min():g} to {pixels.max():g}, which do not say "
            "what white is. Save it with 8 or 16 bits, or as floats from 0 to 1."
        )
    is_negative = _tiff_tag(opened, ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    if is_negative and image.mode.startswith(("I", "F")):  # Pillow inverts only up to 8 bits.
        scaled = 255 - scaled
    return np.atleast_3d(scaled)


def _tiff_tag(image: Image.Image, tag: int) -> Any:
    return getattr(image, "tag_v2", {}).get(tag)


def _upright(image: Image.Image) -> Image.Image:
    image.load()  # This turns a TIFF upright, and drops its tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    too_large = (
        f"{picture} has over {MAX_PIXELS:,} pixels, the limit. Shrink it or cut it into tiles."
    )
    try:
        with ExitStack() as stack:
            image = picture if isinstance(picture, Image.Image) else _open_file(picture, stack)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise BnnoodError(too_large) from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BnnoodError(
            f"{picture} is not a readable image ({error}). Remove or replace it, or pass "
            "--skip-unreadable (skip_unreadable=True)."
        ) from error


def _open_file(path: Path | EncodedImage, stack: ExitStack) -> Image.Image:
    # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that lies on its side.
    file: Any = stack.enter_context(path.open("rb"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            return stack.enter_context(Image.open(file, formats=_FORMATS))
        except Image.UnidentifiedImageError:
            raise OSError("its format is unknown") from None
