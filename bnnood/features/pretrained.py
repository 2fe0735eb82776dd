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
from bnnood.features.source import Encoded, FeatureKind, SourceOptions
from bnnood.nn import dinov2
from bnnood.nn.dinov2 import Dinov2
from bnnood.nn.layers import Params
from bnnood.nn.networks import IMAGE_NETWORKS
from bnnood.nn.sampler import Model, Output, Sampler
from bnnood.runtime.binding import bind
from bnnood.runtime.devices import replicate
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import Saved, Tree
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")

_JPEG_OVERSAMPLING = 3
"""At 2, fine textures move an embedding more than bfloat16 does."""


class Backbone:
    """DINOv2 with its weights on the devices. It takes `(N, 224, 224, 3)` on the scale 0..255."""

    def __init__(
        self, weights: Weights, patch_blocks: tuple[int, ...] = (), precision: str = "float32"
    ) -> None:
        self.precision = precision
        module = weights.module._replace(products=dinov2.products_in(precision))
        params = replicate(module.prepared(weights.params))
        self._whole, self._lower = (
            Sampler(
                Model(bind(apply, params, module=module, blocks=patch_blocks), stochastic=False),
                fixed_keys(1),
            )
            for apply in (_embedding_and_patches, _patches_alone)
        )

    def encode(self, images: np.ndarray) -> Encoded:
        draws = join_rows(self._whole.chunks(images.astype(np.float32)))
        patches = None if draws.features is None else draws.features[:, 0]
        return Encoded(draws.embedding[:, 0], patches)

    def patches(self, images: np.ndarray) -> np.ndarray:
        return join_rows(self._lower.chunks(images.astype(np.float32)))[:, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedSource(NetworkSource):
    kind = "pretrained"
    origin: Origin
    backbone: Backbone
    patch_blocks: tuple[int, ...]
    """The depths, counted from 1, whose patch tokens are added up. None for the baselines."""

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        found = _find_weights(inputs, options)
        if found is None:
            return None
        blocks = () if options.as_given else dinov2.middle_blocks(found.module.depth)
        shape = (dinov2.SIDE, dinov2.SIDE, 3)
        return cls(
            conversion=Conversion("image", shape, jpeg_oversampling=_JPEG_OVERSAMPLING),
            architecture="linear",
            origin=found.origin,
            backbone=Backbone(found, blocks, dinov2.precision_to_fit_in()),
            patch_blocks=blocks,
        )

    @property
    def name(self) -> str:
        return "dinov2"

    @property
    def feature_kind(self) -> FeatureKind:
        return "photographs" if self.patch_blocks else "network"

    def encode(self, converted: np.ndarray) -> Encoded:
        return self.backbone.encode(converted)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        own = {
            "backbone": self.origin._asdict(),
            "patch_blocks": self.patch_blocks,
            "precision": self.backbone.precision,
        }
        return header | own, arrays

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        weights = reload_dinov2(origin, options.encoder)
        blocks = tuple(saved.header["patch_blocks"])
        backbone = Backbone(weights, blocks, saved.header.get("precision", "float32"))
        rest = options._replace(encoder=None)
        return super().restore(
            saved, rest, origin=origin, backbone=backbone, patch_blocks=blocks, **common
        )


def _embedding_and_patches(
    params: Params, _: jax.Array, image: jax.Array, *, module: Dinov2, blocks: tuple[int, ...]
) -> Output:
    embedding, patches = module.encode(params, image, blocks)
    # Half precision is as much as a bank of patches keeps.
    return Output(embedding, features=None if patches is None else patches.astype(jnp.float16))


def _patches_alone(
    params: Params, _: jax.Array, image: jax.Array, *, module: Dinov2, blocks: tuple[int, ...]
) -> jax.Array:
    return module.patches(params, image, blocks).astype(jnp.float16)


def _find_weights(inputs: Inputs, options: SourceOptions) -> Weights | None:
    if not inputs.are_images:
        return None
    if options.encoder is None:
        side, _ = survey.survey_images(inputs)
        if side <= survey.MAX_SIDE:
            return None
        reason = "pretrained and frozen, the stronger choice for images over 64 px"
        logger.info("Encoder: dinov2 (%s).", reason)
        return load_dinov2()
    name = str(options.encoder).lower()
    if name == "dinov2":
        logger.info("Encoder: dinov2 (pretrained and frozen).")
        return load_dinov2()
    folder = Path(options.encoder).expanduser().resolve()
    if name in IMAGE_NETWORKS or not folder.is_dir():
        return None
    logger.info("Encoder: %s (DINOv2 from this folder).", folder)
    return load_dinov2(str(folder), None)
