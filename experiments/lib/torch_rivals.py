"""The default on a plain PyTorch classifier, beside pytorch-ood's detectors on the same model."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_ood import detector as theirs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import bnnood
from bnnood.stats.metrics import auroc
from experiments.lib import common
from experiments.lib.image_tasks import Data
from experiments.lib.tables import Row
from experiments.lib.torch_classifier import Classifier, as_tensor

_BATCH = 100


class Stage(NamedTuple):
    """The inputs as they are at some depth, so that a detector of that depth skips the rest."""

    fitted: torch.Tensor
    tests: dict[str, torch.Tensor]

    def after(self, layer: Callable[[torch.Tensor], torch.Tensor]) -> "Stage":
        with torch.no_grad():
            tests = {name: _in_batches(layer, x) for name, x in self.tests.items()}
            return Stage(_in_batches(layer, self.fitted), tests)


def compare(model: Classifier, data: Data, fitted_count: int, out: Path, seed: int) -> list[Row]:
    """Every detector is fitted on the same training images, and none is tuned on outliers."""
    labels = torch.tensor(data.training["target"][:fitted_count]).long()
    tests = {name: as_tensor(images) for name, images in data.tests.items()}
    images = Stage(as_tensor(data.training["input"][:fitted_count]), tests)
    maps = images.after(model.blocks)
    stages = {"images": images, "maps": maps, "features": maps.after(model.pool)}
    stages["pooled maps"] = stages["features"].after(lambda x: x[..., None, None])

    works = {"default": partial(_default, model, images, labels, as_tensor(data.calibration), seed)}
    for name, (stage, make) in _rivals(model).items():
        works[name] = partial(_rival, make, stages[stage], labels, seed)
    rows = []
    for name, work in works.items():
        print(name, file=sys.stderr)
        settings = (repr(model), fitted_count, data.sources, seed)
        rows += common.resumable(out / f"{name}.json", settings, partial(_rows, name, work))
    with torch.no_grad():
        predicted = model.head(next(iter(stages["features"].tests.values()))).argmax(dim=1)
    accuracy = float(np.mean(predicted.numpy() == data.labels))
    return [row | {"accuracy": accuracy} for row in rows]


def _rivals(model: Classifier) -> dict[str, tuple[str, Callable[[], Any]]]:
    """With the library's defaults. Those that it lacks are from each method's paper."""
    head = model.head
    top = nn.Sequential(model.pool, head)
    as_is = nn.Identity()
    weights = (head.weight.detach(), head.bias.detach())
    of_logits = ("EnergyBased", "Entropy", "GEN", "KLMatching", "MaxLogit", "MaxSoftmax", "OpenMax")
    of_features = ("GMM", "KNN", "Mahalanobis", "RMD")
    with_head = ("fDBD", "LTS", "NCI", "NNGuide", "PNML", "SHE")
    of_head = (*of_logits, "GradNorm", "GradUncertainty")
    shaping = ("ASH", "ReAct", "SCALE", "VRA")
    return {
        **{name: ("features", partial(getattr(theirs, name), head)) for name in of_head},
        **{name: ("features", partial(getattr(theirs, name), as_is)) for name in of_features},
        **{name: ("features", partial(getattr(theirs, name), as_is, head)) for name in with_head},
        **{name: ("pooled maps", partial(getattr(theirs, name), as_is, top)) for name in shaping},
        "DICE": ("features", partial(theirs.DICE, as_is, *weights, p=0.9)),
        "ViM": ("features", partial(theirs.ViM, as_is, head.in_features // 2, *weights)),
        "RankFeat": ("maps", partial(theirs.RankFeat, as_is, top)),
        "ODIN": ("images", partial(theirs.ODIN, model)),
        "MahalanobisODIN": ("images", partial(theirs.MahalanobisODIN, model.embed)),
        "MultiMahalanobis": ("images", partial(theirs.MultiMahalanobis, list(model.blocks))),
        "Gram": (
            "images",
            partial(theirs.Gram, top, list(model.blocks), head.out_features, [1, 2, 3, 4, 5]),
        ),
    }


def _default(
    model: Classifier, images: Stage, labels: torch.Tensor, calibration: torch.Tensor, seed: int
) -> dict[str, np.ndarray]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Every draw of this model is the same")
        guard = bnnood.fit(images.fitted, labels, model=model, calibration=calibration, seed=seed)
    return {name: guard.score(x).score for name, x in images.tests.items()}


def _rival(
    make: Callable[[], Any], stage: Stage, labels: torch.Tensor, seed: int
) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    rival = make()
    if rival.requires_fit:
        rival.to("cpu").fit(DataLoader(TensorDataset(stage.fitted, labels), _BATCH))
    return {name: _in_batches(rival, x).numpy() for name, x in stage.tests.items()}


def _rows(method: str, work: Callable[[], dict[str, np.ndarray]]) -> list[Row]:
    (_, ordinary), *outliers = work().items()
    return [
        {"method": method, "outliers": name, "auroc": auroc(ordinary, np.nan_to_num(scores))}
        for name, scores in outliers
    ]


def _in_batches(function: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor) -> Any:
    return torch.cat([function(batch).detach() for batch in inputs.split(_BATCH)])
