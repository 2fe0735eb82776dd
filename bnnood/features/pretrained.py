"""Features from a frozen DINOv2, with a linear head that is trained here if there are labels."""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from bnnood.data import survey
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features import cache, resolution
from bnnood.features.backbone import Backbone, Weights
from bnnood.features.hub import DAMAGE, Origin, find_file, read_tensors
from bnnood.features.network import NetworkSource
from bnnood.features.resolution import Size, Tiling
from bnnood.features.source import Encoded, FeatureKind, SourceOptions
from bnnood.nn import dinov2, transformer
from bnnood.nn.networks import IMAGE_NETWORKS
from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, Saved, Tree, checksum
from bnnood.runtime.tiles import power_of_two_below

logger = logging.getLogger("bnnood")

HUB_NAME = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_FILES = ("config.json", "model.safetensors")
_ADVICE = (
    f"a folder that holds {' and '.join(_FILES)} from {HUB_NAME}, or `cnn`, which needs no download"
)
_JPEG_OVERSAMPLING = 3
"""At 2, fine textures move an embedding more than bfloat16 does."""
_PATCHES_AT_ONCE = 2**14


class Offer(NamedTuple):
    size: Size
    is_asked_for: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class PretrainedSource(NetworkSource):
    kind = "pretrained"
    origin: Origin
    backbone: Backbone
    patch_blocks: tuple[int, ...]
    """The depths, counted from 1, whose patch tokens are added up. None for the baselines."""
    detail_size: Size | None = None
    """At which images are seen a second time. The first is an overview, at `conversion`'s."""
    offer: Offer | None = None
    """Until the overviews have shown whether the images are alike."""

    @classmethod
    def choose(cls, inputs: Inputs, options: SourceOptions) -> Self | None:
        found = _find_weights(inputs, options)
        if found is None:
            return None
        blocks = () if options.as_given else dinov2.middle_blocks(found.module.depth)
        overview, offer = _sizes(inputs, options, found.module.patch)
        return cls(
            conversion=Conversion("image", (*overview, 3), jpeg_oversampling=_JPEG_OVERSAMPLING),
            architecture="linear",
            origin=found.origin,
            backbone=Backbone(found, blocks, transformer.precision_to_fit_in()),
            patch_blocks=blocks,
            offer=offer,
        )

    @property
    def name(self) -> str:
        return "dinov2"

    @property
    def feature_kind(self) -> FeatureKind:
        return "photographs" if self.patch_blocks else "network"

    def encode(self, converted: np.ndarray) -> Encoded:
        return self.backbone.encode(converted)

    def converted_and_encoded(self, inputs: Inputs) -> Iterator[tuple[np.ndarray, Encoded]]:
        encode = self._cached(inputs, "overview", self._overviews, self._overview_parts)
        overviews = ((x, Encoded(*encode(x).values())) for x in self.conversion.chunks(inputs))
        if self.detail_size is None:
            yield from overviews
            return
        details = chain.from_iterable(self.patch_chunks(inputs, range(len(inputs))))
        size = power_of_two_below(_PATCHES_AT_ONCE // math.prod(self.grid))
        for converted, encoded in overviews:
            for start in range(0, len(converted), size):
                images, part = jax.tree.map(
                    itemgetter(slice(start, start + size)), (converted, encoded)
                )
                yield images, part._replace(details=np.stack(list(islice(details, len(images)))))

    def in_detail(self, are_alike: bool) -> Self | None:
        """A source that looks closer, if there is more to see and it is worth the cost."""
        if self.offer is None or not (are_alike or self.offer.is_asked_for):
            return None
        return replace(self, detail_size=self.offer.size, offer=None)

    @property
    def grid(self) -> Size:
        """The rows and columns of an image's finest patches."""
        return Tiling.of(self._for_patches.shape, self.backbone.patch).grid

    def patch_chunks(self, inputs: Inputs, rows: Iterable[int]) -> Iterator[np.ndarray]:
        """The finest patches alone, of a few images at a time."""
        # In detail, the lower blocks add more noise than they show defects.
        blocks = self.patch_blocks if self.detail_size is None else self.patch_blocks[-1:]
        part = f"patches after {blocks}"
        encode = self._cached(
            inputs, part, lambda x: {part: self.backbone.patches(x, blocks)}, [part]
        )
        for images in self._for_patches.chosen_chunks(inputs, rows):
            yield encode(images)[part]

    @property
    def _overview_parts(self) -> list[str]:
        """The first fields of `Encoded`, as the cache names them."""
        return ["embedding"] + [f"patches after {self.patch_blocks}"] * bool(self.patch_blocks)

    def _overviews(self, images: np.ndarray) -> cache.Arrays:
        arrays = jax.tree.leaves(self.encode(images))
        return dict(zip(self._overview_parts, arrays, strict=True))

    def _cached(
        self, inputs: Inputs, work: str, encode: cache.Encode, parts: list[str]
    ) -> cache.Encode:
        kept = cache.cache_for(inputs)
        return encode if kept is None else kept.around(encode, self.backbone.name_of(work), parts)

    @property
    def _for_patches(self) -> Conversion:
        if self.detail_size is None:
            return self.conversion
        return self.conversion._replace(shape=(*self.detail_size, 3))

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(encoder=None if self.origin.revision else self.origin.location)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        own = {
            "backbone": self.origin.to_save(),
            "patch_blocks": self.patch_blocks,
            "precision": self.backbone.precision,
            "detail_size": self.detail_size,
        }
        return header | own, arrays

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        weights = _reload_dinov2(origin, saved.path, options.encoder)
        origin = origin if origin.revision else weights.origin
        blocks = tuple(saved.header["patch_blocks"])
        backbone = Backbone(weights, blocks, saved.header.get("precision", "float32"))
        detail = saved.header.get("detail_size")
        return super().restore(
            saved,
            options._replace(encoder=None),
            origin=origin,
            backbone=backbone,
            patch_blocks=blocks,
            detail_size=detail and tuple(detail),
            **common,
        )


def _sizes(inputs: Inputs, options: SourceOptions, patch: int) -> tuple[Size, Offer | None]:
    """Of the overview, and of any detail."""
    if options.as_given and options.image_size is None:
        return (dinov2.SIDE, dinov2.SIDE), None
    typical = resolution.typical_size(survey.image_sizes(inputs))
    if options.image_size is None:
        detail = resolution.detail_size(typical, patch)
        return resolution.overview_size(typical, patch), detail and Offer(detail, False)
    given = resolution.given_size(options.image_size, typical, patch)
    if not resolution.shows_more(given):
        return given, None
    if options.as_given:
        raise BnnoodError("Only the method `default` looks at more than an overview of an image.")
    return resolution.overview_size(given, patch), Offer(given, is_asked_for=True)


def _find_weights(inputs: Inputs, options: SourceOptions) -> Weights | None:
    if not inputs.are_images:
        return None
    if options.encoder is None:
        side, _ = survey.survey_images(inputs)
        if side <= survey.MAX_SIDE and options.image_size is None:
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


def load_dinov2(location: str = HUB_NAME, revision: str | None = HUB_REVISION) -> Weights:
    config_path, weights_path = (find_file(location, revision, name, _ADVICE) for name in _FILES)
    try:
        config = json.loads(config_path.read_bytes())
        tensors = read_tensors(weights_path)
        _require_supported(config, tensors, location)
        module, params = dinov2.from_checkpoint(config, tensors)
    except BnnoodError:
        raise
    except DAMAGE as error:
        raise BnnoodError(
            f"{location} is damaged, or is not a DINOv2 model ({error!r}). Download {HUB_NAME}."
        ) from error
    sha256 = checksum(f"{module.heads} {module.epsilon}", tensors)
    return Weights(Origin(location, revision, sha256), module, params)


def _require_supported(config: Any, tensors: dict[str, np.ndarray], location: str) -> None:
    settings = dict(config)
    if any(name.endswith("register_tokens") for name in tensors):
        lacking = "register tokens"
    elif settings.get("model_type", "dinov2") != "dinov2":
        lacking = f"the architecture {settings['model_type']}"
    elif settings.get("hidden_act", "gelu") != "gelu":
        lacking = f"the activation {settings['hidden_act']}"
    else:
        return
    raise BnnoodError(
        f"{location} has {lacking}, which bnnood's DINOv2 lacks. Use {HUB_NAME}, or load it with "
        "transformers and pass it as model=."
    )


def _reload_dinov2(origin: Origin, path: PathLike, named: PathLike | None) -> Weights:
    """The encoder that a detector was fitted with. A file from others cannot order a download."""
    is_known = (origin.location, origin.revision) == (HUB_NAME, HUB_REVISION)
    if named == "dinov2" or (named is None and is_known):
        weights = load_dinov2()
    elif named is not None:
        weights = load_dinov2(str(Path(named).expanduser().resolve()), None)
    elif origin.revision is None:
        weights = load_dinov2(str(places.find(origin.location, path).resolve()), None)
    else:
        raise BnnoodError(
            f"{path} names the encoder {origin.location!r}, which is not bnnood's {HUB_NAME}. If "
            "you trust it, download it and give its folder as --encoder (encoder=)."
        )
    origin.require_same(weights.origin)
    return weights
