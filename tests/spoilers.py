"""Faults to plant in the product, to show that a check notices them."""

from dataclasses import replace

import numpy as np

import bnnood
from bnnood.ood.calibration import Calibration
from bnnood.ood.methods import METHODS


def score_noise(monkeypatch):
    """`default` keeps its calibration, but knows nothing."""
    rng = np.random.default_rng(0)
    noise = METHODS["default"]._replace(
        score=lambda state, draws: rng.random(len(draws.embedding)), explain=None
    )
    monkeypatch.setitem(METHODS, "default", noise)


def miscalibrated(fit=bnnood.fit):
    """A `fit` whose calibration scores are too low, as those of training inputs would be."""

    def spoiled(*arguments, **options):
        detector = fit(*arguments, **options)
        scores = detector.calibration_scores
        return replace(detector, calibration=Calibration(np.minimum(scores, np.median(scores))))

    return spoiled
