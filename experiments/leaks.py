"""Copies that are planted in a second set, and what `audit --against` makes of them."""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

import bnnood
from bnnood.data.images.image_files import find_images
from experiments.lib import common, decisions
from experiments.lib.feature_cache import cached_features
from experiments.lib.found_data import find_photographs, find_sets
from experiments.lib.intent_sets import find_intent_sets, read_questions
from experiments.lib.tables import Row, markdown_table, over_seeds

Rng = np.random.Generator
DISTINCT = "none: distinct inputs"
_QUALITY = 75


class Preset(NamedTuple):
    images: int = 400
    """The most of one set. Two thirds are audited, and the rest stand among the copies."""
    texts: int = 1500
    copies: int = 20
    """Of each kind."""


PRESETS = {"laptop": Preset()}


def _cropped(image: Image.Image, rng: Rng) -> Image.Image:
    corner = 0.2 * rng.random(2)
    return image.crop(tuple(np.rint(np.r_[corner, corner + 0.8] * (2 * image.size)).tolist()))


def _halved(image: Image.Image, rng: Rng) -> Image.Image:
    return image.resize((image.width // 2, image.height // 2))


def _mistyped(text: str, rng: Rng) -> str:
    place = rng.integers(len(text))
    return text[:place] + text[place + 1 :]


IMAGE_CHANGES: dict[str, Callable[[Image.Image, Rng], Image.Image]] = {
    "halved": _halved,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "cropped to 80% of each side": _cropped,
    "all three": lambda image, rng: _halved(ImageOps.mirror(_cropped(image, rng)), rng),
}
TEXT_CHANGES: dict[str, Callable[[str, Rng], str]] = {
    "in capitals, with other punctuation": lambda text, _: f"{text.upper().rstrip('?.')}!!",
    "a letter missing": _mistyped,
}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    parts = find_sets(data_dir, lambda path: (path / "train" / "good").is_dir(), "Add MVTec AD.")
    folders = {x.name: x for x in find_photographs(data_dir)[:1]}
    folders |= {x.name: x / "train" / "good" for x in parts[-1:]}
    rows = []
    sources = {}
    for name, folder in folders.items():
        print(name, file=sys.stderr)
        files = [folder / x for x in rng.permutation(find_images(folder))[: preset.images]]
        with TemporaryDirectory() as scratch, cached_features(out):
            changes = {kind: _saving(x, Path(scratch)) for kind, x in IMAGE_CHANGES.items()}
            rows += [{"data": name} | row for row in measure(files, changes, preset.copies, rng)]
        sources[name] = f"{name}: {len(files)} photographs"
    for folder in find_intent_sets(data_dir)[:1]:
        texts = read_questions(folder / "train").sample(preset.texts, rng).texts
        rows += [
            {"data": folder.name} | x for x in measure(texts, TEXT_CHANGES, preset.copies, rng)
        ]
        sources[folder.name] = f"{folder.name}: {len(texts):,} questions"
    common.write_results(out, table(rows), rows, preset, seed, sources)


def measure(inputs: list[Any], changes: dict[str, Any], copies: int, rng: Rng) -> list[Row]:
    """A copy is found if it is paired with its own original."""
    first, distinct = inputs[: 2 * len(inputs) // 3], inputs[2 * len(inputs) // 3 :]
    kinds = np.repeat(list(changes), copies)
    planted = [changes[kind](first[row], rng) for row, kind in enumerate(kinds)]
    with decisions.noted_warnings():
        leaks = bnnood.audit(first, against=planted + distinct).workings.leaks
    assert leaks is not None
    own, other = leaks.pairs.T
    is_found = np.isin(np.arange(len(planted)), own[own == other])
    rows = [{"change": kind, "paired": float(is_found[kinds == kind].mean())} for kind in changes]
    joined = len(np.unique(other[other >= len(planted)]))
    return [*rows, {"change": DISTINCT, "paired": joined / len(distinct)}]


def table(rows: list[Row]) -> str:
    columns = {"data": "data", "change": "change", "paired": "reported as leaks, %"}
    return markdown_table(over_seeds(rows, ["data", "change"]), columns)


def _saving(change: Callable[[Image.Image, Rng], Image.Image], folder: Path) -> Any:
    def copy(file: Path, rng: Rng) -> Path:
        target = folder / f"{len(list(folder.iterdir()))}.jpg"
        with Image.open(file) as image:
            change(image.convert("RGB"), rng).save(target, quality=_QUALITY)
        return target

    return copy


if __name__ == "__main__":
    common.main("leaks", run, PRESETS, __doc__)
