"""Which of `fit`'s arguments go together."""

from typing import Any

import numpy as np

from bnnood.ood.methods import METHODS
from bnnood.runtime.checks import require_choice, require_seed, require_whole
from bnnood.runtime.errors import BnnoodError


def check_labels(classes: np.ndarray | None, method: str, per_class: bool) -> None:
    if classes is None and METHODS[method].train:
        raise BnnoodError(
            f"The method {method} trains a classifier. Give labels, or use `default`."
        )
    if classes is None and per_class:
        raise BnnoodError("A rate within each class needs labels of two or more classes.")


def check_noisy_labels(classes: np.ndarray | None, noisy_labels: bool) -> None:
    if noisy_labels and classes is None:
        raise BnnoodError("--noisy-labels (noisy_labels=) needs labels of two or more classes.")


def check_about_model(model: Any, about_model: dict[str, Any]) -> None:
    given = [name for name, value in about_model.items() if value is not None]
    if given and model is None:
        raise BnnoodError(f"{given[0]} describes your own model. Give --model (model=) too.")


def check_choices(
    method: str, encoder: Any, model: Any, calibration: Any, epochs: Any, seed: Any
) -> None:
    require_choice("method", method, METHODS)
    if epochs is not None:
        require_whole("epochs", epochs, 1)
    require_seed(seed)
    if model is not None and (encoder is not None or epochs is not None):
        raise BnnoodError("Your own model is used as it is. Leave out encoder= and epochs=.")
    if model is not None and METHODS[method].train:
        others = ", ".join(name for name, other in METHODS.items() if not other.train)
        raise BnnoodError(f"The method {method} trains its own network. With model=, use {others}.")
    if model is not None and calibration is None:
        raise BnnoodError(
            "A model's training data cannot calibrate it. With model=, also pass calibration=: "
            "ordinary inputs that it was not trained on (--model and --calibration)."
        )
