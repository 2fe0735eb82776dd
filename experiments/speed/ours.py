"""bnnood's side: the code that its commands run, on simulated inputs and untrained weights."""

import warnings
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

import bnnood
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.networks import classifier_for, initial_params
from bnnood.eeg.training.clips import CLIP_SECONDS
from bnnood.eeg.training.fixed_channels import default_schedule
from bnnood.features.network import NetworkSource
from bnnood.nn.layers import Params
from bnnood.nn.networks import NETWORKS
from bnnood.nn.sampler import Output
from bnnood.nn.trained import TrainedNetwork
from bnnood.noisy import objectives
from bnnood.ood.methods import arht_paper
from bnnood.runtime.devices import replicate
from bnnood.runtime.storage import to_tree
from bnnood.stats.moments import accumulate
from bnnood.training import tasks
from bnnood.training.objective import Batch, Objective
from bnnood.training.recipe import default_recipe
from bnnood.training.schedule import Schedule, make_optimizer
from bnnood.training.step import TrainState, make_step, shard, terms_of
from bnnood.training.variational import elbo
from experiments.lib.untrained import (
    CLASSES,
    random_images,
    random_key,
    untrained_lenet,
    untrained_network,
)
from experiments.speed import our_encoder
from experiments.speed.work import Case, Task, Timed

Random = np.random.Generator
_TRAINING_SIZE = 50_000


def prepare(task: Task) -> Timed:
    kind, _, variant = task.work.partition("_")
    if kind == "dinov2":
        return our_encoder.decoded(task)
    if task.work == "jpeg_detail":
        return our_encoder.in_detail(task)
    if kind == "jpeg":
        return our_encoder.from_files(task)
    return _KINDS[kind](variant, task.scale, np.random.default_rng(task.seed))


def _matmul(_: str, scale: int, rng: Random) -> Timed:
    matrix, count = rng.standard_normal((2048, 2048), np.float32), 10 * scale
    placed = jax.device_put(matrix)

    def run() -> None:
        for _ in range(count):
            (placed @ placed).block_until_ready()

    return Timed(run, {"matrix": matrix, "expected": matrix[:4] @ matrix}, count)


def _score(method: str, scale: int, rng: Random) -> Timed:
    name, count = (method, 8192) if method == "default" else ("arht-paper", 256)
    changes = arht_paper.IMAGE_CHANGES if method == "tailored" else {}
    detector = untrained_lenet(name, rng, changes=changes)
    images = random_images(rng, scale * count)
    assert isinstance(detector.source, NetworkSource)
    assert detector.source.trained is not None
    case = _image_case(detector.source.trained, images)
    if name == "arht-paper":
        case |= _paper_case(detector.state)
    return Timed(lambda: detector.score(images), case, len(images))


def _paper_case(state: arht_paper.PaperState) -> Case:
    return {"reference": to_tree(state.reference), "ridges": state.ridges}


def _statistic(_: str, scale: int, rng: Random) -> Timed:
    spreads = np.geomspace(0.05, 3, 84, dtype=np.float32)
    mixing = np.linalg.qr(rng.standard_normal((84, 84), np.float32))[0] * spreads[:, None]
    reference = accumulate(None, rng.standard_normal((5000, 84)) @ mixing)
    draws = rng.standard_normal((1024 * scale, 300, 84), np.float32) @ mixing
    state = arht_paper.PaperState(np.empty(0), 0.01 * arht_paper.RIDGE_STEPS, reference)
    expected = arht_paper.score(state, Output(draws[:4]))
    case = _paper_case(state) | {"draws": draws, "expected": expected}
    return Timed(lambda: arht_paper.score(state, Output(draws)), case, len(draws))


