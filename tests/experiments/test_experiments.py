"""The experiments at a tiny size, on simulated stand-ins for the named data sets."""

import json

import numpy as np
import pytest
from spoilers import miscalibrated, score_noise
from synthetic import static, stripes

from bnnood.features import pretrained
from bnnood.nn.networks import rebuild_network
from bnnood.ood.methods import METHODS
from bnnood.training.job import Job
from experiments import (
    ablation,
    arht_network,
    batch_shift,
    cifar10_ood,
    error_rates,
    pretrained_ood,
    regression_ood,
    retinopathy,
)
from experiments.lib import common, detection, hard_cases, publishing
from experiments.lib.image_presets import LAPTOP, paper
from experiments.lib.image_tasks import CIFAR10, MNIST, MNIST_CLASSES, OMNIGLOT, SVHN, load_task
from experiments.lib.named_data import load_named
from experiments.speed.tables import ratios
from experiments.speed.work import INT8

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path):
    def write(ordinary, outliers):
        for split, seed in (("train", 0), ("test", 1)):
            images, labels = stripes(160, seed, side=32)
            np.savez(tmp_path / f"{ordinary}_{split}.npz", image=images, label=labels)
        for name in outliers:
            arrays = {"image": static(40, 0, side=28)[..., :1], "label": np.zeros(40)}
            np.savez(tmp_path / f"{name}_test.npz", **arrays, source="static")
        return tmp_path

    return write


def shortened(preset, **changes):
    schedule = preset.recipe.schedule._replace(epochs=2, batch_size=16, micro_batch_size=8)
    recipe = preset.recipe._replace(schedule=schedule)
    return preset._replace(**{"recipe": recipe, "schedules": {}, "test_images": 40} | changes)


def tiny(preset, **changes):
    return shortened(preset, network={"name": "cnn", "channels": (4,), "width": 8}, **changes)


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def test_cifar10_ood_gives_the_same_table_from_its_saved_network(data, tmp_path):
    folder, presets = data("cifar10", CIFAR10.outliers), (tiny(*cifar10_ood.PRESETS["laptop"]),)
    for out in ("first", "second"):
        detection.run(presets, folder, tmp_path / out, 0)
    assert len(list((tmp_path / "networks").iterdir())) == 2  # One is arht-paper's own.
    results = results_in(tmp_path / "first")
    assert results["rows"] == results_in(tmp_path / "second")["rows"]
    scored = [row for row in results["rows"] if "auroc" in row]
    assert len({(row["method"], row["ood_data"]) for row in scored}) == 16
    assert min(row["auroc"] for row in scored if row["method"] == "default") > 0.95
    assert results["data"]["cifar10: svhn"] == "static"
    assert "fewer draws" in (tmp_path / "first" / "table.md").read_text()
    assert (tmp_path / "first" / "cifar10_scores.png").exists()


def default_aurocs(folder):
    rows = results_in(folder)["rows"]
    return [row["auroc"] for row in rows if row.get("method") == "default"]


def test_a_scorer_that_returns_noise_shows_in_the_image_studies(data, tmp_path, monkeypatch):
    score_noise(monkeypatch)
    preset = tiny(*cifar10_ood.PRESETS["laptop"], methods=("default",))
    detection.run((preset,), data("cifar10", CIFAR10.outliers), tmp_path / "out", 0)
    assert max(default_aurocs(tmp_path / "out")) < 0.75


def test_the_paper_preset_trains_and_separates(data, tmp_path):
    preset = shortened(paper(MNIST), methods=("default",))
    detection.run((preset,), data("mnist", MNIST.outliers), tmp_path / "out", 0)
    assert min(default_aurocs(tmp_path / "out")) > 0.95


