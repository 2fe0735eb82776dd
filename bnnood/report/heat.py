"""Heat maps and outlines over photographs. A heat of 1 is the oddest spot of an ordinary one."""

from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use.
from matplotlib import colormaps
from PIL import Image

_COLD = 0.8
_LEAST_HOT = 1.6
"""So that an ordinary image's warmest spot stays faint."""
_OUTLINE = (0, 229, 255)
_OUTLINE_WIDTH = 2
_STOPS = 21


class ColourScale(NamedTuple):
    cold: float
    hot: float
    threshold: float | None
    """Above which a spot is outlined."""

    def colours(self, heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Red, green and blue from 0 to 255, and the opacity from 0 to 1."""
        strength = np.interp(heat, (self.cold, self.hot), (0, 1))
        return 255 * colormaps["autumn"](strength)[..., :3], 0.85 * np.sqrt(strength)[..., None]

    def place_of(self, heat: float) -> float:
        """On a bar, in %."""
        return float(np.interp(heat, (self.cold, self.hot), (0, 100)))

    @property
    def css(self) -> str:
        colours, opacities = self.colours(np.linspace(self.cold, self.hot, _STOPS))
        stops = (
            "rgba({:.0f}, {:.0f}, {:.0f}, {:.2f})".format(*stop)
            for stop in np.c_[colours, opacities]
        )
        return f"linear-gradient(to right, {', '.join(stops)})"


def scale_for(peaks: np.ndarray, threshold: float | None) -> ColourScale:
    """One for all of a report's images. The few hottest must not make the others look cold."""
    hot = max(_LEAST_HOT, np.quantile(peaks, 0.75), 1.2 * (threshold or 0))
    return ColourScale(_COLD, float(np.ceil(10 * hot) / 10), threshold)


def overlay(picture: Image.Image, heat: np.ndarray, scale: ColourScale) -> Image.Image:
    """`heat` is any grid over the picture, which turns grey."""
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    colour, opacity = scale.colours(np.asarray(smooth))
    grey = np.asarray(picture.convert("L"))[..., None]
    return Image.fromarray(np.rint(opacity * colour + (1 - opacity) * grey).astype(np.uint8))


def outlined(picture: Image.Image, mask: np.ndarray) -> Image.Image:
    """The line runs just outside the mask, and along the picture's edge where the mask meets it."""
    grown = scipy.ndimage.binary_dilation(mask, iterations=_OUTLINE_WIDTH)
    inner = scipy.ndimage.binary_erosion(grown, iterations=_OUTLINE_WIDTH)
    pixels = np.array(picture.convert("RGB"))
    pixels[grown & ~inner] = _OUTLINE
    return Image.fromarray(pixels)
