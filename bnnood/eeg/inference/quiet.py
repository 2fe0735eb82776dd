"""A baseline that a seizure cannot capture: only what the model finds quiet without one serves."""

import numpy as np

from bnnood.eeg.events import smoothed
from bnnood.eeg.inference.prediction import predict_each
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.baseline import (
    BaselinedFeatures,
    QuietTest,
    against_another,
    against_itself,
    without_baseline,
)
from bnnood.eeg.preprocessing.prepared import PreparedRecording

_QUIET = 0.9
"""The probability of a seizure under which a second may serve. It is part of the saved format.

By amplitude alone, the EEG after a seizure is suspect. A lower one leaves many clips no baseline.
"""


def with_baseline(
    model: SeizureModel, prepared: PreparedRecording, given: PreparedRecording | None = None
) -> PreparedRecording:
    """The recording as the model judges it. Networks that take no baseline see it unchanged."""
    if not isinstance(prepared.windows, BaselinedFeatures):
        return prepared
    features = prepared.windows.features
    if given is not None:
        assert given.features is not None
        return prepared._replace(windows=against_another(features, given.features))
    is_quiet = _quiet_test(model, without_baseline(features))
    return prepared._replace(windows=against_itself(features, is_quiet))


def _quiet_test(model: SeizureModel, absolute: BaselinedFeatures) -> QuietTest:
    def is_quiet(start: int, stop: int) -> np.ndarray:
        (probability,) = predict_each(model, [absolute[start:stop]])
        return smoothed(probability, model.rule) < _QUIET

    return is_quiet