@pytest.mark.parametrize(
    ("fault", "is_kept", "has_power"),
    [(None, True, True), ("noise", True, False), ("miscalibrated", False, True)],
)
def test_the_error_rate_study_can_fail(fault, is_kept, has_power, tmp_path, monkeypatch):
    images, labels = stripes(1500, seed=0, side=8)
    np.savez(tmp_path / "mnist_train", image=images, label=labels)
    np.savez(tmp_path / "fashion_mnist_test", image=static(100, 0, side=8), label=np.zeros(100))
    if fault == "noise":
        score_noise(monkeypatch)
    if fault == "miscalibrated":
        monkeypatch.setattr("bnnood.fit", miscalibrated())
    hard_case = {"case": "none", "false_alarms": 0.0}
    monkeypatch.setattr(error_rates, "_hard_cases", lambda preset, seed: [hard_case])
    preset = error_rates.Preset(fits=5, fitted=200, tested=100, encoder="cnn", epochs=1)
    error_rates.run(preset, tmp_path, tmp_path / "out", 0)
    lines = error_rates.summarise(results_in(tmp_path / "out")["rows"])
    assert len(lines) == 10
    assert all(line["verdict"] == "kept" for line in lines) == is_kept
    assert (lines[-1]["power"] > 0.9) == has_power


@pytest.mark.parametrize(
    ("case", "least_naive"),
    [("time order, memory 0.9", 3 * hard_cases.LEVEL), ("near copies, 50 of each row", 0.3)],
)
def test_a_hard_case_breaks_the_naive_calibration_alone(case, least_naive):
    row = hard_cases.one_fit(case, 2000, batches=10, seed=0)
    assert row["naive"] > least_naive
    assert row["false_alarms"] < 0.15
    assert row["caught"] > 0.9


def test_the_ablation_ends_at_the_network_that_arht_paper_trains():
    written = rebuild_network(paper(MNIST).network | {"outputs": 10})
    job = Job(None, written, None, None, paper(MNIST).recipe)
    changes = {name: x for change in arht_network.CHANGES.values() for name, x in change.items()}
    assert METHODS["arht-paper"].tailor(job) == job._replace(network=written.clone(**changes))


