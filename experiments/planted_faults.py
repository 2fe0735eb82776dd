"""The audit on real photographs, among which wrong labels, copies and strangers were planted."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

import bnnood
from bnnood import BnnoodError
from bnnood.data.images.image_files import find_images
from bnnood.stats.metrics import auroc
from experiments.lib import common
from experiments.lib.feature_cache import cached_features
from experiments.lib.found_data import find_photographs
from experiments.lib.tables import Row, markdown_table, over_seeds

COLUMNS = {
    "label_auroc": "AUROC, labels",
    "label_precision": "issues that were planted",
    "label_recall": "planted labels found",
    "wrong_share": "estimated wrong",
    "stranger_auroc": "AUROC, strangers",
    "strangers_found": "strangers marked",
    "others_marked": "others marked",
    "copies_found": "copies found",
    "others_joined": "others joined",
}


class Preset(NamedTuple):
    changed: float = 0.1
    copied: float = 0.05
    strangers: float = 0.01
    copy_size: float = 0.6
    copy_quality: int = 70


class Planted(NamedTuple):
    """One file of the folder to audit."""

    original: int
    """Copies share it."""
    is_copy: bool = False
    is_changed: bool = False
    is_stranger: bool = False


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    own, *others = find_photographs(data_dir)
    if not others:
        raise BnnoodError(f"The strangers come from a second set of photographs. Add one by {own}.")
    with TemporaryDirectory() as folder:
        planted = plant(preset, own, others[0], Path(folder), np.random.default_rng(seed))
        with cached_features(out):
            found = bnnood.audit(folder, seed=seed)
        found.write_report(out / "audit.html")
    rows = [measure(found, [planted[name] for name in found.id])]
    source = f"{own.name} with strangers from {others[0].name}: {len(found):,} photographs in all"
    common.write_results(out, table(rows), rows, preset, seed, {"photographs": source})


def plant(
    preset: Preset, own: Path, foreign: Path, folder: Path, rng: np.random.Generator
) -> dict[str, Planted]:
    """The strangers are all of one class, so that they could hide each other."""
    files = [name for name in find_images(own) if "/" in name]
    classes = sorted({name.split("/")[0] for name in files})
    for name in classes:
        (folder / name).mkdir()

    def some(share: float) -> set[int]:
        return set(rng.permutation(len(files))[: round(share * len(files))].tolist())

    changed, copied = some(preset.changed), some(preset.copied)
    planted = {}
    for number, file in enumerate(files):
        label = file.split("/")[0]
        if number in changed:
            label = rng.choice([other for other in classes if other != label])
        name = f"{label}/{number}{Path(file).suffix}"
        shutil.copyfile(own / file, folder / name)
        planted[name] = Planted(number, is_changed=number in changed)
        if number in copied:
            _write_copy(preset, own / file, folder / f"{label}/{number}-copy.jpg")
            planted[f"{label}/{number}-copy.jpg"] = planted[name]._replace(is_copy=True)
    kind = rng.choice(sorted(inner.name for inner in foreign.iterdir() if inner.is_dir()))
    strangers = rng.permutation(find_images(foreign / kind))[: len(some(preset.strangers))]
    for number, file in enumerate(strangers, len(files)):
        name = f"{rng.choice(classes)}/{number}{Path(file).suffix}"
        shutil.copyfile(foreign / kind / file, folder / name)
        planted[name] = Planted(number, is_stranger=True)
    return planted


def measure(found: bnnood.Audit, planted: list[Planted]) -> Row:
    original, is_copy, is_changed, is_stranger = map(np.array, zip(*planted, strict=True))
    is_right = ~is_changed & ~is_stranger
    groups = found.duplicate_group
    is_joined = (groups[:, None] == groups) & (groups > 0)
    is_same = original[:, None] == original
    has_original = np.any(is_joined & is_same & ~is_copy, axis=1)
    row = {
        "label_auroc": auroc(found.label_doubt[is_right], found.label_doubt[is_changed]),
        "label_precision": np.mean(is_changed[found.label_issue & ~is_stranger]),
        "label_recall": np.mean(found.label_issue[is_changed]),
        "wrong_share": found.wrong_share,
        "stranger_auroc": auroc(found.score[~is_stranger], found.score[is_stranger]),
        "strangers_found": np.mean(found.stranger[is_stranger]),
        "others_marked": np.mean(found.stranger[~is_stranger]),
        "copies_found": np.mean(has_original[is_copy]),
        "others_joined": np.mean(np.any(is_joined & ~is_same, axis=1)),
    }
    return {name: float(value) for name, value in row.items()}


def table(rows: list[Row]) -> str:
    text = markdown_table(over_seeds(rows, []), COLUMNS)
    return text + "\nIn %; mean ± standard deviation over the seeds.\n"


def _write_copy(preset: Preset, source: Path, target: Path) -> None:
    with Image.open(source) as image:
        size = (round(preset.copy_size * image.width), round(preset.copy_size * image.height))
        image.convert("RGB").resize(size).save(target, quality=preset.copy_quality)


if __name__ == "__main__":
    common.main("planted_faults", run, PRESETS, __doc__)
