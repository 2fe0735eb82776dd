"""What disconnected electrodes record, so that the default network learns that it is no seizure."""

from functools import cache

import numpy as np
import scipy.signal

from bnnood.eeg.electrodes import BIPOLAR
from bnnood.eeg.io.recording import from_array
from bnnood.eeg.profile import Profile
from bnnood.eeg.spectra import RATE

_EXAMPLES = 24
_SECONDS = 20
_MICROVOLTS = (5, 400)


@cache
def noise_features() -> tuple[np.ndarray, ...]:
    """A profile's features for noise of several colours and sizes, from white to brown."""
    rng = np.random.default_rng(0)
    examples = []
    for memory in 1 - np.geomspace(1, 0.01, _EXAMPLES):
        white = rng.standard_normal((len(BIPOLAR), _SECONDS * RATE))
        noise = scipy.signal.lfilter([1], [1, -memory], white)
        size = np.exp(rng.uniform(*np.log(_MICROVOLTS)))
        examples.append(Profile(from_array("noise", size * noise / noise.std(), BIPOLAR, RATE))[:])
    return tuple(examples)
