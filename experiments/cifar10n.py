"""Finding people's wrong labels in CIFAR-10N, and training on them, on DINOv2 features."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax
from sklearn.metrics import average_precision_score, f1_score

import bnnood
from bnnood.training.objective import Batch, Objective
from bnnood.training.schedule import Schedule, train_on_schedule
from experiments.lib import common, label_rivals
from experiments.lib.cifar10n_labels import load_human_labels
from experiments.lib.feature_cache import embeddings_of
from experiments.lib.label_rivals import Found
from experiments.lib.named_data import load_named
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

CLASSES = 10
_BATCH_SIZE = 128
_LEARNING_RATE = 1e-3
_SHORT_RUNS = (1, 2, 3, 5, 8)
_VALIDATION_SHARE = 0.1


class Preset(NamedTuple):
    training: int
    test: int
    epochs: int = 15
    trained_on: tuple[str, ...] = ("clean", "aggre", "random1", "worst")
    with_cleanlab: bool = True


PRESETS = {"laptop": Preset(10_000, 2000), "paper": Preset(50_000, 10_000)}


class Task(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    test_features: np.ndarray
    test_labels: np.ndarray


class Network(nn.Module):
    deterministic: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        hidden = nn.Dropout(0.3, deterministic=self.deterministic)(nn.relu(nn.Dense(256)(x)))
        return nn.Dense(CLASSES)(hidden)


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    training, test = (load_named("cifar10", split, data_dir) for split in ("train", "test"))
    label_sets = load_human_labels(data_dir, training.labels)
    features = embeddings_of(training.images[: preset.training], out)
    test_features = embeddings_of(test.images[: preset.test], out)
    mean, spread = features.mean(axis=0), features.std(axis=0)
    rows = []
    for name, labels in label_sets.items():
        print(f"Labels: {name}", file=sys.stderr)
        task = Task(
            (features - mean) / spread,
            labels[: preset.training],
            label_sets["clean"][: preset.training],
            (test_features - mean) / spread,
            test.labels[: preset.test],
        )
        compute = partial(_compare, preset, task, name in preset.trained_on, seed)
        found = common.resumable(out / f"{name}.json", (preset, seed), compute)
        rows += [{"labels": name} | row for row in found]
    source = (
        f"CIFAR-10N's labels of the first {len(features):,} CIFAR-10 training images, and the "
        f"first {len(test_features):,} test images, as DINOv2-small features at 224 px"
    )
    text = "\n".join(table(rows) for table in (finding_table, certainty_table, training_table))
    common.write_results(out, text, rows, preset, seed, {"cifar10n": source})


def finding_table(rows: list[Row]) -> str:
    columns = {"labels": "labels", "method": "method", "f1": "F1", "precision": "average precision"}
    columns |= {"issues": "called issues", "estimated": "estimated wrong", "wrong": "truly wrong"}
    lines = over_seeds([row for row in rows if "issues" in row], ["labels", "method"])
    return markdown_table(lines, columns) + "\nIn %; mean ± standard deviation over the seeds.\n"


def certainty_table(rows: list[Row]) -> str:
    columns = {"labels": "labels", "ambiguous": "issues called ambiguous"}
    columns["right_if_confident"] = "suggestion right, if not"
    columns["right_if_ambiguous"] = "suggestion right, if ambiguous"
    return markdown_table(over_seeds([r for r in rows if "ambiguous" in r], ["labels"]), columns)


def training_table(rows: list[Row]) -> str:
    trained = [row for row in rows if "accuracy" in row]
    wide = [
        {"method": group[0]["method"]} | {row["labels"]: row["accuracy"] for row in group}
        for group in grouped(trained, ["seed", "method"])
    ]
    columns = {"method": "test accuracy"} | {row["labels"]: row["labels"] for row in trained}
    return markdown_table(over_seeds(wide, ["method"]), columns)


def _compare(preset: Preset, task: Task, trains: bool, seed: int) -> list[Row]:
    audit = bnnood.audit(task.features, task.labels, seed=seed)
    found = {"bnnood": Found(audit.label_doubt, audit.label_issue, audit.wrong_share)}
    predictions = label_rivals.held_out_predictions(task.features, task.labels, seed)
    for model, probabilities in predictions.items():
        if preset.with_cleanlab:
            found[f"cleanlab, {model}"] = label_rivals.by_cleanlab(probabilities, task.labels)
        found[f"differs, {model}"] = label_rivals.by_disagreement(probabilities, task.labels)
    rows = [{"method": method} | _scores(task, own) for method, own in found.items()]
    rows[0] |= _certainty(task, audit)
    if trains:
        doubted = {"regression": found["differs, regression"].is_issue, "audit": audit.label_issue}
        rows += _trainings(preset.epochs, task, doubted, seed)
    return rows


def _scores(task: Task, found: Found) -> Row:
    is_wrong = task.labels != task.truth
    row = {
        "issues": found.is_issue.mean(),
        "estimated": found.wrong_share,
        "wrong": is_wrong.mean(),
    }
    if is_wrong.any():
        row["f1"] = f1_score(is_wrong, found.is_issue)
        row["precision"] = average_precision_score(is_wrong, found.doubt)
    return {name: float(value) for name, value in row.items()}


def _certainty(task: Task, audit: bnnood.Audit) -> Row:
    is_right = (audit.suggested == task.truth)[audit.label_issue]
    is_ambiguous = audit.ambiguous[audit.label_issue]
    if np.array_equal(task.labels, task.truth) or len(np.unique(is_ambiguous)) < 2:
        return {}
    return {
        "ambiguous": float(is_ambiguous.mean()),
        "right_if_confident": float(is_right[~is_ambiguous].mean()),
        "right_if_ambiguous": float(is_right[is_ambiguous].mean()),
    }


def _trainings(epochs: int, task: Task, doubted: dict[str, np.ndarray], seed: int) -> list[Row]:
    start: Any = Network(deterministic=True).init(jax.random.key(seed), task.features[0])

    def plain(rows: np.ndarray, epochs: int) -> Any:
        data = {"input": task.features[rows], "target": task.labels[rows]}
        schedule = Schedule(epochs, _BATCH_SIZE, _BATCH_SIZE // 2, _LEARNING_RATE, weight_decay=0)
        key = jax.random.key(seed)
        return train_on_schedule(key, _CROSS_ENTROPY, start, data, None, schedule).params

    every = np.random.default_rng(seed).permutation(len(task.labels))
    bundl = partial(
        bnnood.train_bundl,
        *(_apply, start, task.features, task.labels),
        epochs=epochs,
        batch_size=_BATCH_SIZE,
        learning_rate=_LEARNING_RATE,
        seed=seed,
    )
    trained = {
        "train_bundl": bundl(),
        "cross-entropy": plain(every, epochs),
        "early stopping": plain(every, _best_length(plain, every, task, epochs)),
        "without the labels that the regression doubts": plain(~doubted["regression"], epochs),
        "without the audit's issues": plain(~doubted["audit"], epochs),
        "BUNDL as written, after the regression's": bundl(clean=~doubted["regression"]),
    }
    return [
        {"method": method, "accuracy": _accuracy(params, task.test_features, task.test_labels)}
        for method, params in trained.items()
    ]


def _best_length(plain: Callable[..., Any], every: np.ndarray, task: Task, most: int) -> int:
    """The number of epochs after which a held-out tenth of the noisy labels is best predicted."""
    held_out, rest = np.split(every, [round(_VALIDATION_SHARE * len(every))])
    check = (task.features[held_out], task.labels[held_out])
    lengths = [epochs for epochs in _SHORT_RUNS if epochs < most] + [most]
    return max(lengths, key=lambda epochs: _accuracy(plain(rest, epochs), *check))


def _accuracy(params: Any, features: np.ndarray, labels: np.ndarray) -> float:
    logits = Network(deterministic=True).apply(params, features)
    return float(np.mean(np.argmax(np.asarray(logits), axis=1) == labels))


def _apply(params: Any, key: jax.Array, x: jax.Array) -> Any:
    return Network().apply(params, x, rngs={"dropout": key})


def _losses(key: jax.Array, params: Any, batch: Batch) -> jax.Array:
    logits = _apply(params, key, batch["input"])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["target"])


_CROSS_ENTROPY = Objective("cross-entropy", _losses)

if __name__ == "__main__":
    common.main("cifar10n", run, PRESETS, __doc__)
