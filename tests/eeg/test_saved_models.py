"""Seizure models of each format version detect as they did."""

from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from bnnood import eeg

FIXTURES = Path(__file__).parents[1] / "fixtures"
CHANNELS = ("F7", "T3", "T5", "F8", "T4", "T6")
pytestmark = pytest.mark.filterwarnings("ignore::bnnood.BnnoodWarning")


def noise_with_a_rhythm():
    time = np.arange(90 * 128) / 128
    white = np.random.RandomState(0).normal(size=(6, len(time)))
    traces = 2 * scipy.signal.lfilter([1], [1, -0.95], white)
    traces[1] += np.sin(2 * np.pi * 5 * time) * np.clip(time - 65, 0, None) ** 2 / 12
    return traces


def three_ways(model):
    """Against itself, against a given baseline, and by absolute amplitude."""
    traces = noise_with_a_rhythm()
    rhythm, layout = traces[:, 72 * 128 :], {"rate": 128, "channels": CHANNELS}
    return {
        "own": eeg.detect(model, traces, **layout),
        "given": eeg.detect(model, rhythm, baseline=traces[:, : 60 * 128], **layout),
        "none": eeg.detect(model, rhythm, **layout),
    }


def test_version_3_gives_its_original_results():
    found = three_ways(eeg.load(FIXTURES / "version3/pooled-v2.safetensors"))
    with np.load(FIXTURES / "version3/pooled-v2.npz") as expected:
        for name, detection in found.items():
            np.testing.assert_allclose(detection.probability, expected[name], atol=5e-3)
    assert [one.without_baseline.any() for one in found.values()] == [False, False, True]
    assert found["given"].side == ["left"]


def test_version_2_saved_again_loses_only_its_patients_names(tmp_path):
    old = eeg.load(FIXTURES / "version2/pooled.safetensors")
    old.save(tmp_path / "model")
    assert old.patients[0].encode() not in (tmp_path / "model").read_bytes()
    before, after = (
        eeg.detect(model, noise_with_a_rhythm(), rate=128, channels=CHANNELS)
        for model in (old, tmp_path / "model")
    )
    np.testing.assert_array_equal(before.probability, after.probability)
    assert not before.onset_zone
