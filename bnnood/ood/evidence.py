"""Why an input got its score: in words, by its nearest ordinary inputs, and as a heat map."""

from typing import NamedTuple

import numpy as np

from bnnood.data import image_files, pixels
from bnnood.data.inputs import Inputs
from bnnood.features.source import Source
from bnnood.ood.contract import State
from bnnood.ood.familiar import Familiar
from bnnood.ood.scoring import Scored
from bnnood.ood.views import VIEWS
from bnnood.ood.views.patches import PatchBank, patch_grid
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import pinned_settings


class Evidence(NamedTuple):
    inputs: Inputs
    source: Source
    state: State
    familiar: Familiar
    scored: Scored

    @property
    def has_heat_maps(self) -> bool:
        return self.source.nature == "photographs"

    def nearest_rows(self) -> np.ndarray:
        """`(inputs, 3)` rows of the bank, or no columns if the detector keeps none."""
        nearest = self.scored.explanation.nearest
        if nearest is None or self.familiar.classes is None:
            return np.zeros((len(self.inputs), 0), np.int32)
        return nearest[:, : len(self.familiar.classes)]

    def nearest_ids(self) -> np.ndarray:
        rows = self.nearest_rows()
        return self.familiar.bank_ids()[rows] if rows.size else rows

    def reason(self, row: int) -> str:
        conversion = self.source.conversion
        unseen = self.scored.unseen[row]
        if unseen >= 0:
            name = conversion.column_name(unseen)
            value = conversion.cell(self.inputs, row, unseen)
            if value is None:
                return f"{name} has a gap, which it never had in fitting"
            return f"{name} is {value!r}, a category that fitting never saw"
        parts = self.scored.explanation.parts
        strongest = max(parts, key=lambda name: parts[name][row])
        if strongest not in VIEWS:
            return "a high " + next(name for name in parts if name != "unseen") + " score"
        words = f"{VIEWS[strongest].reason} ({strongest} view)"
        columns = self._columns(row)
        return f"{words}; most of all in {', '.join(columns)}" if columns else words

    @pinned_settings()
    def patch_grid(self, row: int) -> np.ndarray:
        """The image is encoded again, so that a result need not hold every image's patches."""
        if not self.has_heat_maps:
            raise BnnoodError(
                "This detector has no heat maps. They need images, the method `default` and the "
                'encoder "dinov2": fit again with those.'
            )
        encoded = self.source.encode(self.source.conversion.convert(self.inputs, row, row + 1))
        assert encoded.patches is not None
        return patch_grid(PatchBank(**self.state.views["patches"].learned), encoded.patches[0])

    def heat_map(self, row: int) -> np.ndarray:
        grid = self.patch_grid(row)
        if self.inputs.array is None:
            height, width = image_files.upright_size(self.inputs.path(row))
        else:
            height, width = self.inputs.array.shape[1:3]
        return pixels.resize(grid[..., None], height, width)[..., 0]

    def _columns(self, row: int) -> list[str]:
        """A network's units mean nothing to a reader, unless the user has named them."""
        origins = self.source.column_origins
        found = self.scored.explanation.columns
        conversion = self.source.conversion
        if origins is None or found is None:
            return []
        if self.source.nature != "table" and not conversion.columns:
            return []
        names = (conversion.column_name(origins[column]) for column in found[row] if column >= 0)
        return list(dict.fromkeys(names))