def _train(name: str, scale: int, rng: Random) -> Timed:
    encoder = untrained_network(NETWORKS[name](CLASSES, variational=True), rng)
    images = random_images(rng, 128)
    recipe = default_recipe(np.broadcast_to(images[0], (_TRAINING_SIZE, *images.shape[1:])))
    task = tasks.classification(tasks.predictor(encoder.network, encoder.scaling, None))
    objective = elbo(task, _TRAINING_SIZE, beta=recipe.beta)
    count = scale * (80 if name == "lenet" else 20)
    batch = {"input": images, "target": np.arange(128) % CLASSES}
    case = _image_case(encoder, images) | batch | {"kl_weight": recipe.beta / _TRAINING_SIZE}
    return Timed(_steps(objective, encoder.params, batch, recipe.schedule, count), case, count)


def _bundl(name: str, scale: int, rng: Random) -> Timed:
    schedule, count = default_schedule(name, 1000), 15 * scale
    shape = (schedule.batch_size, CLIP_SECONDS)
    clips = rng.standard_normal((*shape, len(ELECTRODES), 200), np.float32)
    batch = {"input": clips, "label": np.float32(rng.random(shape) < 0.3)}
    batch["weight"] = np.ones(shape, np.float32)
    classifier, key = classifier_for(name, ELECTRODES), random_key(rng)
    params = initial_params(key, name, ELECTRODES, clips)
    with nn.intercept_methods(_skip_dropout):
        logits = jax.jit(
            lambda x: classifier.head(params, key, classifier.trunk(params, None, x)[0])
        )
        case = batch | {"params": params, "expected": logits(clips[:1]).logits[None]}
    objective = objectives.bundl(classifier, "over")
    return Timed(_steps(objective, params, batch, schedule, count), case, count)


def _row(_: str, scale: int, rng: Random) -> Timed:
    labels = rng.integers(0, CLASSES, 5500)
    centres = 0.3 * rng.standard_normal((CLASSES, 384), np.float32)
    bank, new = np.split(centres[labels] + rng.standard_normal((5500, 384), np.float32), [5000])
    with warnings.catch_warnings(action="ignore", category=bnnood.BnnoodWarning):
        detector = bnnood.fit(bank, labels[:5000], epochs=2)
    return Timed(
        lambda: [detector.score(row[None]) for row in new], {"bank": bank, "input": new}, len(new)
    )


def _steps(
    objective: Objective, params: Params, batch: Batch, schedule: Schedule, count: int
) -> Callable[[], None]:
    optimizer = make_optimizer(schedule, 10_000)
    rows = np.arange(schedule.batch_size)
    step = make_step(optimizer, tuple(jax.devices()))
    terms = terms_of(objective)
    key = jax.random.key(0)
    start = replicate(TrainState(params, jax.jit(optimizer.init)(params)))

    def run() -> None:
        state = start
        for number in range(count):
            shards = shard(batch, rows, len(rows), schedule.micro_batch_size, jax.device_count())
            state, _ = step(terms, key, np.uint32(number), state, shards)
        jax.block_until_ready(state)

    return run


def _image_case(encoder: TrainedNetwork, images: np.ndarray) -> Case:
    means = {
        layer: {name.removesuffix("_mu"): x for name, x in own.items() if not name.endswith("_rho")}
        for layer, own in encoder.params.items()
    }
    plain = TrainedNetwork(
        encoder.network.clone(variational=False, dropout=0.0), means, encoder.scaling
    ).model()
    expected = jax.jit(lambda x: plain(jax.random.key(0), x).logits)(images[:4])
    scaling = {"centre": encoder.scaling.centre, "scale": encoder.scaling.scale}
    return {"params": encoder.params, "input": images, "expected": expected} | scaling


def _skip_dropout(call: Callable[..., Any], arguments: Any, named: Any, context: Any) -> Any:
    return arguments[0] if isinstance(context.module, nn.Dropout) else call(*arguments, **named)


_KINDS = {
    "matmul": _matmul,
    "score": _score,
    "statistic": _statistic,
    "train": _train,
    "bundl": _bundl,
    "row": _row,
}
