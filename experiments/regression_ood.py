"""Unfamiliar inputs to a regression, where no class probabilities exist. The data are simulated."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.features.network import NetworkSource
from bnnood.nn.networks import MLP
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.ood.contract import Reference, fix_keys, keys_of
from bnnood.ood.fitting.split import calibrate
from bnnood.ood.methods import arht_paper, ensemble, kendall_gal, mc_dropout
from bnnood.runtime.binding import bind
from bnnood.stats.conformal import conformal_p_values
from bnnood.training import tasks
from bnnood.training.job import Job
from bnnood.training.recipe import Recipe
from bnnood.training.schedule import Schedule
from experiments.lib import common
from experiments.lib.detection_measures import Ranked, detection_rows
from experiments.lib.detection_tables import overview
from experiments.lib.tables import Row, markdown_table, over_seeds

SENSORS, FACTORS, NOISE = 10, 4, 0.1
METHODS = ("default", "arht-paper", "mahalanobis", "knn")
DRAWS = 20


class Preset(NamedTuple):
    training: int
    held_out: int
    """For validation, for calibration and for each test set."""
    epochs: int
    widths: tuple[int, ...] = (128, 64)


PRESETS = {"laptop": Preset(8000, 1000, 30), "paper": Preset(50_000, 5000, 100, (256, 128))}


def simulate(rng: np.random.Generator, count: int, fault: str = "ordinary") -> dict[str, Any]:
    """Ten sensors that see four hidden factors, and a target that is not linear in those."""
    factors = rng.normal(size=(count, FACTORS))
    factors *= 2 if fault == "wider" else 1
    factors[:, 0] += 3 if fault == "shifted" else 0
    mixing = np.random.RandomState(0).normal(size=(FACTORS, SENSORS)) / FACTORS**0.5
    inputs = factors @ mixing + 0.2 * rng.normal(size=(count, SENSORS))
    if fault == "two swapped":
        inputs[:, :2] = inputs[:, 1::-1]
    if fault == "one dead":
        inputs[:, 2] = 0
    first, second, third, fourth = factors.T
    target = np.sin(first * second) + (third**2 - 1) / 2 + fourth / 2
    target += NOISE * rng.normal(size=count)
    return {"input": np.float32(inputs), "target": np.float32(target)}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    rng = np.random.default_rng(seed)
    training = simulate(rng, preset.training)
    validation, calibration, test = (simulate(rng, preset.held_out) for _ in range(3))
    faults = ("wider", "shifted", "two swapped", "one dead")
    tests = {"sensors": test["input"]}
    tests |= {fault: simulate(rng, preset.held_out, fault)["input"] for fault in faults}
    train_key, key = jax.random.split(jax.random.key(seed))
    network = MLP(1, variational=True, widths=preset.widths)
    recipe = Recipe(Schedule(preset.epochs, 128, 64, learning_rate=5e-3))

    def job(name: str) -> Job:
        return Job(train_key, network, training, validation, recipe, out / f"{name}.safetensors")

    fixed_noise = partial(tasks.regression, noise=NOISE)
    with_dropout = job("kendall-gal").plain(dropout=mc_dropout.RATE, outputs=2)
    encoders = {
        "bayesian": job("bayesian").train(fixed_noise),
        "ensemble": ensemble.train(job("ensemble"), fixed_noise),
        "kendall-gal": with_dropout.train(kendall_gal.regression),
    }
    reference = Reference(training["input"], None, validation["input"])
    own_networks = {"arht-paper": arht_paper.tailor(job("arht-paper")).train(fixed_noise)}
    rows = []
    for method in METHODS:
        embeddings = _WithoutLogits(
            conversion=Conversion("embedding", (SENSORS,)),
            architecture="mlp",
            trained=own_networks.get(method, encoders["bayesian"]),
        )
        detector = calibrate(key, embeddings, method, reference, calibration["input"])
        rows += detection_rows({name: detector.score(x) for name, x in tests.items()}, None)
    for name, encoder in encoders.items():
        model = encoder.model()
        drawn = {"keys": fix_keys(key, model, DRAWS)}
        keys = keys_of(ensemble.fit(key, model, reference) if name == "ensemble" else drawn)
        predict, method = partial(_predict, model, keys), f"variance, {name}"
        results = {n: _result(method, predict, x, calibration["input"]) for n, x in tests.items()}
        rows += detection_rows(results, None)
        error = np.mean(np.square(predict(test["input"])[0] - test["target"]))
        rows.append({"network": name, "explained": float(1 - error / test["target"].var())})
    source = f"simulated: {SENSORS} sensors of {FACTORS} factors, {preset.training:,} rows to fit"
    common.write_results(out, table(rows), rows, preset, seed, {"sensors": source})


def table(rows: list[Row]) -> str:
    fits = over_seeds([row for row in rows if "network" in row], ["network"])
    columns = {"network": "network", "explained": "variance explained, %"}
    return f"{overview(rows)}\n{markdown_table(fits, columns)}"


class _WithoutLogits(NetworkSource):
    """A regression's output is not a logit, so the methods see only the embedding."""

    @cached_property
    def model(self) -> Model:
        whole = super().model
        return Model(bind(_drop_logits, whole.apply), whole.draw)


def _drop_logits(apply: Callable[..., Output], drawn: Any, x: jax.Array) -> Output:
    return apply(drawn, x)._replace(logits=None)


def _predict(model: Model, keys: jax.Array, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictive mean and variance. A second output is the noise's log variance."""
    outputs = np.concatenate([chunk.logits for chunk in sample_chunks(model, keys, inputs)])
    noise = np.exp(np.float64(outputs[..., 1:])).sum(axis=-1).mean(axis=1)
    return outputs[..., 0].mean(axis=1), outputs[..., 0].var(axis=1) + noise


def _result(method: str, predict: Any, inputs: np.ndarray, calibration: np.ndarray) -> Ranked:
    scores = predict(inputs)[1]
    ordinary = predict(calibration)[1]
    return Ranked(method, scores, conformal_p_values(scores, ordinary), ordinary)


if __name__ == "__main__":
    common.main("regression_ood", run, PRESETS, __doc__)
