"""What the default network sees: derivations, spectra, the baseline, and faults."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError
from bnnood.eeg.channels.electrodes import BIPOLAR, ELECTRODES
from bnnood.eeg.channels.montage import derive
from bnnood.eeg.preprocessing import quality, spectra
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.recording import from_array

RATE = 256
TIME = np.arange(60 * RATE) / RATE


def background(channels=19, seconds=60):
    white = np.random.default_rng(0).normal(size=(channels, seconds * RATE))
    return 4 * scipy.signal.lfilter([1], [1, -0.97], white)


def features_of(traces, labels=ELECTRODES):
    return SpectralFeatures(from_array("test", traces, labels, RATE))


@given(st.sampled_from(range(1, spectra.BANDS)), st.floats(2, 500))
def test_a_sine_has_its_power_in_microvolts_around_its_band(band, amplitude):
    frequency = np.mean(spectra.EDGES[band : band + 2])
    sine = amplitude * np.sin(2 * np.pi * frequency * np.arange(8 * spectra.RATE) / spectra.RATE)
    power = spectra.spectra_of(np.float32(sine[None])).power[:, 0]
    np.testing.assert_allclose(power.sum(axis=-1), amplitude**2 / 2, rtol=0.01)
    assert (power.argmax(axis=-1) == band).all()


def test_any_reference_and_the_bipolar_export_read_the_same():
    traces = dict(zip(ELECTRODES, background(), strict=True))
    expected = features_of(background())[:]
    pairs = [np.subtract(*map(traces.get, name.split("-"))) for name in BIPOLAR]
    against_cz = [trace - traces["Cz"] for trace in traces.values()]
    for other in (features_of(pairs[::-1], BIPOLAR[::-1]), features_of(against_cz)):
        assert np.mean(np.abs(other[:] - expected) > 0.02) < 1e-3


@pytest.mark.parametrize(
    ("labels", "wanted", "count"),
    [
        ("TP9 AF7 AF8 TP10 ECG", "", 4),
        ("F7-T7 T7-P7 F8-T8 T8-P8 P7-T7 -", "", 4),
        (" ".join(ELECTRODES) + " FC1 FC2 CP5 POz Oz EOG", "", 23),
        (" ".join(ELECTRODES), "f7,T7,F8,T8", 2),
        (" ".join(ELECTRODES), "F7-F8,T3-T4,C3-C4,O1-O2", 4),
        (" ".join(BIPOLAR), "F7,T7,P7,O1", 3),
        ("E1 E2 E3 E4 E5 Status", "E1,E2,E3,e4", 4),
    ],
)
def test_any_montage_gives_derivations_without_a_reference(labels, wanted, count):
    names = labels.split()
    recording = from_array("test", np.ones((len(names), RATE)), names, RATE)
    found = derive(recording, wanted.split(",") if wanted else ())
    assert len(found.names) == count
    assert not {"ECG", "EOG", "Status", "-"} & {names[index] for index in found.montage.sources}
    if "-" not in labels:
        np.testing.assert_allclose(found.montage.matrix.sum(axis=1), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("wanted", "message"), [((), "list those that are EEG"), (("C3", "E1", "E2", "Fz"), "lacks Fz")]
)
def test_too_few_or_absent_channels_are_named(wanted, message):
    with pytest.raises(BnnoodError, match=message):
        derive(from_array("test", np.ones((4, RATE)), ["C3", "C4", "E1", "E2"], RATE), wanted)


def test_amplitude_is_there_both_in_microvolts_and_against_the_baseline():
    traces = background()
    traces[:, 40 * RATE : 50 * RATE] *= 3
    plain, doubled = (features_of(gain * traces)[:].astype(float) for gain in (1, 2))
    np.testing.assert_allclose(doubled[..., 0] - plain[..., 0], np.log(4), atol=0.02)
    np.testing.assert_allclose(doubled[..., -6], plain[..., -6], atol=0.02)
    assert plain[42:48, :, -6].mean() - plain[:38, :, -6].mean() == pytest.approx(
        np.log(9), abs=0.2
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: 0 * x + 7, "flat"),
        (lambda x: x / 1000, "flat"),
        (lambda x: x * 1000, "too large"),
        (lambda x: np.clip(50 * x, -300, 300), "saturated"),
        (lambda x: x / 10 + np.arange(19)[:, None] * 90 * np.sin(100 * np.pi * TIME), "mains only"),
        (lambda x: x * np.nan, "missing values"),
    ],
)
def test_faults_are_found_where_they_are(spoil, cause):
    traces = background()
    traces[:, 20 * RATE : 30 * RATE] = spoil(traces)[:, 20 * RATE : 30 * RATE]
    features = features_of(traces)
    faults = features.faults()
    assert {quality.FAULTS[code] for code in faults[21:29]} == {cause}
    assert faults[20:30].all()
    assert not faults[:16].any()
    assert not faults[34:].any()
    assert np.isfinite(features[:]).all()


def test_a_few_dead_electrodes_or_some_hum_leave_it_readable():
    traces = background() + np.linspace(0, 60, 19)[:, None] * np.sin(100 * np.pi * TIME)
    traces[:5] = 0
    assert not features_of(traces).faults().any()
