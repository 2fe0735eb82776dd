"""A new view or source needs nothing but its entry in a table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from synthetic import blobs

import bnnood
from bnnood.features import sources
from bnnood.features.network import NetworkSource
from bnnood.features.source import Encoded
from bnnood.ood.views import VIEWS
from bnnood.ood.views.view import Finding, View

DATA, CLASSES = blobs(600, seed=0)
HELD_OUT = blobs(400, seed=1)[0]


class Level(NamedTuple):
    mean: np.ndarray


def test_a_new_view_is_fitted_scored_and_saved(tmp_path, monkeypatch, embedding_detector):
    view = View(
        reason="a high last column",
        fit=lambda vectors, context, whole: Level(vectors[:, -1].mean()),
        score=lambda level, vectors: Finding(vectors[:, -1] - level.mean),
        state_type=Level,
    )
    monkeypatch.setitem(VIEWS, "last column", view.weighted(table=50))
    bnnood.fit(DATA, CLASSES, calibration=HELD_OUT, epochs=5).save(tmp_path / "guard")
    high = np.array([5, 0, 0, 0, 0, 0, 0, 2.5])
    assert embedding_detector.score(high).p_value > 0.2
    result = bnnood.load(tmp_path / "guard").score(high)
    assert result.p_value < 0.03
    assert result.reason[0].startswith("a high last column")
    monkeypatch.delitem(VIEWS, "last column")
    with pytest.raises(bnnood.BnnoodError, match="uses the view 'last column'"):
        bnnood.load(tmp_path / "guard")


@dataclass(frozen=True, eq=False, kw_only=True)
class Magnitudes(NetworkSource):
    kind = "magnitudes"

    @classmethod
    def choose(cls, inputs, options):
        wanted = options.encoder == cls.kind
        return super().choose(inputs, options._replace(encoder=None)) if wanted else None

    def encode(self, converted):
        return Encoded(np.abs(converted))


def test_a_new_source_is_chosen_used_and_saved(tmp_path, monkeypatch):
    table = {Magnitudes.kind: Magnitudes} | sources.SOURCES
    for module in ("features.sources", "ood.saving.detector_file"):
        monkeypatch.setattr(f"bnnood.{module}.SOURCES", table)
    bnnood.fit(DATA, encoder="magnitudes", calibration=HELD_OUT).save(tmp_path / "guard")
    detector = bnnood.load(tmp_path / "guard")
    np.testing.assert_array_equal(detector.score(-HELD_OUT).score, detector.calibration_scores)
