import numpy as np
import pytest
from eeg_files import NEW_NAMES, chb_mit, edfio, waves, write_edf
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError, BnnoodWarning
from bnnood.eeg.channels.electrodes import BIPOLAR, ELECTRODES, mirrored
from bnnood.eeg.channels.montage import choose_channels
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.opening import open_recording
from bnnood.eeg.preprocessing.waveforms import Waveforms, WaveformSettings
from bnnood.eeg.training.clips import Margins, choose_starts, clean_mask, read_clips

INNER = slice(3, 17)


def signal_of(path, channels=ELECTRODES):
    return Waveforms(open_recording(path), WaveformSettings(channels))


def assert_shows(signal, expected):
    """`expected` has a row of microvolts at 200 Hz for each channel, all in the pass band."""
    found = signal[:][INNER].astype(float).swapaxes(0, 1).reshape(len(expected), -1)
    wanted = np.array(expected)[:, 200 * INNER.start : 200 * INNER.stop]
    np.testing.assert_allclose(
        found, wanted / np.sqrt(np.mean(wanted[wanted.any(1)] ** 2)), atol=0.06
    )


def average_referenced(absent=()):
    traces = waves(200)
    mean = np.mean([trace for name, trace in traces.items() if name not in absent], axis=0)
    return [(trace - mean) * (name not in absent) for name, trace in traces.items()]


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: f"EEG {name.upper()}-REF",
        lambda name: f"EEG {name.upper()}-LE",
        lambda name: f"EEG {name}",
        lambda name: f"{name}-Avg",
        lambda name: f"{NEW_NAMES.get(name, name).lower()}..",
        lambda name: f"{name}-{'A1' if name[-1] in '1357' else 'A2'}",
    ],
)
def test_channels_are_found_by_name_in_any_order_and_reference(spell, tmp_path):
    hum = 80 * np.sin(np.arange(256 * 20) / 5)
    traces = {spell(name): trace + hum for name, trace in reversed(waves().items())}
    extras = {"EEG Fc1": hum, "EKG": hum, "1": hum, "EEG P10": hum}
    path = write_edf(tmp_path / "a.edf", extras | traces, annotations=[])
    assert_shows(signal_of(path), average_referenced())


@pytest.mark.parametrize(
    ("name", "rate", "record_seconds"),
    [("a.edf", 100, 1), ("a.EDF", 500, 0.25), ("a.bdf", 2048, 1), ("a.edf", 173.6, 5)],
)
def test_any_rate_and_format_with_an_offset(name, rate, record_seconds, tmp_path):
    traces = {label: trace + 5000 for label, trace in waves(rate).items()}
    path = write_edf(tmp_path / name, traces, rate, data_record_duration=record_seconds)
    signal = signal_of(path)
    assert_shows(signal, average_referenced())
    # At a fractional rate, a stretch can start half a sample off.
    np.testing.assert_allclose(signal[9:11], signal[:][9:11], atol=0.25 if rate % 1 else 0.03)


def test_units_are_converted_and_unknown_mixtures_refused(tmp_path):
    traces = waves() | {"C3": waves()["C3"] / 1000}
    path = write_edf(tmp_path / "a.edf", traces, unit=lambda name: "mV" if name == "C3" else "uV")
    path.write_bytes(path.read_bytes().replace(b"uV      ", b"\xb5V      ", 3))
    assert_shows(signal_of(path), average_referenced())
    assert_shows(signal_of(write_edf(path, waves(), unit="")), average_referenced())
    with pytest.raises(BnnoodError, match="mix the units"):
        signal_of(write_edf(path, traces, unit=lambda name: "" if name == "C3" else "uV"))


def test_bipolar_channels_come_from_either_montage_with_dummies_and_a_duplicate(tmp_path):
    expected = [np.subtract(*map(waves(200).get, channel.split("-"))) for channel in BIPOLAR]
    bipolar = write_edf(tmp_path / "b.edf", chb_mit(waves()))
    referential = write_edf(tmp_path / "r.edf", waves())
    assert_shows(signal_of(bipolar, BIPOLAR), expected)
    assert_shows(signal_of(referential, BIPOLAR), expected)
    assert choose_channels([open_recording(referential)]) == ELECTRODES
    assert choose_channels([open_recording(referential), open_recording(bipolar)]) == BIPOLAR
    with pytest.raises(BnnoodError, match="is bipolar, and this model takes referential"):
        signal_of(bipolar)


def test_missing_and_flat_channels_are_named_and_left_out_of_the_average(tmp_path):
    traces = waves() | {"Pz": np.full(256 * 20, 30.0)}
    del traces["O1"]
    with pytest.warns(BnnoodWarning, match="lacks O1|flat on Pz") as caught:
        signal = signal_of(write_edf(tmp_path / "a.edf", traces))
    assert len(caught) == 2
    assert_shows(signal, average_referenced(absent=("O1", "Pz")))


@pytest.mark.parametrize(
    ("traces", "rate", "message"),
    [
        ({name: waves()[name] for name in ("C3", "C4", "Cz")}, 256, "has 3 of the 19 channels"),
        (waves() | {"EEG C3-REF": waves()["C4"], "C3-Ref": waves()["C3"]}, 256, "but differ"),
        (waves() | {"T7": waves()["C4"]}, 256, r"\(T3\) and 20 \(T7\)"),
        ({name: 0 * trace for name, trace in waves().items()}, 256, "flat on every channel"),
        (waves(32), 32, "sampled at 32 Hz"),
    ],
)
def test_unusable_recordings_are_refused_with_the_cause(traces, rate, message, tmp_path):
    with pytest.raises(BnnoodError, match=message):
        signal_of(write_edf(tmp_path / "a.edf", traces, rate))


