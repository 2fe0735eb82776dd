"""The JPEG files that the benchmark reads."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from bnnood import BnnoodError
from bnnood.data.images.image_files import find_images
from experiments.lib.found_data import find_photographs

_LARGE = (4000, 3000)
_CROP = 320
_SENSOR_NOISE = 3


class Found(NamedTuple):
    files: list[Path]
    """Empty if the user has no photographs."""
    source: str


def find(data_dir: Path | None) -> Found:
    large = "the large ones are enlarged, with noise added"
    with suppress(BnnoodError):
        folder = find_photographs(data_dir)[0]
        files = [folder / name for name in find_images(folder)]
        return Found(files, f"photographs from {folder.name}; {large}")
    return Found([], f"crops of scikit-learn's two sample photographs; {large}")


def choose(data_dir: Path | None, count: int, seed: int) -> list[Image.Image]:
    """For one seed, a longer list begins with a shorter one."""
    rng = np.random.default_rng(seed)
    if files := find(data_dir).files:
        rows = np.resize(rng.permutation(len(files)), count)
        return [Image.open(files[row]).convert("RGB") for row in rows]
    samples = load_sample_images().images
    return [_crop(samples[number % 2], rng) for number in range(count)]


def save(images: Iterable[Image.Image], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(images):
        image.save(folder / f"{number:05}.jpg", quality=90)


def enlarged(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Without the noise, it would decode much faster than a camera's file."""
    pixels = np.asarray(image.resize(_LARGE, Image.Resampling.BICUBIC), np.int16)
    noise = rng.integers(-_SENSOR_NOISE, _SENSOR_NOISE + 1, (*pixels.shape[:2], 1), np.int16)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def _crop(sample: np.ndarray, rng: np.random.Generator) -> Image.Image:
    top, left = rng.integers(0, np.array(sample.shape[:2]) - _CROP)
    return Image.fromarray(sample[top : top + _CROP, left : left + _CROP])
