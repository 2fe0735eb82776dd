"""Where the photographs of a batch are unusual."""

import numpy as np

from bnnood.data import survey
from bnnood.data.images import pixels
from bnnood.features.pretrained import PretrainedSource
from bnnood.features.source import Source
from bnnood.ood.methods import default
from bnnood.ood.scoring.evidence import Evidence
from bnnood.ood.scoring.regions import Region, mask_of, regions_of, threshold_of
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import pinned_settings


def require_heat_maps(source: Source) -> None:
    if source.feature_kind != "photographs":
        raise BnnoodError(
            "This detector has no heat maps or masks. They need images, the method `default` and "
            'the encoder "dinov2": fit again with those.'
        )


class HeatMaps:
    """Heat is a patch's distance, in units of the score that the patches give an ordinary image.

    An image is encoded again when its map is first wanted, so that a result holds no patches.
    """

    def __init__(self, evidence: Evidence) -> None:
        require_heat_maps(evidence.source)
        assert isinstance(evidence.source, PretrainedSource)
        assert evidence.scored.peak is not None
        self._evidence = evidence
        self._source = evidence.source
        self._grids: dict[int, np.ndarray] = {}
        self.peaks = evidence.scored.peak
        """Each image's highest heat."""

    @pinned_settings()
    def grid(self, row: int) -> np.ndarray:
        """A heat for each patch, laid out as in the image."""
        if row not in self._grids:
            inputs, place = self._evidence.require(row)
            (patches,) = next(self._source.patch_chunks(inputs, [place]))
            heat = default.heat_of(self._evidence.state, patches)
            # A lone image rounds differently, which must not move it across a threshold.
            heat = np.minimum(heat, self.peaks[row])
            heat[heat.argmax()] = self.peaks[row]
            self._grids[row] = heat.reshape(self._source.grid)
        return self._grids[row]

    def heat_map(self, row: int) -> np.ndarray:
        return pixels.resize(self.grid(row)[..., None], *self._size(row))[..., 0]

    def threshold(self, alpha: float) -> float:
        return threshold_of(self._evidence.calibration.require_peaks(), alpha)

    def mask(self, row: int, alpha: float) -> np.ndarray:
        threshold = self.threshold(alpha)
        if self.peaks[row] <= threshold:
            return np.zeros(self._size(row), bool)
        return mask_of(self.grid(row), threshold, self._size(row))

    def regions(self, row: int, alpha: float) -> list[Region]:
        threshold = self.threshold(alpha)
        if self.peaks[row] <= threshold:
            return []
        return regions_of(self.grid(row), threshold, self._size(row))

    def _size(self, row: int) -> tuple[int, int]:
        return survey.image_size(*self._evidence.require(row))