def test_a_truncated_file_is_read_with_a_warning(tmp_path):
    path = write_edf(tmp_path / "a.edf", waves())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(BnnoodWarning, match="19 data records, but its header says 20"):
        assert len(signal_of(path)) == 19


def test_a_recording_with_gaps_is_refused_and_one_without_is_read(tmp_path):
    path = write_edf(tmp_path / "a.edf", waves(), annotations=[edfio.EdfAnnotation(1, None, "x")])
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D"))
    assert_shows(signal_of(path), average_referenced())
    path.write_bytes(path.read_bytes().replace(b"+19\x14\x14", b"+99\x14\x14"))
    with pytest.raises(BnnoodError, match=r"discontinuous .* after 19 s"):
        open_recording(path)


def with_field(path, start, text):
    """`start` is the field's place for each signal, as the specification lists them."""
    content = bytearray(path.read_bytes())
    content[256 + 19 * start : 256 + 19 * (start + 8)] = text.ljust(8) * 19
    path.write_bytes(content)
    return path


def test_a_sloppy_header_is_read_where_its_meaning_is_certain(tmp_path):
    path = with_field(write_edf(tmp_path / "a.edf", waves()), 104, b"-500.5")
    expected = open_recording(path).read(range(19), 0, 20)
    with_field(with_field(path, 104, b"-500,5\0\0"), 120, b"-32768.0")
    np.testing.assert_array_equal(open_recording(path).read(range(19), 0, 20), expected)


@pytest.mark.parametrize(("start", "text"), [(104, b"-1,000"), (112, b""), (128, b"-32768")])
def test_a_limit_that_would_have_to_be_guessed_is_named(start, text, tmp_path):
    with pytest.raises(BnnoodError, match="limits are"):
        open_recording(with_field(write_edf(tmp_path / "a.edf", waves()), start, text))


def test_four_bipolar_channels_are_chosen_as_they_are(tmp_path):
    traces = [pair for pair in chb_mit(waves()) if pair[0] in ("F7-T7", "T7-P7", "F8-T8", "P8-O2")]
    recording = open_recording(write_edf(tmp_path / "a.edf", traces))
    assert choose_channels([recording]) == ("F7-T3", "T3-T5", "F8-T4", "T6-O2")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["a_raw.fif", "a.vhdr", "a.set", "in memory"])
def test_what_mne_reads_gives_the_same_signal_and_marks(name, tmp_path):
    mne = pytest.importorskip("mne")
    traces = [np.pad(trace, (512, 0)) * 1e-6 for trace in waves().values()]
    raw = mne.io.RawArray(traces, mne.create_info(list(ELECTRODES), 256, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([6], [5], ["seizure"])).crop(tmin=2)
    if name.endswith(".fif"):
        raw.save(tmp_path / name, verbose="error")
    elif "." in name:
        unshifted = mne.io.RawArray(raw.get_data(), raw.info, verbose="error")
        unshifted.set_annotations(mne.Annotations([4], [5], ["seizure"]))
        unshifted.export(tmp_path / name, verbose="error")
    (entry,) = read_corpus(tmp_path if "." in name else {"ann": raw})
    assert [event[:2] for event in entry.events] == [(4, 9)]
    assert_shows(Waveforms(entry.recording, WaveformSettings(ELECTRODES)), average_referenced())
    factor = {"V": 1e6}[entry.recording.units[0]]
    assert factor * entry.recording.read([0], 0, 20)[0].max() == pytest.approx(50, abs=0.1)


@pytest.mark.filterwarnings("ignore::bnnood.BnnoodWarning")
@given(
    st.integers(0, 256 * 20 - 1), st.sampled_from([b"", b"-", b"0   ", b"9e99", b"nan ", b"\xff"])
)
def test_a_damaged_header_gives_finite_windows_or_a_clear_error(tmp_path_factory, place, damage):
    path = write_edf(tmp_path_factory.mktemp("edf") / "a.edf", waves(seconds=2))
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + damage + whole[place + len(damage) :] * bool(damage))
    try:
        windows = signal_of(path)[:]
    except BnnoodError:
        return
    assert np.isfinite(windows).all()


def test_clips_repeat_the_ends_in_reverse():
    clips = read_clips(np.arange(700), [-2, 1, 598, 698], 4)
    assert clips.tolist() == [
        [1, 0, 0, 1],
        [1, 2, 3, 4],
        [598, 599, 600, 601],
        [698, 699, 699, 698],
    ]


def test_pretraining_leaves_out_the_margins_but_not_the_ends_of_the_recording():
    labels = np.zeros(400, bool)
    labels[100:130] = labels[300:] = True
    left_out = [*range(80, 110), *range(120, 150), *range(280, 330)]
    assert np.flatnonzero(~clean_mask(labels, Margins(30, 20))).tolist() == left_out


def test_a_long_recording_gives_all_clips_near_its_seizure_and_as_many_others():
    labels = np.zeros(86400, bool)
    labels[3000:3060] = True
    starts = choose_starts(labels, 30, np.random.default_rng(0))
    assert set(range(2700, 3360, 30)) <= set(starts)
    assert len(starts) == 44


def test_mirroring_swaps_the_sides():
    assert BIPOLAR[mirrored(BIPOLAR)[BIPOLAR.index("F7-T3")]] == "F8-T4"
    assert mirrored(("T5", "Cz", "T6")) == [2, 1, 0]
    assert mirrored(("T5", "Cz", "T6", "O1")) == [0, 1, 2, 3]
