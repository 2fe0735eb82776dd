"""Images for the user's own model: resized and normalised as they were in its training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bnnood.data import survey
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features.adapters.adapter import ImageNeeds
from bnnood.features.preprocessor import with_settings_of
from bnnood.features.source import SourceOptions
from bnnood.nn.sampler import Model
from bnnood.runtime.binding import bind
from bnnood.runtime.errors import BnnoodError, warn

_MAX_SIDE = 4096


class Normalisation(NamedTuple):
    """`(pixels / 255 - mean) / std`, with one value or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __call__(self, images: Any, channels_first: bool) -> Any:
        mean, std = np.array(self.mean, np.float32), np.array(self.std, np.float32)
        normalised = (images.astype(np.float32) / 255 - mean) / std
        return normalised.transpose(0, 3, 1, 2) if channels_first else normalised

    def before(self, model: Model, channels_first: bool) -> Model:
        """The model for bytes, which take a quarter of the memory until then."""
        apply = bind(_apply, model.apply, normalisation=self, channels_first=channels_first)
        return Model(apply, is_foreign=model.is_foreign)


def for_images(
    inputs: Inputs, options: SourceOptions, needs: ImageNeeds, processor: Any = None
) -> tuple[Conversion, Normalisation]:
    """What the user states wins over `processor`, which came with the model."""
    if not inputs.are_images:
        raise BnnoodError(
            f"An image size, a mean and a std are for images, and {inputs.name} holds rows."
        )
    resizing = None
    if processor is not None:
        options, resizing = with_settings_of(processor, options)
    size = _size(inputs, options.image_size, needs)
    mean = _per_channel("mean", options.mean, 0.0)
    std = _per_channel("std", options.std, 1 / 255 if needs.takes_bytes else 1.0)
    stated = max(len(mean), len(std))
    is_grey = stated == 1 and needs.channels is None and survey.survey_images(inputs)[1]
    channels = needs.channels or (1 if is_grey else 3)
    if channels not in (1, 3) or stated > channels:
        raise BnnoodError(
            f"The model takes {channels} channels, and the mean and std are for {stated}. Images "
            "have 1 or 3; give anything else as arrays that are ready for the model."
        )
    if min(std) <= 0:
        raise BnnoodError(f"std is {options.std}. Give positive numbers.")
    if max(mean) > 1:
        raise BnnoodError(
            f"mean is {options.mean}, but it is for pixels from 0 to 1. Divide it and std by 255."
        )
    if options.mean is None and options.std is None and not needs.takes_bytes:
        warn(
            "The model gets pixels from 0 to 1. If they were normalised in its training, give "
            "--mean and --std (mean=, std=); ImageNet's are 0.485,0.456,0.406 and "
            "0.229,0.224,0.225. If not, --mean 0 says so."
        )
    return Conversion("image", (*size, channels), resizing=resizing), Normalisation(mean, std)


def _apply(
    apply: Callable[..., Any], draw: Any, x: Any, *, normalisation: Any, channels_first: bool
) -> Any:
    return apply(draw, normalisation(x, channels_first))


def _size(inputs: Inputs, given: Any, needs: ImageNeeds) -> tuple[int, int]:
    if given is None and needs.size is None:
        raise BnnoodError(
            f"The model does not say what size the images of {inputs.name} must have. Give "
            "--image-size (image_size=), with the --mean and --std of its training."
        )
    sides = np.array(needs.size if given is None else given).ravel().tolist()
    are_sides = all(isinstance(side, int) and 1 <= side <= _MAX_SIDE for side in sides)
    if not are_sides or len(sides) not in (1, 2):
        raise BnnoodError(
            f"The image size is {given!r}. Give a side, or a height and a width, of up to "
            f"{_MAX_SIDE:,} pixels."
        )
    return sides[0], sides[-1]


def _per_channel(name: str, given: Any, default: float) -> tuple[float, ...]:
    values = np.ravel(default if given is None else given)
    if values.dtype.kind not in "iuf" or len(values) not in (1, 3) or not np.isfinite(values).all():
        raise BnnoodError(f"{name} is {given!r}. Give one number, or one for red, green and blue.")
    return tuple(values.astype(float).tolist())
