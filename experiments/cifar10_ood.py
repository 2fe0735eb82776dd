"""CIFAR-10 against SVHN, CIFAR-100, MNIST and Fashion-MNIST.

With --methods, the laptop preset gives every method a smaller network and shorter training.
"""

from experiments.lib import common, detection, image_presets
from experiments.lib.image_presets import LAPTOP, Preset, laptop, paper
from experiments.lib.image_tasks import CIFAR10

PRESETS = {"laptop": (laptop(CIFAR10, {"name": "cnn"}, 14, 8),), "paper": (paper(CIFAR10),)}


def with_methods(presets: tuple[Preset, ...], methods: tuple[str, ...]) -> tuple[Preset, ...]:
    shorter = (LAPTOP[CIFAR10],) if presets == PRESETS["laptop"] else presets
    return image_presets.with_methods(shorter, methods)


if __name__ == "__main__":
    common.main("cifar10_ood", detection.run, PRESETS, __doc__, with_methods)