def test_held_out_classes_and_test_alphabets_are_never_fitted(tmp_path):
    labels = np.arange(250) % 10
    images = np.arange(250, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((32, 32, 1), np.uint8)
    for name in ("mnist_train", "mnist_test", "fashion_mnist_test", "omniglot_train", "svhn_test"):
        np.savez(tmp_path / name, image=images, label=labels)

    def numbers(task):
        split = load_task(task, tmp_path, None, 0)
        parts = (split.training["input"], split.validation["input"], split.calibration)
        return [x[:, 0, 0, 0] for x in (np.concatenate(parts), *split.tests.values())]

    fitted, ordinary, outliers = numbers(MNIST_CLASSES)
    assert (max(fitted % 10), max(ordinary % 10), min(outliers % 10)) == (5, 5, 6)
    fitted, ordinary, *_ = numbers(SVHN._replace(outliers=()))
    assert max(fitted) + 1 == min(ordinary)
    fitted, ordinary, *_ = numbers(OMNIGLOT)
    assert sorted([*fitted, *ordinary]) == list(range(6, 256))  # Inverted, and none in both.


def test_retinopathy_keeps_patients_apart_and_finds_a_plain_disease(tmp_path, tiny_hub):
    images, eyes = stripes(140, 0)
    grades, patients = np.where(np.arange(140) % 7, 0, 2), np.arange(140) // 2
    images[grades > 0] = static(20, 0)
    np.savez(tmp_path / "drd_train", image=images, label=grades, eye=eyes, patient=patients)
    preset = retinopathy.PRESETS["laptop"]._replace(splits=1, healthy=(31, 15, 25, 21), diseased=15)
    preset = preset._replace(trained=tiny(preset.trained, methods=("default",)))
    parts = retinopathy.split_by_patient(load_named("drd", "train", tmp_path), preset, [0])
    sets = [set(patients[part]) for part in parts]
    assert len(set.union(*sets)) == sum(map(len, sets))
    retinopathy.run(preset, tmp_path, tmp_path / "out", 0)
    trained, frozen = results_in(tmp_path / "out")["rows"]
    assert frozen["encoder"] == "DINOv2, pretrained"
    assert min(trained["auroc"], frozen["auroc"]) > 0.95


def test_regression_ood_fits_its_task_and_finds_a_shift(tmp_path):
    regression_ood.run(regression_ood.Preset(4000, 200, 20, (64, 32)), None, tmp_path, 0)
    rows = results_in(tmp_path)["rows"]
    assert min(row["explained"] for row in rows if "network" in row) > 0.3
    shifted = {row["method"]: row["auroc"] for row in rows if row.get("ood_data") == "shifted"}
    assert len(shifted) == 7
    assert shifted["default"] > 0.8


def test_batch_shift_and_ablation_share_a_network(data, tmp_path):
    folder, setting = data("mnist", MNIST.outliers), tiny(LAPTOP[MNIST])
    preset = batch_shift.PRESETS["laptop"]._replace(classifier=setting, trials=5, sizes=(10,))
    batch_shift.run(preset._replace(calibration_runs=19), folder, tmp_path / "shift", 0)
    turned = {row["test"]: row["turned"] for row in results_in(tmp_path / "shift")["rows"]}
    assert [turned[test] for test in batch_shift.OWN_P_VALUES] == [1, 1, 1]
    ablation.run(ablation.Preset((setting,), 1, {"n2": (2,)}, ()), folder, tmp_path / "views", 0)
    found = {row["setting"]: row["auroc"] for row in results_in(tmp_path / "views")["rows"]}
    assert min(found["all"], found["channels alone"], found["without margin"]) > 0.95
    assert "n2 = 2" in found
    assert len(list((tmp_path / "networks").glob("*-bayesian-*"))) == 1


def test_published_tables_give_the_mean_and_spread_over_seeds(tmp_path):
    block = "before\n<!-- lib.detection_tables.overview of study-laptop -->\nstale\n<!-- end -->\n"
    (tmp_path / "docs").mkdir()
    for page in ("README.md", "docs/results.md"):
        (tmp_path / page).write_text(f"{block}<!-- runs -->\n<!-- end -->\n")
    for seed, auroc in enumerate((0.8, 0.9, 1.0)):
        row = {"in_data": "a", "ood_data": "b", "method": "m", "false_alarm_rate": 0.05}
        out = tmp_path / f"study-laptop-{seed}"
        common.write_results(out, "", [row | {"auroc": auroc}], 0, seed, {"a": "toy data"})
    publishing.publish(list(tmp_path.glob("study-*")), tmp_path)
    page = (tmp_path / "docs" / "results.md").read_text()
    assert "| m | 90.0 ± 10.0 | 5.0 ± 0.0 |" in page
    assert "| `study` | 0, 1, 2 |" in page
    assert "toy data" in page
    assert "stale" not in page


def test_pretrained_ood_encodes_each_image_once(data, tmp_path, monkeypatch, tiny_hub):
    folder = data("cifar10", pretrained_ood.TEST_SETS[1:])
    encode = pretrained.Backbone.encode
    encoded = []

    def counting(backbone, images):
        encoded.append(len(images))
        return encode(backbone, images)

    monkeypatch.setattr(pretrained.Backbone, "encode", counting)
    pretrained_ood.run(pretrained_ood.Preset(100, 20), folder, tmp_path / "out", 0)
    assert sum(encoded) == 100 + 20 + 20  # The three outlier sets are the same.
    assert min(default_aurocs(tmp_path / "out")) > 0.8


def test_speed_ratios_are_to_the_fastest_floating_point_peer():
    seconds = {
        "matmul": {"bnnood": [2], "eager": [1]},
        "jpeg_embeddings": {"bnnood": [2, 9, 1], "eager": [8], "ONNX Runtime": [6], INT8: [1]},
        "jpeg_scores": {"bnnood": [3]},
        "score_default": {"bnnood": [1]},
        "bundl_deepsoz": {"bnnood": [2], "eager": [4]},
        "bundl_cnn-blstm": {"bnnood": [2], "eager": [5], "compiled": [3]},
    }
    rows = [
        {"work": work, "side": side, "count": 5, "seconds": own}
        for work, sides in seconds.items()
        for side, own in sides.items()
    ]
    expected = {"matmul": 0.5, "jpeg_embeddings": 3, "jpeg_scores": 2, "bundl_step": 1.5}
    assert ratios(rows) == pytest.approx(expected)
