import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnnood
from bnnood.eeg import Event
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.events import to_mask
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.simulator.label_noise import LABEL_NOISES, mislabel
from bnnood.eeg.simulator.patient import make_patient, record

pytest.importorskip("edfio")


@pytest.mark.parametrize("seed", range(3))
def test_the_seizure_is_strongest_in_its_zone_and_only_between_its_times(seed):
    patient = make_patient(np.random.default_rng(seed))
    (quiet, event), (loud, _) = (record(np.random.default_rng(0), patient, 90, n) for n in (2, 3))
    seizure = 3 * quiet - 2 * loud  # Level 3 has 1.5 times the noise of level 2, which cancels.
    power = np.square(seizure).reshape(19, 90, -1).mean(axis=2)
    np.testing.assert_array_equal(power.sum(axis=0) > 1e-6, to_mask([event], 90))
    assert ELECTRODES[power[:, event.onset + 2].argmax()] in event.channels
    assert loud.std() > quiet.std()


@given(st.sampled_from(LABEL_NOISES), st.integers(5, 200), st.floats(0, 1), st.integers(0, 99))
def test_label_noise_goes_the_way_its_name_says(noise, onset, severity, seed):
    event = Event(onset, onset + 40)
    events = mislabel(np.random.default_rng(seed), event, 300, noise, severity)
    truth, given_mask = to_mask([event], 300), to_mask(events, 300)
    added, lost = np.sum(given_mask & ~truth), np.sum(truth & ~given_mask)
    assert all(0 <= e.onset < e.offset <= 300 for e in events)
    assert {
        "none": added == lost == 0,
        "over": (added, lost) == (round(60 * severity), 0),
        "under": added == 0 and lost == min(round(41 * severity), 35),
        "mixed": len(events) == 1 and lost <= 21,
        "missed": added == 0 and lost in (0, 40),
        "spurious": lost == 0 and (added > 0) == (len(events) == 2),
    }[noise]


@pytest.mark.parametrize("severity", [0.2, 0.7])
def test_random_label_noise_is_as_common_as_its_severity_says(severity):
    rng, event = np.random.default_rng(0), Event(100, 140)

    def drawn(noise):
        return [mislabel(rng, event, 300, noise, severity) for _ in range(400)]

    assert np.mean([not marks for marks in drawn("missed")]) == pytest.approx(severity, abs=0.07)
    spurious = np.mean([len(marks) == 2 for marks in drawn("spurious")])
    assert spurious == pytest.approx(severity, abs=0.07)
    # Uniformly up to half the severity is cut from the seizure, and up to a minute's share added.
    change = np.mean([mark.offset - mark.onset - 40 for (mark,) in drawn("mixed")])
    assert change == pytest.approx(30 * severity - 41 * severity / 4, abs=1.5)


def test_the_folder_keeps_true_labels_apart_and_is_never_overwritten(tmp_path):
    size = {"patients": 1, "recordings": 1, "seconds": 120}
    truth = bnnood.eeg.simulate(tmp_path / "over", **size)
    bnnood.eeg.simulate(tmp_path / "none", label_noise="none", **size)
    (noisy,), (clean,) = read_corpus(tmp_path / "over"), read_corpus(tmp_path / "none")
    assert noisy.name == "sub-01/ses-01/eeg/sub-01_ses-01_task-szMonitoring_run-00_eeg.edf"
    assert read_event_table(next(truth.rglob("*.tsv"))).events == clean.events != noisy.events
    np.testing.assert_array_equal(noisy.recording.read([0], 0, 9), clean.recording.read([0], 0, 9))
    with pytest.raises(bnnood.BnnoodError, match="already holds"):
        bnnood.eeg.simulate(tmp_path / "over")
