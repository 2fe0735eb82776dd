"""Do our post-hoc scores rank inputs as pytorch-ood's do? It needs the `bench` extra."""

from pathlib import Path

import jax
import numpy as np
from scipy.stats import spearmanr

from bnnood import BnnoodError
from bnnood.nn.sampler import sample_chunks
from bnnood.ood.averaging import reference_outputs
from bnnood.ood.contract import Reference, keys_of
from bnnood.ood.methods import METHODS
from bnnood.stats.metrics import auroc
from experiments.lib import common
from experiments.lib.bench import Bench
from experiments.lib.image_presets import LAPTOP, Preset
from experiments.lib.image_tasks import MNIST_CLASSES, load_task
from experiments.lib.tables import Row, markdown_table

PRESETS = {"laptop": LAPTOP[MNIST_CLASSES]}
COLUMNS = {"method": "method", "rank": "Spearman", "ours": "our AUROC", "theirs": "their AUROC"}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    try:
        import torch
        from pytorch_ood import detector
    except ImportError as error:
        raise BnnoodError('This check needs the bench extra: pip install ".[bench]".') from error
    data = load_task(preset.task, data_dir, preset.test_images, seed)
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
    common.write_results(out, table(rows), rows, preset, seed, data.sources)


def table(rows: list[Row]) -> str:
    return markdown_table(rows, COLUMNS)


if __name__ == "__main__":
    common.main("baseline_check", run, PRESETS, __doc__)
