"""Which images are ordinary and which are outliers, and their split."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnood.data.dependence import Dependence, Splits
from bnnood.data.images.pixels import conform
from bnnood.ood.fitting.source_training import batch_of
from bnnood.training.objective import Batch
from experiments.lib.common import select, subsample
from experiments.lib.named_data import Dataset, fetch_missing, load_named

SIDE = 32
_OMNIGLOT_TEST_SHARE = 0.1
_SVHN_TEST_SHARE = 0.25
_ONE_SPLIT = {"omniglot": ["train"], "svhn": ["test"]}
"""As the ordinary set, these are cut in two."""


class Task(NamedTuple):
    ordinary: str
    outliers: tuple[str, ...] = ()
    classes: int | None = None
    """Only this many classes are ordinary, and the later ones are the outliers."""

    @property
    def name(self) -> str:
        return f"{self.ordinary} 0-{self.classes - 1}" if self.classes else self.ordinary


# Development tasks: the default detector's views and weights were chosen on these.
MNIST = Task("mnist", ("fashion_mnist", "omniglot", "svhn"))
CIFAR10 = Task("cifar10", ("svhn", "cifar100", "mnist", "fashion_mnist"))
MNIST_CLASSES = Task("mnist", classes=6)
CIFAR10_CLASSES = Task("cifar10", classes=6)
# Confirmation tasks: tune nothing on these.
FASHION_CLASSES = Task("fashion_mnist", classes=5)
OMNIGLOT = Task("omniglot", ("mnist", "fashion_mnist"))
FASHION = Task("fashion_mnist", ("mnist", "omniglot", "cifar10", "svhn"))
SVHN = Task("svhn", ("cifar10", "cifar100", "mnist", "fashion_mnist"))


class Data(NamedTuple):
    classes: np.ndarray
    training: Batch
    validation: Batch
    calibration: np.ndarray
    tests: dict[str, np.ndarray]
    """The ordinary test images, and then each set of outliers."""
    labels: np.ndarray
    """Of the ordinary test images."""
    sources: dict[str, str]


def load_task(task: Task, data_dir: Path | None, test_images: int | None, seed: int) -> Data:
    train, tests = load_sets(task, data_dir, test_images)
    return split_data(train, Dependence(np.arange(len(train.images))).splits(seed), tests)


def load_sets(
    task: Task, data_dir: Path | None, test_images: int | None
) -> tuple[Dataset, dict[str, Dataset]]:
    """The images to fit, and then the ordinary test set and each of outliers, all of one shape."""
    splits = _ONE_SPLIT.get(task.ordinary, ["train", "test"])
    wanted = [(task.ordinary, split) for split in splits]
    fetch_missing(wanted + [(name, "test") for name in task.outliers], data_dir)
    train, test = _train_and_test(task.ordinary, data_dir)
    outliers = {name: _load(name, "test", data_dir) for name in task.outliers}
    if task.classes:
        note = f"{{:,}} in classes 0-{task.classes - 1}"
        outliers["other classes"] = select(test, test.labels >= task.classes, "{:,} in the others")
        train, test = (select(part, part.labels < task.classes, note) for part in (train, test))
    tests = {n: subsample(part, test_images) for n, part in ({task.name: test} | outliers).items()}
    shape = (SIDE, SIDE, train.images.shape[-1])
    tests = {name: x._replace(images=conform(x.images, shape)) for name, x in tests.items()}
    return train._replace(images=conform(train.images, shape)), tests


def split_data(train: Dataset, splits: Splits, tests: dict[str, Dataset]) -> Data:
    classes, targets = np.unique(train.labels, return_inverse=True)
    targets = targets.astype(np.int32)
    training, validation = (batch_of(train.images, targets, rows) for rows in splits[:2])
    return Data(
        classes,
        training,
        validation,
        train.images[splits.calibration],
        {name: conform(test.images, train.images.shape[1:]) for name, test in tests.items()},
        next(iter(tests.values())).labels,
        {"train": train.source} | {name: test.source for name, test in tests.items()},
    )


def _train_and_test(name: str, data_dir: Path | None) -> tuple[Dataset, Dataset]:
    if name == "omniglot":  # Its test split holds other alphabets, which are not ordinary.
        whole = _load(name, "train", data_dir)
        tested = np.random.RandomState(0).random(len(whole.images)) < _OMNIGLOT_TEST_SHARE
    elif name == "svhn":  # Cut in one place, since neighbouring digits share a photograph.
        whole = _load(name, "test", data_dir)
        tested = np.linspace(1, 0, len(whole.images)) < _SVHN_TEST_SHARE
    else:
        return _load(name, "train", data_dir), _load(name, "test", data_dir)
    return select(whole, ~tested, "{:,} to fit"), select(whole, tested, "{:,} held out")


def _load(name: str, split: str, data_dir: Path | None) -> Dataset:
    data = load_named(name, split, data_dir)
    if name != "omniglot":
        return data
    # Left as dark ink on white, it would differ from MNIST in every pixel.
    return data._replace(images=255 - data.images, source=f"{data.source}; inverted")
