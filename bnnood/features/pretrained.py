"""Features from a frozen DINOv2, with a linear head that is trained here if there are labels."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from bnnood.data import survey
from bnnood.data.conversion import Conversion
from bnnood.data.inputs import Inputs
from bnnood.features.network import NetworkSource
from bnnood.features.source import Encoded, FeatureKind, SourceOptions
from bnnood.nn import dinov2
from bnnood.nn.dinov2 import Dinov2
from bnnood.nn.layers import Params
from bnnood.nn.networks import IMAGE_NETWORKS
from bnnood.nn.sampler import Model, Output, Sampler
from bnnood.runtime import places
from bnnood.runtime.binding import bind
from bnnood.runtime.devices import replicate
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import PathLike, Saved, Tree, checksum
from bnnood.runtime.tiles import join_rows

logger = logging.getLogger("bnnood")

HUB_NAME = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_FILES = ("config.json", "model.safetensors")
_JPEG_OVERSAMPLING = 3
"""At 2, fine textures move an embedding more than bfloat16 does."""


class Origin(NamedTuple):
    """What a saved detector keeps in place of the weights."""

    location: str
    """A repository on the hub, or if there is no revision a folder, which is saved as an alias."""
    revision: str | None
    sha256: str
    """Of the weights, so that other ones are noticed."""


class Weights(NamedTuple):
    origin: Origin
    module: Dinov2
    params: Params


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

    @property
    def options(self) -> SourceOptions:
        return SourceOptions(encoder=None if self.origin.revision else self.origin.location)

    def describe(self) -> tuple[dict[str, Any], Tree]:
        header, arrays = super().describe()
        origin = self.origin
        if origin.revision is None:
            origin = origin._replace(location=places.alias_of(origin.location))
        own = {
            "backbone": origin._asdict(),
            "patch_blocks": self.patch_blocks,
            "precision": self.backbone.precision,
        }
        return header | own, arrays

    @classmethod
    def restore(cls, saved: Saved, options: SourceOptions, **common: Any) -> Self:
        origin = Origin(**saved.header["backbone"])
        weights = _reload_dinov2(origin, saved.path, options.encoder)
        origin = origin if origin.revision else weights.origin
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


def load_dinov2(location: str = HUB_NAME, revision: str | None = HUB_REVISION) -> Weights:
    config_path, weights_path = (_find_file(location, revision, name) for name in _FILES)
    try:
        config = json.loads(config_path.read_bytes())
        tensors = safetensors.numpy.load_file(weights_path)
        # NumPy cannot take the checksum of bfloat16.
        narrow = (name for name, tensor in tensors.items() if tensor.dtype.name == "bfloat16")
        tensors |= {name: tensors[name].astype("float32") for name in narrow}
        _require_supported(config, tensors, location)
        module, params = dinov2.from_checkpoint(config, tensors)
    except BnnoodError:
        raise
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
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
    if weights.origin.sha256 != origin.sha256:
        raise BnnoodError(
            f"The encoder in {weights.origin.location} is not the one this detector was fitted "
            "with: its checksum differs. Restore the original, or fit again."
        )
    return weights


def _find_file(location: str, revision: str | None, name: str) -> Path:
    if revision is None:
        if not (Path(location) / name).is_file():
            raise BnnoodError(
                f"There is no {name} in {location}. Give as the encoder a folder that holds "
                f"{' and '.join(_FILES)} from {HUB_NAME}."
            )
        return Path(location) / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(location, name, revision=revision))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise BnnoodError(
            f"Could not download {location} ({type(error).__name__}). Connect to the internet, "
            f"give as the encoder a folder that holds its {' and '.join(_FILES)}, or fit with "
            "the encoder `cnn`, which needs no download."
        ) from error
