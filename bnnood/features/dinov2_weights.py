"""DINOv2's pretrained weights, from the model hub or a local folder."""

import json
from pathlib import Path
from typing import NamedTuple

import safetensors.numpy

from bnnood.nn.dinov2 import Dinov2, from_checkpoint
from bnnood.nn.layers import Params
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError

HUB_NAME = "facebook/dinov2-small"
HUB_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_FILES = ("config.json", "model.safetensors")


class Origin(NamedTuple):
    """What a saved detector keeps in place of the weights."""

    location: str
    """A repository on the hub, or a local folder if there is no revision."""
    revision: str | None
    sha256: str
    """Of the weights, so that other ones are noticed."""


class Weights(NamedTuple):
    origin: Origin
    module: Dinov2
    params: Params


def load_dinov2(location: str = HUB_NAME, revision: str | None = HUB_REVISION) -> Weights:
    config_path, weights_path = (_find(location, revision, name) for name in _FILES)
    try:
        config = json.loads(config_path.read_bytes())
        tensors = safetensors.numpy.load_file(weights_path)
        # NumPy cannot take the checksum of bfloat16.
        narrow = (name for name, tensor in tensors.items() if tensor.dtype.name == "bfloat16")
        tensors |= {name: tensors[name].astype("float32") for name in narrow}
        module, params = from_checkpoint(config, tensors)
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise BnnoodError(
            f"{location} is damaged, or is not a DINOv2 model ({error!r}). Download {HUB_NAME}."
        ) from error
    if "embeddings.register_tokens" in tensors:
        raise BnnoodError(f"{location} has register tokens, which bnnood lacks. Use {HUB_NAME}.")
    sha256 = storage.checksum(f"{module.heads} {module.epsilon}", tensors)
    return Weights(Origin(location, revision, sha256), module, params)


def reload_dinov2(origin: Origin, folder: storage.PathLike | None = None) -> Weights:
    """The encoder that a detector was fitted with, from `folder` if it has moved there."""
    if folder is None:
        weights = load_dinov2(origin.location, origin.revision)
    else:
        weights = load_dinov2(str(folder), None)
    if weights.origin.sha256 != origin.sha256:
        raise BnnoodError(
            f"The encoder in {weights.origin.location} is not the one this detector was fitted "
            "with: its checksum differs. Restore the original, or fit again."
        )
    return weights


def _find(location: str, revision: str | None, name: str) -> Path:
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
