"""What a detector remembers of the inputs that it was fitted on, beside its method's state."""

import json
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from bnnood.runtime.errors import BnnoodError, warn

_REFUSED_SHARE = 0.5
_NOTABLE_SHARE = 0.05


class ReferenceIndex(NamedTuple):
    """A detector from a version 1 file remembers nothing."""

    fingerprints: np.ndarray | None = None
    """Of the fitted inputs, unless they repeat by nature."""
    classes: np.ndarray | None = None
    """The class index of each input in the bank of neighbours."""
    ids: np.ndarray | None = None
    """Their ids: integers, or else UTF-8 text, packed."""
    id_ends: np.ndarray | None = None
    thumbnails: np.ndarray | None = None
    """Their JPEG files, packed."""
    thumbnail_ends: np.ndarray | None = None
    labels: np.ndarray | None = None
    """The user's label for each of `classes`, as JSON. A model's own logits may be others."""

    def with_labels(self, labels: np.ndarray) -> Self:
        packed, _ = _pack([json.dumps(labels.tolist()).encode()])
        return self._replace(labels=packed)

    def class_labels(self) -> np.ndarray | None:
        return None if self.labels is None else np.array(json.loads(self.labels.tobytes()))

    def with_ids(self, ids: Sequence[Any]) -> Self:
        if all(isinstance(name, Integral) and abs(int(name)) < 2**63 for name in ids):
            return self._replace(ids=np.array(ids, np.int64))
        packed, ends = _pack([str(name).encode(errors="surrogateescape") for name in ids])
        return self._replace(ids=packed, id_ends=ends)

    def with_thumbnails(self, files: Sequence[bytes]) -> Self:
        packed, ends = _pack(files)
        return self._replace(thumbnails=packed, thumbnail_ends=ends)

    def bank_ids(self) -> np.ndarray:
        assert self.ids is not None
        if self.id_ends is None:
            return self.ids
        texts = (part.tobytes() for part in np.split(self.ids, self.id_ends[:-1]))
        return np.array([text.decode(errors="surrogateescape") for text in texts], object)

    def thumbnail(self, row: int) -> bytes | None:
        if self.thumbnails is None or self.thumbnail_ends is None:
            return None
        start = self.thumbnail_ends[row - 1] if row else 0
        return self.thumbnails[start : self.thumbnail_ends[row]].tobytes()

    def require_held_out(
        self,
        fingerprints: np.ndarray,
        what: str = "calibration inputs",
        harm: str = "makes the p-values too small. Calibrate on held-out inputs",
    ) -> None:
        if self.fingerprints is None:
            return
        repeated = int(np.isin(fingerprints, self.fingerprints).sum())
        problem = (
            f"{repeated:,} of the {len(fingerprints):,} {what} are also in the data that the "
            f"detector is fitted on, which {harm}."
        )
        if repeated > _REFUSED_SHARE * len(fingerprints):
            raise BnnoodError(problem)
        if repeated > _NOTABLE_SHARE * len(fingerprints):
            warn(problem)


def _pack(items: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All the bytes, and where each item ends."""
    return np.frombuffer(b"".join(items), np.uint8), np.cumsum([len(item) for item in items])
