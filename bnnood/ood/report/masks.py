"""A result's masks, as a folder of PNG files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from bnnood.ood.scoring.result import Result
from bnnood.runtime import places
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import atomic_path


def mask_paths(ids: Sequence[Any], folder: Path) -> list[Path]:
    """`line 2/a.jpg` gets `line 2/a_mask.png`. If ids cannot name files, row numbers do."""
    common = places.common_folder(ids)
    names = [Path(str(places.shortened(name, common))) for name in ids]
    stay_inside = all(name.name and not name.anchor and ".." not in name.parts for name in names)
    if not stay_inside or _repeat([str(name) for name in names]):
        names = [Path(str(row)) for row in range(len(ids))]
    stems = [str(name.with_suffix("")) for name in names]
    if _repeat(stems):  # As of `a.jpg` and `a.png`.
        stems = [str(name) for name in names]
    return [folder / f"{stem}_mask.png" for stem in stems]


def write_masks(result: Result, paths: Sequence[Path], alpha: float) -> None:
    """Marked pixels are 255. An image with none gets a black mask, so that no old one is left."""
    about = PngImagePlugin.PngInfo()
    about.add_text("Software", "bnnood mask")  # By this, a command knows the file for its own.
    with progress_bar("Writing masks", len(paths), "image") as bar:
        for row, path in enumerate(paths):
            mask = Image.fromarray(result.mask(row, alpha=alpha)).convert("L")
            with atomic_path(path) as partial:
                mask.save(partial, "png", pnginfo=about)
            bar.update()


def _repeat(names: list[str]) -> bool:
    """Some file systems ignore letter case."""
    return max(Counter(name.casefold() for name in names).values()) > 1
