"""From an image's heat map to the pixels and the regions that stand out at a calibrated level."""

from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use.
from PIL import Image

from bnnood.runtime.errors import BnnoodError
from bnnood.stats.flags import Rule, make_rule

MASK_LEVEL = 0.05
_EDGE = 0.85
"""A region reaches out to where the heat has fallen to this share of its peak, or the threshold."""
_DIAGONALS_TOO = np.ones((3, 3), bool)


class Region(NamedTuple):
    """A connected set of marked pixels."""

    box: tuple[int, int, int, int]
    """Left, top, right and bottom, as Pillow's `crop` takes them: the last two are exclusive."""
    area: int
    """In pixels."""
    score: float
    """The heat of its oddest patch."""


def level_for(rule: Rule, calibration_size: int) -> float:
    """Of the masks that go with these flags. Only a per-input rate says anything of one image."""
    return rule.level if rule.rate == "alpha" else max(MASK_LEVEL, 1 / (calibration_size + 1))


def threshold_of(peaks: np.ndarray, alpha: float) -> float:
    """An ordinary image's highest patch passes it with a chance of at most `alpha`.

    `peaks` are those of the calibration images. It is the conformal p-value's own cut.
    """
    level = make_rule(None, None, alpha, None).level
    rank = int(level * (len(peaks) + 1) + 1e-9)
    if not rank:
        raise BnnoodError(
            f"A mask at alpha {level:g} needs {np.ceil(1 / level) - 1:,.0f} calibration images, "
            f"and there are {len(peaks):,}. Give a higher alpha, or fit on more."
        )
    return float(np.sort(peaks)[-min(rank, len(peaks))])


def mask_of(grid: np.ndarray, threshold: float, size: tuple[int, int]) -> np.ndarray:
    """Booleans of `size`. Some are true exactly if a patch of `grid` is above the threshold."""
    is_seed = grid > threshold
    if not is_seed.any():
        return np.zeros(size, bool)
    # The threshold says that there is a defect. Its outline lies lower down the same slope.
    edge = _EDGE * threshold
    slopes, _ = scipy.ndimage.label(grid > edge, _DIAGONALS_TOO)
    is_unseeded = (slopes > 0) & ~np.isin(slopes, slopes[is_seed])
    kept = np.where(is_unseeded, edge * _EDGE, grid).astype(np.float32)
    smooth = Image.fromarray(kept).resize(size[::-1], Image.Resampling.BILINEAR)
    mask = np.asarray(smooth) > edge
    mask[_centres(is_seed, size)] = True
    return mask


def regions_of(grid: np.ndarray, threshold: float, size: tuple[int, int]) -> list[Region]:
    """The connected parts of the mask, oddest first."""
    if grid.max() <= threshold:
        return []
    labels, count = scipy.ndimage.label(mask_of(grid, threshold, size), _DIAGONALS_TOO)
    every = np.ones(grid.shape, bool)
    scores = np.full(count + 1, _EDGE * threshold)
    np.maximum.at(scores, labels[_centres(every, size)], grid[every])
    regions = []
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        box = columns.start, rows.start, columns.stop, rows.stop
        area = int(np.count_nonzero(labels[rows, columns] == label))
        regions.append(Region(box, area, float(scores[label])))
    return sorted(regions, key=lambda region: -region.score)


def _centres(is_chosen: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The pixel in the middle of each of these patches."""
    rows, columns = ((np.argwhere(is_chosen) + 0.5) * size / is_chosen.shape).astype(int).T
    return rows, columns
