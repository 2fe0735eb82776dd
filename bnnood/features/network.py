"""Features from a network that is trained here, on small images or on vectors."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from bnnood.data import survey
from bnnood.data.inputs import Inputs
from bnnood.features.source import Source, SourceOptions, TrainingData
from bnnood.nn.layers import Params
from bnnood.nn.networks import (
    IMAGE_NETWORKS,
    NETWORKS,
    VECTOR_NETWORKS,
    LeNet,
    describe_network,
    rebuild_network,
)
from bnnood.nn.sampler import Model
from bnnood.nn.trained import LEARNED, Scaling, TrainedNetwork
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import Saved, Tree, to_tree
from bnnood.training.job import Job

logger = logging.getLogger("bnnood")


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkSource(Source):
    kind = "network"
    architecture: str
    """A name in `NETWORKS`."""
    trained: TrainedNetwork | None = None

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        architecture, reason = choose_architecture(inputs, options)
        logger.info("Encoder: %s (%s).", architecture, reason)
        if architecture in VECTOR_NETWORKS:
            return cls(conversion=survey.for_embeddings(inputs), architecture=architecture)
        side = LeNet.side if architecture == "lenet" else None
        return cls(conversion=survey.for_network(inputs, side), architecture=architecture)

    def fit(self, data: TrainingData) -> Self:
        from bnnood.training.recipe import default_recipe  # Scoring need not import the optimiser.

        network = NETWORKS[self.architecture](self._output_count(data), variational=True)
        recipe = default_recipe(data.training["input"], data.epochs, data.image_steps)
        job = Job(data.key, network, data.training, data.validation, recipe, data.checkpoint)
        return replace(self, trained=data.train(data.tailor(job)), classes=data.classes)

    @property
    def name(self) -> str:
        return self.architecture

    @cached_property
    def model(self) -> Model:
        assert self.trained is not None
        return self.trained.model()

    @property
    def learned(self) -> Params | None:
        assert self.trained is not None
        return self.trained.params.get(LEARNED)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        assert self.trained is not None
        header = {"network": describe_network(self.trained.network)}
        return header, {"params": self.trained.params, "scaling": to_tree(self.trained.scaling)}

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        options.require_no(saved, "model", "encoder")
        description = saved.header["network"]
        params = saved.arrays.get("params", {})
        scaling = Scaling(**saved.arrays["scaling"])
        trained = TrainedNetwork(rebuild_network(description), params, scaling)
        return cls(architecture=description["name"], trained=trained, **common)

    def _output_count(self, data: TrainingData) -> int:
        from bnnood.training.tasks import QUARTER_TURNS

        if data.classes is not None:
            return len(data.classes)
        if self.architecture == "mlp":
            raise BnnoodError("The encoder mlp needs labels of two or more classes. Use linear.")
        return QUARTER_TURNS if self.architecture in IMAGE_NETWORKS else 0


def choose_architecture(inputs: Inputs, options: SourceOptions) -> tuple[str, str]:
    """A name in `NETWORKS`, and the reason for it."""
    if inputs.array is not None and inputs.array.ndim == 1:
        raise BnnoodError(
            f"Got shape {inputs.array.shape} in {inputs.name}. Give embeddings as (N, width), or "
            "images as (N, height, width[, channels])."
        )
    if options.encoder is None and inputs.are_images:
        return options.image_network, "a Bayesian network trained here, since the images are small"
    if options.encoder is None:
        return "linear", "embeddings are used as they are"
    name = str(options.encoder).lower()
    if name in (IMAGE_NETWORKS if inputs.are_images else VECTOR_NETWORKS):
        return name, "as asked"
    if inputs.are_images:
        choices = f"images are {', '.join(IMAGE_NETWORKS)}, dinov2, or a DINOv2 folder"
    else:
        choices = f"embeddings are {', '.join(VECTOR_NETWORKS)}"
    raise BnnoodError(f"The encoders for {choices}; not {options.encoder}.")
