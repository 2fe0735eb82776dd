"""The files of a pretrained model, from the Hugging Face hub or from a folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError

DAMAGE = (ValueError, KeyError, TypeError, safetensors.SafetensorError)
"""What reading the wrong files raises."""


class Origin(NamedTuple):
    """What a saved detector keeps in place of the weights."""

    location: str
    """A repository on the hub, or if there is no revision a folder, which is saved as an alias."""
    revision: str | None
    sha256: str
    """Of the weights, so that other ones are noticed."""

    def to_save(self) -> dict[str, str | None]:
        location = self.location if self.revision else places.alias_of(self.location)
        return self._replace(location=location)._asdict()

    def require_same(self, found: "Origin") -> None:
        if found.sha256 != self.sha256:
            raise BnnoodError(
                f"The encoder in {found.location} is not the one this detector was fitted with: "
                "its checksum differs. Restore the original, or fit again."
            )


def find_file(location: str, revision: str | None, name: str, advice: str) -> Path:
    """`advice` says what folder would serve."""
    if revision is None:
        if not (Path(location) / name).is_file():
            raise BnnoodError(f"There is no {name} in {location}. Give as the encoder {advice}.")
        return Path(location) / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(location, name, revision=revision))
    except Exception as error:  # The hub's client raises its HTTP library's errors too.
        raise BnnoodError(
            f"Could not download {location} ({type(error).__name__}). Connect to the internet, or "
            f"give as the encoder {advice}."
        ) from error


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """NumPy cannot take the checksum of bfloat16, so that is widened."""
    return {
        name: tensor.astype("float32") if tensor.dtype.name == "bfloat16" else tensor
        for name, tensor in safetensors.numpy.load_file(path).items()
    }
