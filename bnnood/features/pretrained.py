"""Features from a frozen DINOv2, with a linear head that is trained here if there are labels."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.data import survey
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features.dinov2_weights import Origin, Weights, load_dinov2, reload_dinov2
from bnnood.features.network import NetworkSource
from bnnood.features.source import Encoded, Nature, Request
from bnnood.nn import dinov2
from bnnood.nn.dinov2 import Dinov2
from bnnood.nn.layers import Params
from bnnood.nn.networks import IMAGE_NETWORKS
from bnnood.nn.sampler import Model, Output, sample_chunks
from bnnood.runtime.binding import bind
from bnnood.runtime.devices import replicate
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import Saved, Tree
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedSource(NetworkSource):
    kind = "pretrained"
    origin: Origin
    backbone: Model
    patch_blocks: tuple[int, ...]
    """The depths, counted from 1, whose patch tokens are added up. None for the baselines."""

    @classmethod
    def choose(cls, inputs: Inputs, request: Request) -> Self | None:
        found = _find_weights(inputs, request)
        if found is None:
            return None
        blocks = () if request.as_given else dinov2.middle_blocks(found.module.depth)
        return cls(
            conversion=Conversion("image", (dinov2.SIDE, dinov2.SIDE, 3)),
            architecture="linear",
            origin=found.origin,
            backbone=frozen_model(found.module, found.params, blocks),
            patch_blocks=blocks,
        )

    @property
    def name(self) -> str:
        return "dinov2"

    @property
    def nature(self) -> Nature:
        return "photographs" if self.patch_blocks else "network"

    def encode(self, converted: np.ndarray) -> Encoded:
        return encode_images(self.backbone, converted)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        own = {"backbone": self.origin._asdict(), "patch_blocks": self.patch_blocks}
        return header | own, arrays

    @classmethod
    def restore(cls, saved: Saved, request: Request, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        weights = reload_dinov2(origin, request.encoder)
        blocks = tuple(saved.header["patch_blocks"])
        backbone = frozen_model(weights.module, weights.params, blocks)
        rest = request._replace(encoder=None)
        return super().restore(
            saved, rest, origin=origin, backbone=backbone, patch_blocks=blocks, **common
        )


def frozen_model(module: Dinov2, params: Params, patch_blocks: tuple[int, ...] = ()) -> Model:
    apply = bind(_apply, replicate(params), module=module, patch_blocks=patch_blocks)
    return Model(apply, stochastic=False)


def encode_images(backbone: Model, images: np.ndarray) -> Encoded:
    """Of `(N, 224, 224, 3)` images on the scale 0..255."""
    draws = join_rows(sample_chunks(backbone, fixed_keys(1), images.astype(np.float32)))
    patches = None if draws.features is None else draws.features[:, 0]
    return Encoded(draws.embedding[:, 0], patches)


def _apply(
    params: Params, _: jax.Array, image: jax.Array, *, module: Dinov2, patch_blocks: tuple[int, ...]
) -> Output:
    embedding, patches = module.apply({"params": params}, image, patch_blocks)
    # Half precision is as much as a bank of patches keeps.
    return Output(embedding, features=None if patches is None else jnp.asarray(patches, "float16"))


def _find_weights(inputs: Inputs, request: Request) -> Weights | None:
    if not inputs.are_images:
        return None
    if request.encoder is None:
        side, _ = survey.survey_images(inputs)
        if side <= survey.MAX_SIDE:
            return None
        reason = "pretrained and frozen, the stronger choice for images over 64 px"
        logger.info("Encoder: dinov2 (%s).", reason)
        return load_dinov2()
    name = str(request.encoder).lower()
    if name == "dinov2":
        logger.info("Encoder: dinov2 (as asked).")
        return load_dinov2()
    folder = Path(request.encoder).expanduser().resolve()
    if name in IMAGE_NETWORKS or not folder.is_dir():
        return None
    logger.info("Encoder: %s (DINOv2 from this folder).", folder)
    return load_dinov2(str(folder), None)
