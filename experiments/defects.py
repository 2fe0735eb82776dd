"""Small defects, in folders laid out as MVTec AD's or MVTec 3D-AD's are."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import bnnood
from bnnood import BnnoodError
from bnnood.data.images.image_files import find_images
from bnnood.data.images.pixels import resize
from bnnood.data.inputs import Inputs
from bnnood.stats.metrics import auroc
from experiments.lib import common, decisions, rivals
from experiments.lib.feature_cache import cached_features, features_of
from experiments.lib.found_data import find_sets
from experiments.lib.tables import Row, markdown_table, over_seeds

ADVICE = (
    "Download MVTec AD from mvtec.com/company/research/datasets, or lay out your own photographs "
    "as NAME/train/good, NAME/test/good and NAME/test/KIND."
)
RIVAL = "patch neighbours"


class Preset(NamedTuple):
    mask_side: int = 224
    """Masks and heat maps are compared at this size."""
    dirt: float = 0.0
    """The share of the fitted images that is replaced by defective ones."""


PRESETS = {"laptop": Preset(), "dirty": Preset(dirt=0.05)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rows = []
    sources = {}
    for folder in find_sets(data_dir, lambda path: (path / "train" / "good").is_dir(), ADVICE):
        print(folder.name, file=sys.stderr)
        fitted, ordinary, outliers = parts = _with_dirt(_open(folder), preset.dirt, seed)
        sources[folder.name] = (
            f"{folder.name}: {len(fitted)} to fit, {len(ordinary)} ordinary and {len(outliers)} "
            "defective to test"
        )
        compute = partial(_compare, preset, parts, out, seed)
        found = common.resumable(out / f"{folder.name}.json", (preset, seed, parts), compute)
        rows += [{"data": folder.name} | row for row in found]
    common.write_results(
        out,
        "\n".join([table(rows), strangers(rows) if preset.dirt else views(rows)]),
        rows,
        preset,
        seed,
        sources,
    )


def table(rows: list[Row]) -> str:
    text = decisions.decision_table(decisions.with_mean(rows))
    located = over_seeds([row for row in rows if "pixel_auroc" in row], ["data", "method"])
    columns = {"data": "data with masks", "method": "method", "pixel_auroc": "pixel AUROC"}
    return f"{text}\n{markdown_table(located, columns)}" if located else text


def strangers(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "named" in row], ["data"])
    return markdown_table(lines, {"data": "data", "named": "planted, among the first 10 strangers"})


def views(rows: list[Row]) -> str:
    return decisions.view_table(rows)


def _compare(preset: Preset, parts: tuple[Inputs, ...], out: Path, seed: int) -> list[Row]:
    fitted, *tested = parts
    with cached_features(out):
        detector = bnnood.fit(fitted, encoder="dinov2", seed=seed)
    results = [detector.score(inputs) for inputs in tested]
    patches = (np.asarray(features_of(detector, inputs).patches) for inputs in parts)
    scores, distances = rivals.patch_neighbours(*patches, seed=seed)
    own = decisions.default_row(*results)
    planted = [name for name in fitted.ids if name.startswith("test/")]
    if planted:
        own["named"] = float(np.isin(planted, detector.strangers[:10]).mean())
    rival = decisions.rival_row(RIVAL, scores)
    masks = _masks(preset.mask_side, *tested)
    if masks is not None:
        heat = (result.heat_map(row) for result in results for row in range(len(result.id)))
        side = round(distances.shape[1] ** 0.5)
        own["pixel_auroc"] = _pixel_auroc(list(heat), masks)
        rival["pixel_auroc"] = _pixel_auroc(list(distances.reshape(-1, side, side)), masks)
    return [own, rival]


def _open(folder: Path) -> tuple[Inputs, ...]:
    """The images to fit on, and the ordinary and the defective ones to test."""

    def images(split: str, is_good: bool) -> Inputs:
        names = [
            name
            for name in find_images(folder / split)
            if name.startswith("good/") == is_good and not {"gt", "xyz"} & set(Path(name).parts)
        ]
        if not names:
            raise BnnoodError(f"{folder / split} lacks good or defective images. {ADVICE}")
        return Inputs(f"{folder.name}/{split}", names, folder=folder / split)

    return images("train", True), images("test", True), images("test", False)


def _with_dirt(parts: tuple[Inputs, ...], share: float, seed: int) -> tuple[Inputs, ...]:
    """Some defective images take the place of fitted ones, and are not tested."""
    fitted, ordinary, outliers = parts
    if not share:
        return parts
    assert fitted.folder is not None
    rng = np.random.default_rng(seed)
    planted = rng.choice(outliers.ids, round(share * len(fitted)), replace=False).tolist()
    names = [f"train/{name}" for name in fitted.ids]
    for row, name in zip(rng.permutation(len(names)), planted, strict=False):
        names[row] = f"test/{name}"
    left = [name for name in outliers.ids if name not in planted]
    # In a folder, `train` and `test` would name two classes.
    dirty = Inputs(fitted.name, names, pictures=[fitted.folder.parent / name for name in names])
    return dirty, ordinary, replace(outliers, ids=left)


def _masks(side: int, ordinary: Inputs, outliers: Inputs) -> np.ndarray | None:
    """None unless every defective image has one."""
    masks = np.zeros((len(ordinary) + len(outliers), side, side), bool)
    for row in range(len(outliers)):
        path = _mask_of(outliers, row)
        if path is None:
            return None
        with Image.open(path) as mask:
            small = mask.convert("L").resize((side, side), Image.Resampling.NEAREST)
        masks[len(ordinary) + row] = np.asarray(small) > 0
    return masks


def _mask_of(outliers: Inputs, row: int) -> Path | None:
    assert outliers.folder is not None
    image = Path(outliers.ids[row])
    kind = image.parts[0]
    truth = outliers.folder.parent / "ground_truth" / kind
    candidates = (
        truth / f"{image.stem}_mask.png",
        truth / f"{image.stem}.png",
        outliers.folder / kind / "gt" / f"{image.stem}.png",
    )
    return next((path for path in candidates if path.exists()), None)


def _pixel_auroc(maps: list[np.ndarray], masks: np.ndarray) -> float:
    heat = np.stack([resize(one[..., None], *masks.shape[1:])[..., 0] for one in maps])
    return auroc(heat[~masks], heat[masks])


if __name__ == "__main__":
    common.main("defects", run, PRESETS, __doc__)
