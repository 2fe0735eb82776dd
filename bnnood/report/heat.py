"""A heat map laid over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image

_COLD = 0.8
_LEAST_HOT = 1.6
"""So that an ordinary image's warmest spot, at about 1, stays faint."""


def overlay(picture: Image.Image, heat: np.ndarray) -> Image.Image:
    """`heat` is any grid over the picture, on which 1 is ordinary. The picture turns grey."""
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    strength = np.interp(np.asarray(smooth), (_COLD, max(_LEAST_HOT, heat.max())), (0, 1))
    colour = 255 * colormaps["autumn"](strength)[..., :3]
    grey = np.asarray(picture.convert("L"))[..., None]
    opacity = 0.85 * np.sqrt(strength)[..., None]
    return Image.fromarray(np.rint(opacity * colour + (1 - opacity) * grey).astype(np.uint8))
