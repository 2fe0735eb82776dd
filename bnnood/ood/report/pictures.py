"""The pictures of an unusual image: itself with its regions outlined, its heat map, its like."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from bnnood.data import survey
from bnnood.data.images.thumbnails import picture_of
from bnnood.data.inputs import Inputs
from bnnood.ood.scoring.regions import mask_of, regions_of
from bnnood.ood.scoring.result import Result
from bnnood.report import heat
from bnnood.report.page import image_url, photograph_url, picture_url

_THUMBNAIL_SIDE = 160
_PHOTOGRAPH_SIDE = 400
_CLOSE_UP_PATCHES = 8
_LEAST_ZOOM = 1.5


class Pictures(NamedTuple):
    """Each is a URL that holds the file."""

    whole: str
    heat_map: str | None = None
    close_up: str | None = None
    region_count: int | None = None
    nearest: tuple[str | None, ...] = ()
    """For each of the nearest ordinary images, unless it is out of reach."""


class Illustrator:
    """Of some `rows` of a result, which share one colour scale."""

    def __init__(self, result: Result, rows: list[int], mask_level: float | None) -> None:
        self._evidence = result.evidence
        self._heat_maps = result.heat_maps if result.evidence.has_heat_maps else None
        self._threshold = None
        self.scale = None
        if self._heat_maps is not None:
            self._threshold = mask_level and self._heat_maps.threshold(mask_level)
            self.scale = heat.scale_for(self._heat_maps.peaks[rows], self._threshold)

    def pictures(self, row: int, is_explained: bool) -> Pictures | None:
        """None if the input is no image, or was not kept."""
        place = self._evidence.locate(row)
        if place is None:
            return None
        if self._heat_maps is not None and is_explained:
            return self._with_heat_map(row, place)._replace(nearest=self._nearest(row))
        picture = picture_of(*place, _THUMBNAIL_SIDE)
        if picture is None:
            return None
        return Pictures(picture_url(picture), nearest=self._nearest(row) if is_explained else ())

    def _with_heat_map(self, row: int, place: tuple[Inputs, int]) -> Pictures:
        assert self._heat_maps is not None
        assert self.scale is not None
        grid = self._heat_maps.grid(row)
        large = picture_of(*place, max(survey.image_size(*place)))
        assert large is not None
        picture = large.copy()
        picture.thumbnail((_PHOTOGRAPH_SIDE, _PHOTOGRAPH_SIDE))
        heat_map = photograph_url(heat.overlay(picture, grid, self.scale))
        if self._threshold is None:
            return Pictures(photograph_url(picture), heat_map)
        size = large.height, large.width
        regions = regions_of(grid, self._threshold, size)
        mask = mask_of(grid, self._threshold, (picture.height, picture.width))
        cropped = _close_up(large, regions[0].box, max(grid.shape)) if regions else None
        close_up = None if cropped is None else photograph_url(cropped)
        outlined = photograph_url(heat.outlined(picture, mask))
        return Pictures(outlined, heat_map, close_up, len(regions))

    def _nearest(self, row: int) -> tuple[str | None, ...]:
        evidence = self._evidence
        files = (
            evidence.reference_index.thumbnail(other, evidence.source.conversion)
            for other in evidence.nearest_rows()[row]
        )
        return tuple(image_url(file, "jpeg") if file else None for file in files)


def _close_up(
    picture: Image.Image, box: tuple[int, int, int, int], patches: int
) -> Image.Image | None:
    """A square around the box, unless that would show no more than the whole picture does."""
    start, stop = np.reshape(box, (2, 2))
    side = round(max(1.2 * max(stop - start), _CLOSE_UP_PATCHES * max(picture.size) / patches))
    if _LEAST_ZOOM * side > max(picture.size):
        return None
    sides = np.minimum(side, picture.size)
    corner = np.clip((start + stop - sides) // 2, 0, picture.size - sides)
    cropped = picture.crop((*corner.tolist(), *(corner + sides).tolist()))
    cropped.thumbnail((_PHOTOGRAPH_SIDE, _PHOTOGRAPH_SIDE))
    return cropped
