"""Training an encoder: the settings, their defaults, and the call to the loop."""

from typing import NamedTuple

import jax
import numpy as np

from bnnood.nn.layers import Params, initialise
from bnnood.nn.networks import Network, describe_network
from bnnood.nn.trained import LEARNED, TrainedNetwork, fit_scaling
from bnnood.runtime.storage import PathLike
from bnnood.training import tasks
from bnnood.training.augment import Augmentation
from bnnood.training.objective import Batch, Task
from bnnood.training.schedule import Schedule, train_on_schedule
from bnnood.training.variational import elbo

_IMAGE_STEPS = 6000
_VECTOR_STEPS = 2000
_MOST_EPOCHS = 40


class Recipe(NamedTuple):
    schedule: Schedule
    augmentation: Augmentation | None = None
    whiten: bool = False
    """Decorrelate the patches that the first convolution sees."""
    beta: float = 0.01
    """The weight of the KL term. Below 1 the posterior is tempered, which keeps it accurate."""


def default_recipe(
    inputs: np.ndarray, epochs: int | None = None, image_steps: int | None = None
) -> Recipe:
    """Settings for these training inputs. Small sets get smaller batches and more epochs."""
    count = len(inputs)
    if inputs.ndim == 2:
        batch_size = int(np.clip(2 ** (count // 64).bit_length(), 16, 512))
        epochs = epochs or _within_limits(_VECTOR_STEPS * batch_size // count)
        return Recipe(Schedule(epochs, batch_size, batch_size // 4, learning_rate=5e-3))
    batch_size = _image_batch_size(count)
    steps = image_steps or _IMAGE_STEPS
    epochs = epochs or _within_limits(round(steps * batch_size / count))
    # Grey images are mostly characters and scans, which a mirror changes the meaning of.
    augmentation = Augmentation(shift=1 / 32, flip=inputs.shape[-1] == 3)
    return Recipe(Schedule(epochs, batch_size, learning_rate=3e-3), augmentation, whiten=True)


def _image_batch_size(count: int) -> int:
    if count >= 20_000:
        return 128
    return 64 if count >= 2000 else 32


def _within_limits(epochs: int) -> int:
    return int(np.clip(epochs, 1, _MOST_EPOCHS))


def train_network(
    key: jax.Array,
    network: Network,
    data: Batch,
    validation: Batch,
    recipe: Recipe,
    checkpoint: PathLike | None = None,
    task: Task | None = None,
    learned: Params | None = None,
    start: TrainedNetwork | None = None,
) -> TrainedNetwork:
    """Learn `data["target"]` from `data["input"]`, or without targets the images' rotation.

    Another `task` may have parameters of its own, which start as `learned`. With `start`, that
    network is trained further.
    """
    if not network.outputs:
        return TrainedNetwork(network, {}, fit_scaling(data["input"]))
    init_key, train_key = jax.random.split(key)
    if start is None:
        params = initialise(init_key, network, data["input"][:1].astype(np.float32))
        params |= {LEARNED: learned} if learned else {}
        scaling = fit_scaling(data["input"], network.patch_size if recipe.whiten else None)
    else:
        params, scaling = start.params, start.scaling
    task = task or (tasks.classification if "target" in data else tasks.rotation)
    objective = task(tasks.predictor(network, scaling, recipe.augmentation))
    if network.variational:
        objective = elbo(objective, len(data["input"]), beta=recipe.beta)
    settings = (describe_network(network), recipe.augmentation, recipe.whiten)
    objective = objective._replace(name=f"{objective.name} {settings}")
    trained = train_on_schedule(
        train_key, objective, params, data, validation, recipe.schedule, checkpoint
    )
    return TrainedNetwork(network, trained.params, scaling)
