"""MNIST and CIFAR-10, each with its classes 6 to 9 as the outliers."""

from experiments.lib import common, detection
from experiments.lib.image_presets import presets_for, with_methods
from experiments.lib.image_tasks import CIFAR10_CLASSES, MNIST_CLASSES

PRESETS = presets_for(MNIST_CLASSES, CIFAR10_CLASSES)

if __name__ == "__main__":
    common.main("held_out_classes", detection.run, PRESETS, __doc__, with_methods)
