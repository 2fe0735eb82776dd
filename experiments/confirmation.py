"""Two tasks that nothing was tuned on: Fashion-MNIST's classes 5 to 9, and Omniglot."""

from experiments.lib import common, detection
from experiments.lib.image_presets import presets_for, with_methods
from experiments.lib.image_tasks import FASHION_CLASSES, OMNIGLOT

PRESETS = presets_for(FASHION_CLASSES, OMNIGLOT)

if __name__ == "__main__":
    common.main("confirmation", detection.run, PRESETS, __doc__, with_methods)
