"""Which seconds make a baseline, on features whose right answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnood.eeg.preprocessing.baseline import RELATIVE, against_another, against_itself
from bnnood.eeg.recording import from_array

POWER = RELATIVE.start


class Stepped:
    """Stands in for `SpectralFeatures`, with a given log power for each second and channel."""

    recording = from_array("stepped", np.zeros((1, 1)), ["C3"], 1)

    def __init__(self, power, channels=("F3-C3", "F4-C4")):
        self.power, self.channels, self.longest_read = np.float32(power), channels, 0

    def __len__(self):
        return len(self.power)

    def measures(self, start, stop):
        self.longest_read = max(self.longest_read, stop - start)
        own = np.zeros((stop - start, len(self.channels), 21), np.float32)
        own[..., 0] = self.power[start:stop].reshape(stop - start, -1)
        return own


def with_a_seizure(seconds, start, stop):
    power = np.full(seconds, 5.0)
    power[start:stop] = 8
    return against_itself(Stepped(power), lambda a, b: power[a:b] < 6)


@given(st.integers(1, 3300), st.integers(0, 3000))
def test_no_seizure_of_under_an_hour_captures_the_baseline(length, start):
    windows = with_a_seizure(9000, start + 2000, start + 2000 + length)
    middle = start + 2000 + length // 2
    np.testing.assert_array_equal(windows[middle : middle + 1][..., POWER], 3)


def test_without_a_quiet_stretch_there_is_no_baseline():
    windows = with_a_seizure(12000, 1200, 12000)
    lacks = windows.lacks_baseline()
    assert not lacks[:3000].any()
    assert lacks[3000:].all()
    across = windows[2990:3010]
    assert across[:10, :, -2].all()
    assert not across[10:, :, RELATIVE].any()
    assert across[..., -1].all()
    assert windows.features.longest_read <= 600


def test_the_baseline_follows_a_slow_change():
    windows = against_itself(Stepped(np.repeat([5, 7], 7200)))
    assert not windows[:600][..., POWER].any()
    assert not windows[-600:][..., POWER].any()


@pytest.mark.parametrize(
    ("channels", "expected"), [(("F4-C4", "F3-C3"), [3, 5]), (("F4-C4", "Fz-Cz"), [5, 5])]
)
def test_a_given_baseline_is_matched_by_name(channels, expected):
    other = Stepped(np.tile([1, 3], (30, 1)), channels)
    windows = against_another(Stepped(np.full(10, 6)), other)
    np.testing.assert_array_equal(windows[:][0, :, POWER], expected)
