"""MNIST against Fashion-MNIST, inverted Omniglot and SVHN."""

from experiments.lib import common, detection
from experiments.lib.image_presets import presets_for, with_methods
from experiments.lib.image_tasks import MNIST

PRESETS = presets_for(MNIST)

if __name__ == "__main__":
    common.main("mnist_ood", detection.run, PRESETS, __doc__, with_methods)
