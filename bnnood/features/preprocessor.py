"""The steps of an image processor from `transformers`, in a form that a detector can save."""

from typing import Any

import numpy as np
from PIL import Image

from bnnood.data.images import pixels
from bnnood.features.source import SourceOptions
from bnnood.runtime.errors import BnnoodError

_TRIED_SHAPES = ((300, 420), (190, 150))
_MOST_ERROR = 1.0
"""On average, of 255. torchvision's resizing rounds otherwise than Pillow's."""


def with_settings_of(
    processor: Any, options: SourceOptions
) -> tuple[SourceOptions, pixels.Resizing | None]:
    """The size, the mean and the std that the user left out, and how images get that size."""
    settings = processor.to_dict()
    scale = 255 * settings["rescale_factor"] if settings.get("do_rescale") else 255
    normalises = settings.get("do_normalize")
    mean = np.ravel(settings["image_mean"] if normalises else 0) / scale
    std = np.ravel(settings["image_std"] if normalises else 1) / scale
    options = options._replace(
        mean=mean.tolist() if options.mean is None else options.mean,
        std=std.tolist() if options.std is None else options.std,
    )
    if options.image_size is not None:
        return options, None

    # Each kind of processor reads its settings in its own way, so they are tried against it.
    images = [_test_image(shape) for shape in _TRIED_SHAPES]
    theirs = [np.asarray(processor(Image.fromarray(x))["pixel_values"][0]) for x in images]
    shape = (*theirs[0].shape[-2:], 3)
    for resizing in _candidates(settings, shape):
        ours = ((resizing(image[None], shape)[0] / 255 - mean) / std for image in images)
        errors = (
            np.abs((own - np.moveaxis(other, 0, -1)) * std).mean()
            if other.shape == (3, *shape[:2])
            else np.inf
            for own, other in zip(ours, theirs, strict=True)
        )
        if 255 * max(errors) <= _MOST_ERROR:
            return options._replace(image_size=shape[:2]), resizing
    raise BnnoodError(
        f"The model's {type(processor).__name__} does more than resize, crop and normalise. Give "
        "the arrays that it makes, or give --image-size (image_size=) to have whole images resized."
    )


def _candidates(settings: dict[str, Any], shape: tuple[int, ...]) -> list[pixels.Resizing]:
    size = dict(settings.get("size") or {})
    shorter = size.get("shortest_edge") or min(shape[:2])
    sides = [
        (shorter,),
        (size.get("height") or shape[0], size.get("width") or shape[1]),
        (int(shorter / (settings.get("crop_pct") or 224 / 256)),),
    ]
    method = int(settings.get("resample", Image.Resampling.BILINEAR))
    large_enough = (own for own in sides if own[0] >= shape[0] and own[-1] >= shape[1])
    return [pixels.Resizing(own, method) for own in large_enough]


def _test_image(shape: tuple[int, int]) -> np.ndarray:
    return np.random.RandomState(0).randint(0, 256, (*shape, 3), np.uint8)
