"""Published models, each guarded as the manual says. It needs the `bench` extra.

Is an input's p-value the same alone and in any batch, and do the false alarms hold their level?
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import betabinom

import bnnood
from bnnood.data.images.image_files import find_images
from bnnood.runtime.errors import import_extra
from bnnood.stats.metrics import auroc
from experiments.lib import common
from experiments.lib.found_data import find_photographs
from experiments.lib.intent_sets import find_intent_sets
from experiments.lib.tables import Row, markdown_table

LEVEL = 0.05
_COMPARED = 14
_BATCH = 7
_FIRST_UNSEEN_DIGIT = 7
COLUMNS = {
    "model": "model",
    "mode": "runs",
    "difference": "largest change of a p-value",
    "false_alarms": "false alarms",
    "expected": "95% range",
    "caught": "caught",
    "auroc": "AUROC",
}


class Sizes(NamedTuple):
    fitted: int
    calibration: int
    ordinary: int
    outliers: int


class Preset(NamedTuple):
    photographs: Sizes = Sizes(120, 160, 200, 100)
    sentences: Sizes = Sizes(300, 400, 600, 200)
    rows: Sizes = Sizes(500, 300, 450, 500)


PRESETS = {"laptop": Preset()}


class Task(NamedTuple):
    """Each set is a list or an array of inputs."""

    fitted: Any
    calibration: Any
    ordinary: Any
    outliers: Any
    labels: Any = None
    """Of the fitted inputs."""


class Setup(NamedTuple):
    model: Any
    options: dict[str, Any]
    prepare: Callable[[list[Any]], Any] = list
    """From some inputs to what `fit` and `score` are given."""


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    import_extra("transformers", "bench")
    rng = np.random.RandomState(seed)
    folder = find_photographs(data_dir)[0]
    texts = find_intent_sets(data_dir)[0]
    photographs = _photographs(folder, preset.photographs, rng)
    sentences = _sentences(texts, preset.sentences, rng)
    digits = _digits(preset.rows, rng)
    cases: dict[str, tuple[Task, Callable[[], Setup]]] = {
        "torchvision's ResNet-18, with timm's weights": (photographs, _resnet),
        "DINOv2-small, by transformers": (photographs, _dinov2),
        "DistilBERT for SST-2, by transformers": (sentences, _distilbert),
        "MiniLM, as Xenova's quantised ONNX file": (sentences, _quantised),
        "a scaler and a forest, by scikit-learn": (digits, partial(_forest, digits, None)),
        "the same, converted by skl2onnx": (digits, partial(_forest, digits, out)),
        "the same table, with no model": (digits, lambda: Setup(None, {}, np.array)),
    }
    rows = []
    for number, (name, (task, setup)) in enumerate(cases.items()):
        measure = partial(_measure, name, task, setup, out / "guard.safetensors", seed)
        rows += common.resumable(out / f"model-{number}.json", (preset, seed, name), measure)
    sources = {
        "photographs": f"{folder.name}, with its last two classes as outliers",
        "sentences": "BANKING77-OOS, with its out-of-domain questions as outliers",
        "rows": "scikit-learn's digits, with 7, 8 and 9 as outliers",
    }
    common.write_results(out, table(rows), rows, preset, seed, sources)


def table(rows: list[Row]) -> str:
    return markdown_table(rows, COLUMNS) + "\nIn %, at a per-input rate of 5%.\n"


def _measure(name: str, task: Task, setup: Callable[[], Setup], path: Path, seed: int) -> list[Row]:
    model, options, prepare = setup()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", bnnood.BnnoodWarning)
        calibration = prepare(task.calibration)
        fitted = bnnood.fit(
            prepare(task.fitted), model=model, calibration=calibration, seed=seed, **options
        )
    fitted.save(path)
    detector = bnnood.load(path, model=model)
    usual, unusual = (detector.score(prepare(x)) for x in (task.ordinary, task.outliers))

    few = list(task.ordinary[:_COMPARED])
    oddest = task.outliers[unusual.score.argmax()]
    batchings = (
        [[one] for one in few],
        [few[start : start + _BATCH] for start in range(0, _COMPARED, _BATCH)],
        [[*few, oddest]],
    )
    p_values = [
        np.concatenate([detector.score(prepare(batch)).p_value for batch in batches])[:_COMPARED]
        for batches in batchings
    ]
    # One calibration set has a rate of its own, which follows a beta law about the level.
    size, count = len(detector.calibration_scores), len(usual.score)
    reachable = int(LEVEL * (size + 1))
    low, high = 100 * np.array(betabinom(count, reachable, size + 1 - reachable).interval(0.95))
    runs_alone = any("one input at a time" in str(warning.message) for warning in said)
    row = {
        "model": name,
        "mode": "alone" if runs_alone else "in batches",
        "difference": float(np.abs(p_values - usual.p_value[:_COMPARED]).max()),
        "false_alarms": float(usual.flag(alpha=LEVEL).mean()),
        "expected": f"{low / count:.1f} to {high / count:.1f}",
        "caught": float(unusual.flag(alpha=LEVEL).mean()),
        "auroc": auroc(usual.score, unusual.score),
    }
    return [row]


def _task(ordinary: Any, outliers: Any, sizes: Sizes, rng: np.random.RandomState) -> Task:
    ends = np.cumsum(sizes[:3])
    chosen = np.split(rng.permutation(ordinary)[: ends[-1]], ends[:-1])
    return Task(*(x.tolist() for x in (*chosen, rng.permutation(outliers)[: sizes.outliers])))


def _photographs(folder: Path, sizes: Sizes, rng: np.random.RandomState) -> Task:
    names = find_images(folder)
    classes = np.array([name.split("/")[0] for name in names])
    is_new = np.isin(classes, np.unique(classes)[-2:])
    paths = np.array([str(folder / name) for name in names])
    return _task(paths[~is_new], paths[is_new], sizes, rng)


def _sentences(folder: Path, sizes: Sizes, rng: np.random.RandomState) -> Task:
    files = (folder / "train" / "seq.in", folder / "ood-oos" / "test" / "seq.in")
    ordinary, outliers = (np.unique(file.read_text("utf-8").splitlines()) for file in files)
    return _task(ordinary, outliers, sizes, rng)


def _digits(sizes: Sizes, rng: np.random.RandomState) -> Task:
    from sklearn.datasets import load_digits

    rows, labels = load_digits(return_X_y=True)
    is_new = labels >= _FIRST_UNSEEN_DIGIT
    numbers = _task(np.flatnonzero(~is_new), np.flatnonzero(is_new), sizes, rng)
    return Task(*(np.float32(rows[own]) for own in numbers[:4]), labels=labels[numbers.fitted])  # type: ignore[misc]


def _resnet() -> Setup:
    import torchvision
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    imagenet = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
    return Setup(model, {"image_size": 224} | imagenet)


def _dinov2() -> Setup:
    from transformers import AutoModel

    return Setup(AutoModel.from_pretrained("facebook/dinov2-small"), {})


def _distilbert() -> Setup:
    from transformers import AutoModelForSequenceClassification

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    return Setup(AutoModelForSequenceClassification.from_pretrained(name), {}, _tokeniser(name))


def _quantised() -> Setup:
    from huggingface_hub import hf_hub_download

    name = "Xenova/all-MiniLM-L6-v2"
    return Setup(hf_hub_download(name, "onnx/model_quantized.onnx"), {}, _tokeniser(name))


def _tokeniser(name: str) -> Callable[[list[str]], Any]:
    """It pads each call's sentences to their longest."""
    from transformers import AutoTokenizer

    return partial(AutoTokenizer.from_pretrained(name), padding=True, return_tensors="np")


def _forest(task: Task, converted_in: Path | None) -> Setup:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(random_state=0))
    pipeline.fit(task.fitted, task.labels)
    if converted_in is None:
        return Setup(pipeline, {}, np.array)
    converted = import_extra("skl2onnx", "bench").to_onnx(pipeline, task.fitted[:1])
    (converted_in / "forest.onnx").write_bytes(converted.SerializeToString())
    return Setup(converted_in / "forest.onnx", {}, np.array)


if __name__ == "__main__":
    common.main("real_models", run, PRESETS, __doc__)
