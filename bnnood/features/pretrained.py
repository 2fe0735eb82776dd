"""Features from a frozen DINOv2, with a linear head that is trained here if there are labels."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bnnood.data import conversion
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features.dinov2_weights import Origin, load_dinov2, reload_dinov2
from bnnood.features.network import NetworkSource
from bnnood.features.source import Request
from bnnood.nn import dinov2
from bnnood.nn.networks import IMAGE_NETWORKS
from bnnood.nn.sampler import Model, sample_chunks
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import Saved, Tree

logger = logging.getLogger("bnnood")


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedSource(NetworkSource):
    kind = "pretrained"
    origin: Origin
    backbone: Model

    @classmethod
    def choose(cls, inputs: Inputs, request: Request) -> Self | None:
        found = _find_weights(inputs, request)
        if found is None:
            return None
        origin, backbone = found
        resizing = Conversion("image", (dinov2.SIDE, dinov2.SIDE, 3))
        return cls(conversion=resizing, architecture="linear", origin=origin, backbone=backbone)

    @property
    def name(self) -> str:
        return "dinov2"

    def encode(self, converted: np.ndarray) -> np.ndarray:
        return embed(self.backbone, converted)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        return header | {"backbone": self.origin._asdict()}, arrays

    @classmethod
    def restore(cls, saved: Saved, request: Request, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        backbone = reload_dinov2(origin, request.encoder)
        rest = request._replace(encoder=None)
        return super().restore(saved, rest, origin=origin, backbone=backbone, **common)


def embed(backbone: Model, images: np.ndarray) -> np.ndarray:
    """Embeddings of `(N, 224, 224, 3)` images on the scale 0..255."""
    chunks = sample_chunks(backbone, fixed_keys(1), images.astype(np.float32))
    return np.concatenate([chunk.embedding[:, 0] for chunk in chunks])


def _find_weights(inputs: Inputs, request: Request) -> tuple[Origin, Model] | None:
    if not inputs.are_images:
        return None
    if request.encoder is None:
        side, _ = conversion.survey_images(inputs)
        if side <= conversion.MAX_SIDE:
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
