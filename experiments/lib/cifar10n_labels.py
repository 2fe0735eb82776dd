"""CIFAR-10N: the labels that crowd workers gave CIFAR-10 (Wei et al., ICLR 2022)."""

from pathlib import Path

import numpy as np

from bnnood import BnnoodError
from bnnood.data.npz import read_npz
from experiments.lib.named_data import data_folder

SETS = ("clean", "aggre", "random1", "worst")


def load_human_labels(data_dir: Path | None, clean: np.ndarray) -> dict[str, np.ndarray]:
    """`clean` holds the training images' own labels, which show that the order is the same."""
    path = data_folder(data_dir) / "cifar10n" / "labels.npz"
    if not path.exists():
        # The published files are pickles, which this project never opens.
        raise BnnoodError(
            f"There is no {path}. Get the labels from https://github.com/UCSC-REAL/cifar-10-100n, "
            "and save its clean_label, aggre_label, random_label1 and worse_label there with "
            f"numpy.savez, as {', '.join(SETS)}."
        )
    arrays = read_npz(path)
    if not set(SETS) <= arrays.keys() or not np.array_equal(arrays["clean"], clean):
        raise BnnoodError(
            f"{path} must hold {', '.join(SETS)}, in the order of cifar10_train.npz. If that file "
            "is not in CIFAR-10's own order, delete it, and it will be made again."
        )
    return {name: arrays[name].astype(np.int32) for name in SETS}
