"""The shape at which a vision transformer sees images, and the tiles that a large one is cut into.

Sizes are `(height, width)` in pixels, and grids are `(rows, columns)` of patches.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from bnnood.nn.dinov2 import SIDE
from bnnood.runtime.errors import BnnoodError

Size = tuple[int, int]

_LIKE_ASPECT = 1.08
_LONG_ASPECT = 1.6
_MOST_OVERVIEW_ASPECT = 16
_DETAIL_AREA = 448**2
_MOST_DETAIL_AREA = 896**2
_MOST_SHRINKING = 4
_LEAST_GAIN = 1.5
_MOST_GIVEN_AREA = 4096**2
_WHOLE_PATCHES = 1200
_WHOLE_SIDE = 64
_TILE_SIDE = 36
_MARGIN = 2
"""A patch is taken from a tile in which it has this many neighbours on each side."""


def typical_size(sizes: Sequence[Size]) -> Size:
    """Images count as squares unless most share an aspect ratio, or are long in the same way."""
    heights, widths = np.transpose(sizes).astype(float)
    side = np.sqrt(np.median(heights * widths))
    low, aspect, high = np.quantile(heights / widths, [0.15, 0.5, 0.85], method="nearest")
    is_shared = high <= _LIKE_ASPECT * low or max(low, 1 / high) >= _LONG_ASPECT
    stretch = np.sqrt(aspect) if is_shared else 1
    return round(side * stretch), round(side / stretch)


def overview_size(typical: Size, patch: int) -> Size:
    """At which the image is embedded as a whole: with the area that DINOv2 was trained on."""
    aspect = np.clip(typical[0] / typical[1], 1 / _MOST_OVERVIEW_ASPECT, _MOST_OVERVIEW_ASPECT)
    return _with_area(SIDE**2, aspect, patch)


def shows_more(size: Size) -> bool:
    """Than an overview does, by enough to be worth a second pass."""
    return math.prod(size) >= _LEAST_GAIN * SIDE**2


def detail_size(typical: Size, patch: int) -> Size | None:
    """At which small defects are looked for, or None if the overview shows all that there is."""
    if not shows_more(typical):
        return None
    own_area = math.prod(typical)
    keeps_the_short_side = SIDE**2 * max(typical) / min(typical)
    wanted = max(_DETAIL_AREA, own_area / _MOST_SHRINKING**2, keeps_the_short_side)
    return _with_area(min(wanted, own_area, _MOST_DETAIL_AREA), typical[0] / typical[1], patch)


def given_size(image_size: int | Sequence[int], typical: Size, patch: int) -> Size:
    """From the shorter side, or the height and the width. Both are rounded to whole patches."""
    sides = np.ravel(np.array(image_size, object)).tolist()
    are_whole = all(isinstance(side, Integral) for side in sides)
    if len(sides) not in (1, 2) or not are_whole or min(sides) < patch:
        raise BnnoodError(
            f"--image-size (image_size=) is {image_size!r}. Give the shorter side, or the height "
            f"and the width, in whole pixels and each at least {patch}."
        )
    height, width = sides if len(sides) == 2 else (x * sides[0] / min(typical) for x in typical)
    if height * width > _MOST_GIVEN_AREA:
        raise BnnoodError(
            f"--image-size (image_size=) makes images of {height:,.0f} x {width:,.0f} pixels; the "
            f"limit is {_MOST_GIVEN_AREA:,} in all. Give a smaller one, or cut the images up."
        )
    return _with_area(height * width, height / width, patch)


def _with_area(area: float, aspect: float, patch: int) -> Size:
    sides = math.sqrt(area * aspect), math.sqrt(area / aspect)
    height, width = (patch * max(1, round(side / patch)) for side in sides)
    return height, width


class Tiling(NamedTuple):
    """Overlapping tiles of one shape. Attention costs the square of the patches in a tile."""

    grid: Size
    tile: Size
    patch: int

    @classmethod
    def of(cls, size: Sequence[int], patch: int) -> Self:
        rows, columns = grid = size[0] // patch, size[1] // patch
        if rows * columns <= _WHOLE_PATCHES and max(grid) <= _WHOLE_SIDE:
            return cls(grid, grid, patch)
        longest = min(_WHOLE_SIDE, max(_TILE_SIDE, _WHOLE_PATCHES // min(grid)))
        return cls(grid, (_tile_length(rows, longest), _tile_length(columns, longest)), patch)

    def cut(self, image: np.ndarray) -> list[np.ndarray]:
        height, width = (self.patch * side for side in self.tile)
        tops, lefts = (self.patch * self._starts(axis) for axis in (0, 1))
        return [image[top : top + height, left : left + width] for top in tops for left in lefts]

    def join(self, tiles: np.ndarray) -> np.ndarray:
        """From `(tiles, patches in one, width)` to the image's patches, row by row."""
        (tile_row, row), (tile_column, column) = map(self._owners, (0, 1))
        laid_out = tiles.reshape(len(self._starts(0)), len(self._starts(1)), *self.tile, -1)
        joined = laid_out[tile_row[:, None], tile_column, row[:, None], column]
        return joined.reshape(math.prod(self.grid), -1)

    def _starts(self, axis: int) -> np.ndarray:
        length, own = self.grid[axis], self.tile[axis]
        count = 1 if own == length else _tile_count(length, own)
        return np.linspace(0, length - own, count).round().astype(int)

    def _owners(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """For each patch along an axis, the tile that is most centred on it, and its place."""
        starts = self._starts(axis)
        places = np.arange(self.grid[axis])
        owners = np.abs(places[:, None] - starts - (self.tile[axis] - 1) / 2).argmin(axis=1)
        return owners, places - starts[owners]


def _tile_length(length: int, longest: int) -> int:
    if length <= longest:
        return length
    return math.ceil((length - 2 * _MARGIN) / _tile_count(length, longest)) + 2 * _MARGIN


def _tile_count(length: int, tile_length: int) -> int:
    return math.ceil((length - 2 * _MARGIN) / (tile_length - 2 * _MARGIN))
