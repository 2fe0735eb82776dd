"""What a detector remembers of the inputs that it was fitted on, beside its method's state."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bnnood.data import copies, texts
from bnnood.data.conversion import Conversion
from bnnood.data.images.thumbnails import as_jpeg, as_picture, stretched
from bnnood.data.inputs import Inputs
from bnnood.data.opening import open_inputs
from bnnood.data.tables.reading import TableOptions
from bnnood.runtime import places
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike

_THUMBNAIL_SIDE = 96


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
    """Packed: JPEG files of images that `folder` does not hold, or the excerpts of texts."""
    thumbnail_ends: np.ndarray | None = None
    labels: np.ndarray | None = None
    """The user's label for each of `classes`, as JSON. A model's own logits may be others."""
    folder: np.ndarray | None = None
    """The path that `ids` are relative to, if they name files, or else the file of their texts.

    A saved detector has only its alias.
    """
    ids_were_absolute: np.ndarray | None = None

    def _folder(self) -> Path | None:
        return None if self.folder is None else Path(os.fsdecode(self.folder.tobytes()))

    def _with_folder(self, folder: PathLike) -> Self:
        return self._replace(folder=np.frombuffer(os.fsencode(folder), np.uint8))

    def with_labels(self, labels: np.ndarray) -> Self:
        packed, _ = _pack([json.dumps(labels.tolist()).encode()])
        return self._replace(labels=packed)

    def class_labels(self) -> np.ndarray | None:
        return None if self.labels is None else np.array(json.loads(self.labels.tobytes()))

    def with_folder_of(self, inputs: Inputs) -> Self:
        common = places.common_folder(inputs.ids)
        if common is not None:
            return self._with_folder(common)._replace(ids_were_absolute=np.asarray(True))
        if inputs.folder is not None:
            return self._with_folder(inputs.folder.absolute())
        are_paths = inputs.pictures is not None and all(
            Path(str(name)) == picture and not places.is_absolute(name)
            for name, picture in zip(inputs.ids, inputs.pictures, strict=True)
        )
        return self._with_folder(Path.cwd()) if are_paths else self

    def shortened(self, ids: Sequence[Any]) -> list[Any]:
        """Ids of fitted inputs, without this machine's paths."""
        folder = self._folder()
        return [places.shortened(name, folder) for name in ids]

    def lengthened(self, ids: Sequence[Any]) -> list[Any]:
        """Undo `shortened`, for the place where the files are now."""
        folder = self._folder() if self.ids_were_absolute else None
        return list(ids) if folder is None else [str(folder / name) for name in ids]

    def for_file(self, conversion: Conversion, thumbnails: bool) -> Self:
        """What is safe to send to others. It has pictures and texts only on request."""
        index = self._replace(thumbnails=None, thumbnail_ends=None)
        if thumbnails:
            rows = range(0 if self.classes is None else len(self.classes))
            files = [(text or "").encode() for text in self.excerpts(rows, conversion).values()]
            files = files or [self.thumbnail(row, conversion) or b"" for row in rows]
            index = index.with_thumbnails(files) if any(files) else index
        folder = self._folder()
        return index if folder is None else index._with_folder(places.alias_of(folder))

    def loaded_from(self, path: PathLike) -> Self:
        """Undo `for_file`, as far as this machine has the files."""
        alias = self._folder()
        if alias is None:
            return self
        folder = places.find(str(alias), path)
        return self._with_folder(folder)._replace(
            ids_were_absolute=self.ids_were_absolute if folder.is_dir() else None
        )

    def with_ids(self, ids: Sequence[Any]) -> Self:
        if all(isinstance(name, Integral) and abs(int(name)) < 2**63 for name in ids):
            return self._replace(ids=np.array(ids, np.int64))
        packed, ends = _pack(
            [str(name).encode(errors="surrogateescape") for name in self.shortened(ids)]
        )
        return self._replace(ids=packed, id_ends=ends)

    def with_thumbnails(self, files: Sequence[bytes]) -> Self:
        packed, ends = _pack(files)
        return self._replace(thumbnails=packed, thumbnail_ends=ends)

    def with_texts(self, inputs: Inputs, bank: Sequence[int]) -> Self:
        index = self.with_thumbnails([str(texts.excerpt(inputs, row)).encode() for row in bank])
        has_place = inputs.file is not None and self.folder is None
        return index._with_folder(Path(inputs.name).absolute()) if has_place else index

    def excerpts(self, rows: Sequence[int], conversion: Conversion) -> dict[int, str | None]:
        """Of these texts in the bank, if they were kept or their files can be reached."""
        if not conversion.table.text_columns:
            return {}
        if self.thumbnails is not None and self.thumbnail_ends is not None:
            return {x: _unpack(self.thumbnails, self.thumbnail_ends, x).decode() for x in rows}
        place = self._folder()
        if place is None or not len(rows):
            return dict.fromkeys(rows)
        try:
            opened = open_inputs(place, tables=TableOptions(fitted=conversion.table))
            inputs = conversion.batched(opened)
            prints = conversion.fingerprints(inputs)
        except BnnoodError:
            return dict.fromkeys(rows)
        # An id may have passed to another text, or be shared.
        assert self.fingerprints is not None
        counts = Counter(map(str, inputs.ids))
        fitted = np.flatnonzero(np.isin(prints, self.fingerprints)).tolist()
        row_of = {name: row for row in fitted if counts[name := str(inputs.ids[row])] == 1}
        names = [str(name) for name in self.shortened(self.bank_ids().tolist())]
        return {
            x: texts.excerpt(inputs, row_of[names[x]]) if names[x] in row_of else None for x in rows
        }

    def bank_ids(self) -> np.ndarray:
        assert self.ids is not None
        if self.id_ends is None:
            return self.ids
        texts = (part.tobytes() for part in np.split(self.ids, self.id_ends[:-1]))
        names = [text.decode(errors="surrogateescape") for text in texts]
        return np.array(self.lengthened(names), object)

    def thumbnail(self, row: int, conversion: Conversion) -> bytes | None:
        """A JPEG file of an image in the bank, if it was kept or its own file can be reached."""
        if conversion.kind != "image":
            return None
        if self.thumbnails is not None and self.thumbnail_ends is not None:
            return _unpack(self.thumbnails, self.thumbnail_ends, row) or None
        folder = self._folder()
        if folder is None or self.id_ends is None:
            return None
        assert self.ids is not None
        assert self.fingerprints is not None
        name = _unpack(self.ids, self.id_ends, row).decode(errors="surrogateescape")
        try:
            image = conversion.convert(Inputs(name, [name], folder=folder), [0])
        except BnnoodError:
            return None
        # The name may have passed to another picture.
        is_fitted = np.isin(copies.fingerprints(image), self.fingerprints).all()
        return thumbnail_of(image[0], conversion) if is_fitted else None


def thumbnail_of(converted: np.ndarray, conversion: Conversion) -> bytes:
    image = stretched(converted) if conversion.value_range else converted
    return as_jpeg(as_picture(image, _THUMBNAIL_SIDE))


def _unpack(packed: np.ndarray, ends: np.ndarray, row: int) -> bytes:
    return packed[ends[row - 1] if row else 0 : ends[row]].tobytes()


def _pack(items: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """All the bytes, and where each item ends."""
    return np.frombuffer(b"".join(items), np.uint8), np.cumsum([len(item) for item in items])
