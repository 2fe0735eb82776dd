"""The networks, training and draws of the image experiments."""

from typing import Any, NamedTuple

from bnnood.training.augment import Augmentation
from bnnood.training.recipe import Recipe
from bnnood.training.schedule import Schedule
from experiments.lib import image_tasks as tasks
from experiments.lib.image_tasks import Task

_LENET = {"name": "lenet"}
_SMALL_CNN = {"name": "cnn", "channels": [16, 32, 64]}


class Preset(NamedTuple):
    task: Task
    network: dict[str, Any]
    networks: dict[str, dict[str, Any]]
    """For the methods that another one suits better."""
    recipe: Recipe
    schedules: dict[str, dict[str, Any]]
    """Changes to the recipe's schedule, for those same methods."""
    options: dict[str, dict[str, Any]]
    """For the methods that do not run with their defaults."""
    test_images: int | None
    """The most to score from each set."""
    methods: tuple[str, ...] = ("default", "arht-paper", "entropy", "max-probability")


def laptop(task: Task, network: dict[str, Any], epochs: int, micro_batch_size: int) -> Preset:
    schedule = Schedule(epochs, 128, micro_batch_size, learning_rate=3e-3)
    augmentation = Augmentation(shift=1 / 32, flip=task.ordinary == "cifar10")
    on_logits = ("entropy", "max-probability", "mutual-information", "energy")
    options = {"arht-paper": {"s": 1, "n2": 8}} | {method: {"draws": 4} for method in on_logits}
    recipe = Recipe(schedule, augmentation, whiten=True)
    brief = {"epochs": min(epochs, 5), "micro_batch_size": 32}
    return Preset(
        task, network, {"arht-paper": _LENET}, recipe, {"arht-paper": brief}, options, 1000
    )


def paper(task: Task) -> Preset:
    """The supplement's settings as it writes them. `arht-paper` then tailors its own network."""
    schedule = Schedule(epochs=100, learning_rate=5e-5, one_cycle=False, weight_decay=1e-5)
    recipe = Recipe(schedule, Augmentation(shift=4 / 32, jitter=0.2), beta=0.1)
    network = {"name": "lenet", "dropout": 0.2, "rho0": -3.0}
    batches = {"batch_size": 128, "micro_batch_size": 32}  # The supplement gives none.
    return Preset(task, network, {}, recipe, {"arht-paper": batches}, {}, None)


LAPTOP = {
    preset.task: preset
    for preset in (
        laptop(tasks.MNIST, _LENET, 6, 32),
        laptop(tasks.MNIST_CLASSES, _LENET, 6, 32),
        laptop(tasks.FASHION_CLASSES, _LENET, 6, 32),
        laptop(tasks.OMNIGLOT, _LENET, 10, 32),
        laptop(tasks.CIFAR10, _SMALL_CNN, 3, 8),
        laptop(tasks.CIFAR10_CLASSES, _SMALL_CNN, 3, 8),
    )
}
"""Short enough to train the twelve networks of a full comparison."""


def presets_for(*chosen: Task) -> dict[str, tuple[Preset, ...]]:
    return {"laptop": tuple(LAPTOP[task] for task in chosen), "paper": tuple(map(paper, chosen))}


def with_methods(presets: tuple[Preset, ...], methods: tuple[str, ...]) -> tuple[Preset, ...]:
    return tuple(preset._replace(methods=methods) for preset in presets)
