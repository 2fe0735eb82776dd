"""Small defects, in folders laid out as MVTec AD's or MVTec 3D-AD's are."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import bnnood
from bnnood import BnnoodError, Detector, Result
from bnnood.data.images.image_files import find_images
from bnnood.data.images.pixels import resize
from bnnood.data.inputs import Inputs
from bnnood.ood.scoring.regions import MASK_LEVEL
from bnnood.stats.metrics import auroc
from experiments.lib import common, decisions, rivals
from experiments.lib.feature_cache import cached_features, patches_of
from experiments.lib.found_data import find_sets
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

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
    known: int = 5
    """How many defects of one kind are given as outliers."""
    image_size: tuple[int, int] | None = None


PRESETS = {"laptop": Preset(), "dirty": Preset(dirt=0.05, image_size=(224, 224))}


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
    tables = (table, strangers) if preset.dirt else (table, views, regions, known)
    common.write_results(out, "\n".join(x(rows) for x in tables), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    text = decisions.decision_table(decisions.with_mean(rows))
    located = over_seeds([row for row in rows if "pixel_auroc" in row], ["data", "method"])
    columns = {"data": "data with masks", "method": "method", "pixel_auroc": "pixel AUROC"}
    return f"{text}\n{markdown_table(located, columns)}" if located else text


def regions(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "marked" in row], ["data"])
    columns = {
        "data": "data",
        "marked_ordinary": "ordinary images with a region",
        "marked": "defective ones with a region",
        "overlaps": "of those, it overlaps the true mask",
        "iou": "their mean IoU",
    }
    return markdown_table(lines, columns) + "\nIn %, at `alpha=0.05`.\n"


def known(rows: list[Row]) -> str:
    """Each cell has the figure without the known defects, and then with them."""
    columns = {
        "auroc": "AUROC, the rest of that kind",
        "caught_5": "caught at 5%",
        "false_5": "false alarms at 5%",
        "auroc_others": "AUROC, other kinds",
    }
    lines = []
    for seeds in grouped([row for row in rows if "kind" in row], ["data", "kind"]):
        line = {"data": seeds[0]["data"], "kind": seeds[0]["kind"]}
        for field in columns.keys() & seeds[0]["after"].keys():
            means = (np.mean([row[side][field] for row in seeds]) for side in ("before", "after"))
            line[field] = " to ".join(f"{100 * mean:.1f}" for mean in means)
        lines.append(line)
    text = markdown_table(lines, {"data": "data", "kind": "known kind"} | columns)
    return text + "\nIn %, without the known defects and with them; means over the seeds.\n"


def strangers(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "named" in row], ["data"])
    return markdown_table(lines, {"data": "data", "named": "planted, among the first 10 strangers"})


def views(rows: list[Row]) -> str:
    return decisions.view_table(rows)


def _compare(preset: Preset, parts: tuple[Inputs, ...], out: Path, seed: int) -> list[Row]:
    fitted, *tested = parts
    with cached_features(out):
        detector = bnnood.fit(fitted, encoder="dinov2", image_size=preset.image_size, seed=seed)
    results = [detector.score(inputs) for inputs in tested]
    fitted_patches, *patches = (patches_of(detector, inputs) for inputs in parts)
    neighbours = rivals.PatchNeighbours(fitted_patches, seed)
    own = decisions.default_row(*results)
    rival = decisions.rival_row(RIVAL, neighbours.scores(*patches))
    masks = _masks(preset.mask_side, *tested)
    if masks is not None:
        heat = [result.heat_maps.grid(row) for result in results for row in range(len(result.id))]
        own["pixel_auroc"] = _pixel_auroc(heat, masks)
        heat = [neighbours.distances(x).reshape(heat[0].shape) for x in np.concatenate(patches)]
        rival["pixel_auroc"] = _pixel_auroc(heat, masks)
    if preset.dirt:
        planted = [name for name in fitted.ids if name.startswith("test/")]
        return [own | {"named": float(np.isin(planted, detector.strangers[:10]).mean())}, rival]
    own |= _regions(results, has_masks=masks is not None)
    return [own, rival, *_with_known(preset.known, detector, results, seed)]


def _regions(results: list[Result], has_masks: bool) -> Row:
    ordinary, outliers = (x.heat_maps.peaks > x.heat_maps.threshold(MASK_LEVEL) for x in results)
    found = {"marked_ordinary": float(ordinary.mean()), "marked": float(outliers.mean())}
    if not (has_masks and outliers.any()):
        return found
    ious = []
    for row in np.flatnonzero(outliers).tolist():
        mask = results[1].mask(row, MASK_LEVEL)
        truth = _true_mask(results[1].evidence.inputs, row, mask.shape)
        ious.append(np.sum(mask & truth) / np.sum(mask | truth))
    return found | {"overlaps": float(np.mean(np.greater(ious, 0))), "iou": float(np.mean(ious))}


def _with_known(count: int, detector: Detector, results: list[Result], seed: int) -> Iterator[Row]:
    """A row for each kind of defect, of which `count` are known and are then not tested."""
    ordinary, outliers = (result.evidence.inputs for result in results)
    kinds = np.array([Path(name).parts[0] for name in outliers.ids])
    for kind in np.unique(kinds).tolist():
        own = np.random.default_rng(seed).permutation(np.flatnonzero(kinds == kind))
        if len(own) < 2 * count:
            continue
        # This gives the detector that `fit(..., outliers=)` does, without fitting again.
        taught = detector.add(
            outliers=replace(outliers, ids=[outliers.ids[x] for x in own[:count]])
        )
        others = np.flatnonzero(kinds != kind)
        yield {
            "kind": kind,
            "before": _on_kinds(results[0], results[1], own[count:], others),
            "after": _on_kinds(taught.score(ordinary), taught.score(outliers), own[count:], others),
        }


def _on_kinds(ordinary: Result, outliers: Result, same: np.ndarray, others: np.ndarray) -> Row:
    row = {"auroc": auroc(ordinary.score, outliers.score[same])}
    row |= decisions.flag_rates(ordinary.p_value, outliers.p_value[same])
    if len(others):
        row["auroc_others"] = auroc(ordinary.score, outliers.score[others])
    return row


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
    rows = range(len(outliers))
    if not all(_mask_of(outliers, row) for row in rows):
        return None
    blank = np.zeros((len(ordinary), side, side), bool)
    return np.concatenate([blank, [_true_mask(outliers, row, (side, side)) for row in rows]])


def _true_mask(outliers: Inputs, row: int, shape: tuple[int, ...]) -> np.ndarray:
    with Image.open(str(_mask_of(outliers, row))) as mask:
        return (
            np.asarray(mask.convert("L").resize((shape[1], shape[0]), Image.Resampling.NEAREST)) > 0
        )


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
