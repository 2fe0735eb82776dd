"""bnnood beside pytorch-ood, which the `bench` extra installs.

Do our post-hoc scores rank inputs as theirs do? And how does the default compare with their
detectors, on a classifier that was trained in plain PyTorch?
"""

from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy.stats import spearmanr

from bnnood.nn.sampler import sample_chunks
from bnnood.ood.averaging import reference_outputs
from bnnood.ood.contract import Reference, keys_of
from bnnood.ood.methods import METHODS
from bnnood.runtime.errors import import_extra
from bnnood.stats.metrics import auroc
from experiments.lib import common, image_presets
from experiments.lib.bench import Bench
from experiments.lib.image_tasks import CIFAR10, MNIST_CLASSES, Data, load_task
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds


class Preset(NamedTuple):
    agreement: image_presets.Preset = image_presets.LAPTOP[MNIST_CLASSES]
    widths: tuple[int, ...] = (24, 48, 96)
    epochs: int = 5
    fitted: int = 10_000
    test_images: int = 1000


PRESETS = {"laptop": Preset()}
COLUMNS = {"method": "method", "rank": "Spearman", "ours": "our AUROC", "theirs": "their AUROC"}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    import_extra("pytorch_ood", "bench")
    from experiments.lib import torch_classifier, torch_rivals

    digits = load_task(preset.agreement.task, data_dir, preset.agreement.test_images, seed)
    rows = _agreement(preset.agreement, digits, out, seed)
    data = load_task(CIFAR10, data_dir, preset.test_images, seed)
    images, labels = data.training["input"], data.training["target"]
    model = torch_classifier.trained_classifier(
        images, labels, preset.widths, preset.epochs, seed, out.parent / "networks"
    )
    rows += torch_rivals.compare(model, data, preset.fitted, out, seed)
    sources = data.sources | {f"agreement, {name}": text for name, text in digits.sources.items()}
    common.write_results(out, f"{table(rows)}\n{rivals(rows)}", rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    return markdown_table([row for row in rows if "rank" in row], COLUMNS)


def rivals(rows: list[Row]) -> str:
    means = over_seeds([row for row in rows if "outliers" in row], ["method", "outliers"])
    lines = []
    for own in grouped(means, ["method"]):
        aurocs = {row["outliers"]: row["auroc"] for row in own}
        lines.append({"method": own[0]["method"]} | aurocs | {"mean": np.mean([*aurocs.values()])})
    lines.sort(key=lambda line: -line["mean"])
    text = markdown_table(lines, {field: field for field in lines[0]})
    return f"{text}\nAUROC in %. The classifier's accuracy is {means[0]['accuracy']:.1%}.\n"


def _agreement(preset: image_presets.Preset, data: Data, out: Path, seed: int) -> list[Row]:
    import torch
    from pytorch_ood import detector

    encoder = Bench(preset, data, out, seed).plain_network()
    model, inputs = encoder.model(), np.concatenate(list(data.tests.values()))
    reference = Reference(data.training["input"], data.training["target"], data.validation["input"])
    names = ("entropy", "max-probability", "energy", "mahalanobis", "relative-mahalanobis")
    key = jax.random.key(seed)
    states = {name: METHODS[name].fit(key, model, reference) for name in (*names, "knn", "vim")}
    chunks = sample_chunks(model, keys_of(states["knn"]), inputs)
    draws = jax.tree.map(lambda *leaves: np.concatenate(leaves), *chunks)
    fitted, classes = reference_outputs(model, states["knn"], reference)

    bank, labels = torch.tensor(fitted.embedding), torch.tensor(classes).long()
    features, logits = torch.tensor(draws.embedding[:, 0]), torch.tensor(draws.logits[:, 0])
    kernel, bias = (torch.tensor(np.array(encoder.params["head"][x])) for x in ("kernel", "bias"))
    principal = -np.diff(states["vim"].residual.shape).item()
    theirs = {
        "entropy": detector.Entropy(None).predict_logits(logits.double()),
        "max-probability": detector.MaxSoftmax(None).predict_logits(logits.double()),
        "energy": detector.EnergyBased(None).predict_logits(logits),
    } | {
        name: other.fit_features(bank, labels).predict_features(features)
        for name, other in {
            "mahalanobis": detector.Mahalanobis(None),
            "relative-mahalanobis": detector.RMD(None),
            "knn": detector.KNN(None, k=len(states["knn"].neighbours.weights)),
            "vim": detector.ViM(None, principal, kernel.T, bias),
        }.items()
    }
    rows = []
    for name, state in states.items():
        both = {
            "ours": METHODS[name].score(state, draws),
            "theirs": np.asarray(theirs[name].detach()),
        }
        row = {who: auroc(*np.split(scores, [len(data.labels)])) for who, scores in both.items()}
        rows.append({"method": name, "rank": f"{spearmanr(*both.values())[0]:.4f}"} | row)
    return rows


if __name__ == "__main__":
    common.main("baseline_check", run, PRESETS, __doc__)
