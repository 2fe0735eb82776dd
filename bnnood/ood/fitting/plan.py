"""What `fit` was asked to do, and which of its arguments go together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bnnood.features.source import Source, SourceOptions
from bnnood.ood.methods import METHODS
from bnnood.runtime.checks import require_choice, require_seed, require_whole
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike

_ABOUT_OWN_MODEL = ("layers", "mean", "std")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Its fields are `fit`'s arguments. Making one checks all that needs no look at the data."""

    method: str
    source: SourceOptions
    calibration: Any
    epochs: int | None
    seed: int
    checkpoint: PathLike | None
    per_class: bool
    noisy_labels: bool
    has_outliers: bool = False

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        if self.epochs is not None:
            require_whole("epochs", self.epochs, 1)
        require_seed(self.seed)
        if self.has_outliers and self.method != "default":
            raise BnnoodError("Only the method `default` learns from --outliers (outliers=).")
        if self.source.model is not None:
            self._check_own_model()
            return
        for name in _ABOUT_OWN_MODEL:
            if getattr(self.source, name) is not None:
                raise BnnoodError(f"{name} describes your own model. Give --model (model=) too.")

    @property
    def trains_a_classifier(self) -> bool:
        return METHODS[self.method].train is not None

    @cached_property
    def resumes_version_1(self) -> bool:
        """Such a checkpoint fits only the features and the splits that it was begun on."""
        if self.checkpoint is None:
            return False
        from bnnood.training.checkpoint import is_version_1  # It imports the optimiser.

        return is_version_1(self.checkpoint)

    def source_options(self) -> SourceOptions:
        return self.source._replace(
            as_given=self.method != "default" or self.resumes_version_1,
            trains_a_network=self.trains_a_classifier,
            image_network=METHODS[self.method].image_network,
        )

    def check_source(self, source: Source) -> None:
        takes_a_size = self.source.model is not None or source.kind == "pretrained"
        if self.source.image_size is not None and not takes_a_size:
            raise BnnoodError(
                "--image-size (image_size=) is for images under the encoder dinov2, or for your "
                "own model. Leave it out, or give --model (model=) too."
            )

    def check_without_labels(self, has_logits: bool) -> None:
        if self.trains_a_classifier:
            raise BnnoodError(
                f"The method {self.method} trains a classifier. Give labels, or use `default`."
            )
        if self.noisy_labels:
            raise BnnoodError("--noisy-labels (noisy_labels=) needs labels of two or more classes.")
        if self.per_class and not has_logits:
            raise BnnoodError("A rate within each class needs labels of two or more classes.")

    def _check_own_model(self) -> None:
        if self.source.encoder is not None or self.epochs is not None:
            raise BnnoodError("Your own model is used as it is. Leave out encoder= and epochs=.")
        if self.trains_a_classifier:
            others = ", ".join(name for name, other in METHODS.items() if not other.train)
            raise BnnoodError(
                f"The method {self.method} trains its own network. With model=, use {others}."
            )
        if self.calibration is None:
            raise BnnoodError(
                "A model's training data cannot calibrate it. With model=, also pass calibration=: "
                "ordinary inputs that it was not trained on (--model and --calibration)."
            )
