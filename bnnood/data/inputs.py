"""Whatever the user calls their data, as numbered rows that can be read a piece at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bnnood.data.images.image_files import Picture
from bnnood.data.npz import map_npy
from bnnood.data.records import OtherArrays
from bnnood.data.tables.cells import level_of

FEATURE_ROLES = ("feature", "category", "text")


def text_places(schema: Sequence[Mapping[str, Any]] | None) -> list[int]:
    """Among the features."""
    roles = [spec["role"] for spec in schema or () if spec["role"] in FEATURE_ROLES]
    return [place for place, role in enumerate(roles) if role == "text"]


@dataclass(frozen=True)
class Inputs:
    """An array in memory or in a file; or `pictures`; or else `ids`, image files in `folder`."""

    name: str
    """For messages."""
    ids: Sequence[Any]
    array: np.ndarray | None = None
    folder: Path | None = None
    pictures: Sequence[Picture] | None = None
    from_file: bool = False
    labels: Any = None
    groups: Any = None
    columns: Sequence[str] | None = None
    """The names of a table's features."""
    levels: Mapping[int, Sequence[str]] | None = None
    """For each column of words, the values that it indexes. Not None if NaN is surely a gap."""
    schema: tuple[dict[str, Any], ...] | None = None
    """The role and type of each of a table's columns. Only the features are in `array`."""
    times: np.ndarray | None = None
    """Float64, from a table's time column or else its running number. NaN where it is missing."""
    logits: np.ndarray | None = None
    """These and `features` are there if `array` holds embeddings that came with them."""
    features: np.ndarray | None = None
    others: OtherArrays | None = None
    file: Path | None = None
    """The table or the file of texts that they were read from."""
    frame: Callable[[], Any] | None = None
    """Gives a table as the user has it, with all its columns, for a model that was fitted so."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def are_images(self) -> bool:
        return self.array is None or self.array.ndim > 2

    @property
    def text_columns(self) -> list[int]:
        """The places in `array` of the columns of free text."""
        return text_places(self.schema)

    @property
    def output_widths(self) -> tuple[int, ...]:
        parts = (self.array, self.logits, self.features)
        return tuple(0 if part is None else part.shape[-1] for part in parts)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """`array` and `others`, by name. It is empty if there are no others."""
        if self.others is None or self.array is None:
            return {}
        return {self.others.first: self.array} | self.others.arrays

    def require_one_array(self) -> None:
        if self.others is not None:
            self.others.require_spare(self.name)

    def rows(self, start: int, stop: int) -> np.ndarray:
        if isinstance(self.array, np.memmap) and self.from_file:
            # Pages read through a long-lived mapping would pile up in this process's memory.
            return np.array(map_npy(Path(self.name)).reshape(self.array.shape)[start:stop])
        assert self.array is not None
        return np.asarray(self.array[start:stop])

    def cell(self, row: int, column: int) -> str | None:
        """What a table holds there, or None for a gap."""
        value = self.rows(row, row + 1)[0, column]
        if np.isnan(value):
            return None
        levels = (self.levels or {}).get(column)
        return level_of(value) if levels is None else levels[int(value)]

    def picture(self, row: int) -> Picture:
        if self.pictures is not None:
            return self.pictures[row]
        assert self.folder is not None
        return self.folder / self.ids[row]

    def copy_of(self, row: int) -> Self:
        """One input, which does not keep the others in memory."""
        bare = replace(
            self, ids=[self.ids[row]], labels=None, groups=None, times=None, others=None, frame=None
        )
        if self.array is None:
            return replace(bare, pictures=[self.picture(row)])
        return replace(bare, array=self.rows(row, row + 1).copy(), logits=None, features=None)
