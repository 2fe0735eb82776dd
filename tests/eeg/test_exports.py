"""Recordings and tables as other tools write them."""

import numpy as np
import pytest
from eeg_files import edfio, waves, write_edf

from bnnood import BnnoodError, BnnoodWarning
from bnnood.eeg import Event
from bnnood.eeg.channels.electrodes import ELECTRODES
from bnnood.eeg.channels.montage import derive, fit_montage
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.io.opening import open_recording
from bnnood.eeg.recording import from_array
from bnnood.eeg.training.onset_zone import zone_clips


def labelled(labels):
    return from_array("test", np.ones((len(labels), 300)), labels, 300)


def sockets(banks, count=32):
    return [f"{bank}{number}" for bank in banks for number in range(1, count + 1)]


def used_signals(recording):
    return {recording.labels[index] for index in derive(recording).montage.sources}


@pytest.mark.parametrize(
    "labels",
    [sockets("ABCD"), sockets("ABCDEFGH"), sockets("C"), sockets("ABC", 8), [*sockets("C"), "Cz"]],
)
def test_numbered_sockets_are_not_taken_for_sites(labels):
    with pytest.raises(BnnoodError, match="list those that are EEG"):
        derive(labelled([*labels, "EXG1", "Status"]))
    with pytest.raises(BnnoodError, match="of the 19 channels"):
        fit_montage(labelled(labels), ELECTRODES)
    assert derive(labelled(labels), sockets("C", 4)).names == ("C1", "C2", "C3", "C4")


def test_sites_beside_depth_electrodes_are_still_sites():
    assert used_signals(labelled([*ELECTRODES, *sockets("ABG", 16)])) == set(ELECTRODES)
    assert len(used_signals(labelled(["C3", "C4", "F3", "F4", "A1", "A2", "E1"]))) == 4


@pytest.mark.parametrize(
    ("name", "naming", "table"),
    [
        ("a_eeg.fif", "neuromag", "a_events.tsv"),
        ("a_raw.fif", "neuromag", "a_raw_events.tsv"),
        ("sub-1_task-a_eeg.fif", "bids", "sub-1_task-a_events.tsv"),
    ],
)
def test_a_split_fif_counts_once(name, naming, table, tmp_path):
    mne = pytest.importorskip("mne")
    info = mne.create_info(list(ELECTRODES), 256, "eeg")
    raw = mne.io.RawArray(np.zeros((19, 256 * 120)), info, verbose="error")
    raw.save(tmp_path / name, split_size="2MB", split_naming=naming, verbose="error")
    assert len(list(tmp_path.iterdir())) > 1
    (tmp_path / table).write_text("onset\tduration\teventType\n100\t10\tsz\n")
    raw.crop(tmax=9).save(tmp_path / "other_raw-1.fif", verbose="error")  # It continues nothing.
    (tmp_path / "other_raw-1.tsv").write_text("onset\tduration\teventType\n0\t9\tbckg\n")
    found = {int(entry.recording.duration): entry.events for entry in read_corpus(tmp_path)}
    assert len(read_corpus(tmp_path)) == 2
    assert found == {120: [Event(100, 110)], 9: []}


@pytest.mark.parametrize("table", ["sub-1/eeg/sub-1_task-a_channels.tsv", "task-a_channels.tsv"])
def test_channels_that_bids_calls_bad_are_left_out(table, tmp_path):
    path = write_edf(tmp_path / "sub-1/eeg/sub-1_task-a_eeg.edf", waves(seconds=2))
    (path.parent / "sub-1_task-b_channels.tsv").write_text("name\tstatus\nO1\tbad\n")
    (tmp_path / table).write_text("name\ttype\tstatus\nC3\tEEG\tbad\nT7\tEEG\tBad\nCz\tEEG\tgood\n")
    assert used_signals(open_recording(path)) == set(ELECTRODES) - {"C3", "T3"}
    (tmp_path / table).write_text("name\tstatus\nC33\tbad\n")
    with pytest.warns(BnnoodWarning, match="has no such signal"):
        open_recording(path)
    (tmp_path / table).write_text("name\tstatus\nC3\tnoisy\n")
    with pytest.raises(BnnoodError, match="Write good, bad or n/a"):
        open_recording(path)


@pytest.mark.parametrize(
    ("start", "end", "instant"),
    [
        ("seizure onset", "seizure end", "0"),
        ("Seizure_Start", "sz_offset", "n/a"),
        ("sz", "end of seizure", "0.004"),
    ],
)
def test_a_table_of_starts_and_ends_reads_as_those_marks_do(start, end, instant, tmp_path):
    marks = [(2, start), (7, end), (11, start), (15.5, end)]
    notes = [edfio.EdfAnnotation(onset, None, text) for onset, text in marks]
    (inside,) = read_corpus(write_edf(tmp_path / "a.edf", waves(), annotations=notes))
    lines = ["onset\tduration\ttrial_type", *(f"{at}\t{instant}\t{text}" for at, text in marks)]
    (tmp_path / "b.tsv").write_text("\n".join(lines))
    assert read_event_table(tmp_path / "b.tsv").events == inside.events
    assert inside.events == [Event(2, 7), Event(11, 15.5)]
    (tmp_path / "b.tsv").write_text("\n".join(lines[:-1]))
    with pytest.raises(BnnoodError, match="at 11 s, of a seizure with no end"):
        read_event_table(tmp_path / "b.tsv")


def test_an_onset_channel_of_the_ten_ten_system_is_kept(tmp_path):
    (tmp_path / "a.tsv").write_text("onset\tduration\teventType\tchannels\n5\t9\tsz\tFT9,po8\n")
    events = read_event_table(tmp_path / "a.tsv").events
    assert events[0].channels == ("FT9", "PO8")
    (clip,) = zone_clips(np.zeros((60, 19, 1)), events, ELECTRODES, 30)
    left, right = np.array(ELECTRODES)[clip["zone"][0] == 1]
    assert left in ("F7", "T3")
    assert right in ("T6", "O2")
