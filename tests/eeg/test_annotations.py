from datetime import datetime, time

import pytest
from eeg_files import waves, write_edf
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError, BnnoodWarning
from bnnood.eeg import Event
from bnnood.eeg.io.corpus import patient_of, read_corpus
from bnnood.eeg.io.event_tables import read_event_table, write_event_table

SUMMARY = """Data Sampling Rate: 256 Hz
Channel 1: FP1-F7
Channel 2: -

File Name: chb40_01.edf
File Start Time: 23:59:50
File End Time: 24:00:10
Number of Seizures in File: 0

Channels changed:
Channel 1: F7-T7

File Name: chb40_02.edf
File Start Time: 1:21:39
Number of Seizures in File: 1
Seizure Start Time: 4 seconds
Seizure End Time:  9 seconds

File Name: chb40_03.edf
Number of Seizures in File: 2
Seizure 1 Start Time: 1 seconds
Seizure 1 End Time: 3 seconds
Seizure 2 Start Time: 11 seconds
Seizure 2 End Time: 20 seconds
"""
SIENA = """ PN40 \r
Channel 5: 1      \r
Seizure n 1 (in sleep):
File name: PN40-1.edf 
Registration start time:  23.59.50
Registration end time: 00.00.10
Seizure start time: 23.59.58 
Seizure end time:00.00.04
"""  # noqa: W291
TUH = """# version = csv_v1.0.0
# duration = 20.00 secs
#
channel,start_time,stop_time,label,confidence
TERM,0.0000,4.2500,bckg,1.0000
TERM,4.2500,9.7500,seiz,1.0000
"""
SZCORE = (
    "onset\tduration\teventType\tchannels\trecordingDuration\n"
    "4.25\t5.50\tsz_foc_ia\tT7,F7-Avg\t20\n"
)


def corpus(folder, recordings, annotations, text, **options):
    for name in recordings.split():
        write_edf(folder / name, {"Cz": waves()["Cz"]}, starttime=time(23, 59, 50))
    (folder / annotations).write_text(text)
    return {entry.name: entry.events for entry in read_corpus(folder, **options)}


def test_a_chb_mit_summary(tmp_path):
    found = corpus(tmp_path, "chb40_01.edf chb40_02.edf chb40_03.edf", "chb40-summary.txt", SUMMARY)
    assert list(found.values()) == [[], [Event(4, 9)], [Event(1, 3), Event(11, 20)]]


def test_a_siena_list_across_midnight(tmp_path):
    assert corpus(tmp_path, "PN40-1.edf", "Seizures-list-PN40.txt", SIENA) == {
        "PN40-1.edf": [Event(8, 14)]
    }
    with pytest.warns(BnnoodWarning, match="starts at 23.59.50, unlike"):
        corpus(tmp_path, "", "Seizures-list-PN40.txt", SIENA.replace("23.59.50", "23.59.45"))


def test_a_tuh_file(tmp_path):
    assert corpus(tmp_path, "a.edf", "a.csv_bi", TUH) == {"a.edf": [Event(4.25, 9.75)]}


@pytest.mark.parametrize(
    "text",
    [
        SZCORE,
        SZCORE.upper(),
        "\ufeff" + SZCORE.replace("\n", "\r\n\r\n"),
        "Seizures of one night\n\n" + SZCORE,
        SZCORE.replace("\t", ";").replace(".", ","),
        SZCORE.replace("T7,F7-Avg", '"T7,F7"').replace("\t", ","),
        SZCORE.replace("eventType", "trial_type"),
    ],
)
def test_a_szcore_table_as_people_save_it(text, tmp_path):
    found = corpus(tmp_path, "sub-1_eeg.edf", "sub-1_events.tsv", text)
    assert found == {"sub-1_eeg.edf": [Event(4.25, 9.75, ("T3", "F7"))]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Seizures-list.txt", SIENA.replace(":00.00.04", ":01.00.04"), "8 to 3614 s, beyond"),
        ("Seizures-list.txt", SIENA.replace(":00.00.04", ":00.00.04 or 00.00.06"), "Give one time"),
        ("Seizures-list.txt", SIENA.replace("Seizure end", "Stop"), "1 seizure starts, 0 ends"),
        ("Seizures-list.txt", SIENA.replace("PN40-1", "PN4O-1"), "has no annotations"),
        ("summary.txt", SUMMARY.replace("chb40_02", "PN40-1").replace(": 1\n", ": 2\n"), "of 2"),
        ("PN40-1.tsv", SZCORE.replace("5.50", "55"), "beyond the recording's end at 20 s"),
        ("PN40-1.tsv", SZCORE.replace("5.50", "-1"), "Line 2 .* duration '-1'"),
        ("PN40-1.tsv", SZCORE.replace("4.25", "0:04"), "onset '0:04'"),
        ("PN40-1.tsv", SZCORE.replace("4.25", "#REF!"), "onset '#REF!'"),
        ("PN40-1.tsv", SZCORE.replace("4.25", "4,250"), "ambiguous"),
        ("PN40-1.tsv", SZCORE.replace("sz_foc_ia", ""), "no event type"),
        ("PN40-1.tsv", SZCORE.replace("onset", "time"), "needs a header"),
    ],
)
def test_bad_annotations_are_named(name, text, message, tmp_path):
    with pytest.raises(BnnoodError, match=message):
        corpus(tmp_path, "PN40-1.edf", name, text)


def test_other_event_types_and_skipped_recordings_are_named(tmp_path):
    text = SZCORE.replace("sz_foc_ia", "blink")
    with pytest.warns(
        BnnoodWarning, match="not read as seizures: blink|Skipped: .*b.edf"
    ) as caught:
        found = corpus(tmp_path, "a.edf b.edf", "a.tsv", text, skip_unreadable=True)
    assert (found, len(caught)) == ({"a.edf": []}, 2)


def test_two_annotation_files_must_agree(tmp_path):
    (tmp_path / "a.csv_bi").write_text(TUH)
    with pytest.raises(BnnoodError, match="both annotate"):
        corpus(tmp_path, "a.edf", "a.tsv", SZCORE.replace("5.50", "6"))


@given(st.lists(st.integers(0, 90_000), unique=True, max_size=8))
def test_written_tables_are_read_back(tmp_path_factory, times):
    times = sorted(times)
    events = [Event(a, b, ("C3",)) for a, b in zip(times[::2], times[1::2], strict=False)]
    path = tmp_path_factory.mktemp("tsv") / "events.tsv"
    write_event_table(path, events, 90_000.999, datetime(2001, 2, 3))
    table = read_event_table(path)
    assert (table.events, table.duration) == (events, 90_000.99)
    assert ("bckg" in path.read_text()) == (not events)


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("sub-07/ses-02/eeg/sub-07_ses-02_eeg.edf", "sub-07"),
        ("chb17/chb17a_03.edf", "chb17"),
        ("chb21_19.edf", "chb01"),
        ("PN10-4.5.6.edf", "pn10"),
        ("train/aaaaaaac/s001_2002/02_tcp_le/aaaaaaac_s001_t000.edf", "aaaaaaac"),
        ("bed 4/monday/night.edf", "bed 4"),
        ("night.edf", None),
    ],
)
def test_patients_are_told_from_paths(name, patient):
    assert patient_of(name) == patient
