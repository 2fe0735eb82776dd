from datetime import datetime, time

import pytest
from eeg_files import edfio, waves, write_edf
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError, BnnoodWarning
from bnnood.eeg import Event
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.io.event_tables import read_event_table, write_event_table
from bnnood.eeg.io.folders import patient_of, protect_labels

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


@pytest.mark.parametrize(
    "slips",
    [
        {"PN40-1.edf": "PN40.edf"},
        {"PN40-1.edf": "PN40-.edf"},
        {":00.00.04": ":00.00.04 opure 00.00.02"},
        {"23.59.58": "23.59.55 (CLINICAL ONSET); 23.59.58 (ELECTRIC ONSET)"},
        {":00.00.04": ":01.00.04"},
        {"  23.59.50": "20.59.50"},
    ],
)
def test_the_slips_in_sienas_published_lists_are_corrected_and_logged(slips, tmp_path, caplog):
    ((old, new),) = slips.items()
    found = corpus(tmp_path, "PN40-1.edf", "Seizures-list-PN40.txt", SIENA.replace(old, new))
    assert found == {"PN40-1.edf": [Event(8, 14)]}
    assert "Corrected" in caplog.text


def test_a_letter_for_a_zero_and_a_space_in_a_time(tmp_path):
    text = SIENA.replace("PN40", "PNO6").replace("23.59.58", "2 3.59.58")
    assert corpus(tmp_path, "PN06-1.edf", "Seizures-list.txt", text)["PN06-1.edf"] == [Event(8, 14)]


def test_a_short_name_is_not_guessed_between_two_files(tmp_path):
    with pytest.raises(BnnoodError, match="has no annotations"):
        corpus(tmp_path, "PN40-1.edf PN40-2.edf", "Seizures-list.txt", SIENA.replace("-1.", "."))


def test_only_chb24s_summary_may_omit_its_files_without_seizures(tmp_path):
    text = SUMMARY.replace("chb40", "chb24")
    assert corpus(tmp_path, "chb24_09.edf", "chb24-summary.txt", text) == {"chb24_09.edf": []}
    with pytest.raises(BnnoodError, match="has no annotations"):
        corpus(tmp_path / "b", "chb40_09.edf", "chb40-summary.txt", SUMMARY)


NOTED = "onset\tduration\teventType\tnote\n1\t2\tsz\t{}\n5\t2\tsz\t\n9\t2\tsz\t{}\n"


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("last", ["", 'then stares"', '"again'])
def test_a_stray_quote_never_hides_seizures(separator, last, tmp_path):
    text = NOTED.format('"odd smell', last).replace("\t", separator)
    with pytest.raises(BnnoodError, match=r"odd smell.*quote"):
        corpus(tmp_path, "a.edf", "a.tsv", text)
    closed = NOTED.format('"odd smell,\nthen stares"', "").replace("\t", separator)
    assert len(corpus(tmp_path, "", "a.tsv", closed)["a.edf"]) == 3


def test_other_rows_need_no_times_and_a_bare_header_is_warned_of(tmp_path):
    header = "onset\tduration\ttrial_type\n"
    rows = "-2\tn/a\tstart\nn/a\tn/a\tn/a\n4\t5\tseizure\n"
    with pytest.warns(BnnoodWarning, match="not read as seizures"):
        assert corpus(tmp_path, "a.edf", "a.tsv", header + rows) == {"a.edf": [Event(4, 9)]}
    with pytest.warns(BnnoodWarning, match="only a header"):
        assert corpus(tmp_path, "", "a.tsv", header) == {"a.edf": []}


def test_raters_are_kept_apart(tmp_path):
    text = "onset,duration,eventType,Annotator\n1,2,sz,A\n5,2,sz,B\n"
    with pytest.raises(BnnoodError, match="several raters: a, b"):
        corpus(tmp_path, "a.edf", "a.tsv", text)
    assert corpus(tmp_path, "", "a.tsv", text, annotator="b") == {"a.edf": [Event(5, 7)]}
    with pytest.raises(BnnoodError, match="No annotation is by C"):
        corpus(tmp_path, "", "a.tsv", text, annotator="C")


def test_linked_patient_folders_are_read_once(tmp_path):
    corpus(tmp_path / "disk", "a.edf", "a.tsv", SZCORE)
    (tmp_path / "study").mkdir()
    (tmp_path / "study" / "ann").symlink_to(tmp_path / "disk")
    (tmp_path / "disk" / "loop").symlink_to(tmp_path / "study")
    assert [entry.name for entry in read_corpus(tmp_path / "study")] == ["ann/a.edf"]


def marked(path, *marks):
    write_edf(path, {"Cz": waves()["Cz"]}, annotations=[edfio.EdfAnnotation(*m) for m in marks])
    return {entry.name: entry.events for entry in read_corpus(path.parent)}


@pytest.mark.parametrize(
    "marks",
    [
        [(4.25, 5.5, "Seizure"), (1, None, "Eyes closed")],
        [(4.25, 5.5, "sz_foc_ia")],
        [(4.25, None, "SEIZURE ONSET"), (9.75, None, "seizure end")],
        [(4.25, 0, "Start of focal seizure"), (9.75, 0, "Sz offset"), (12, 3, "postictal")],
    ],
)
@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_marks_inside_a_recording(marks, name, tmp_path):
    assert marked(tmp_path / name, *marks) == {name: [Event(4.25, 9.75)]}


def test_no_mark_inside_a_recording_is_lost_or_invented(tmp_path):
    with pytest.raises(BnnoodError, match="has no annotations"):
        marked(tmp_path / "quiet.edf", (1, None, "Lights off"))
    with pytest.raises(BnnoodError, match="a seizure with no end"):
        marked(tmp_path / "a.edf", (4, None, "Seizure"))
    with pytest.warns(BnnoodWarning, match=r"not read as seizures: no seizure, seizure\?"):
        found = marked(tmp_path / "a.edf", (1, 2, "no seizure"), (4, 2, "seizure?"), (8, 2, "sz"))
    assert found == {"a.edf": [Event(8, 10)], "quiet.edf": []}
    (tmp_path / "quiet.edf").unlink()
    (tmp_path / "a.tsv").write_text(SZCORE)
    with pytest.warns(BnnoodWarning, match="marks inside .* differ"):
        assert marked(tmp_path / "a.edf", (8, 2, "sz"))["a.edf"][0].onset == 4.25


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
        ("Seizures-list.txt", SIENA.replace(":00.00.04", ":02.00.04"), "8 to 7214 s, beyond"),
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


@pytest.mark.parametrize("text", [SZCORE, SZCORE.split("\n")[0], NOTED.format('"odd', "")])
def test_labels_are_not_overwritten_wherever_they_lie_but_detections_are(text, tmp_path):
    (tmp_path / "a.tsv").write_text(text)
    with pytest.raises(BnnoodError, match="would overwrite"):
        protect_labels([tmp_path / "a.tsv"])
    write_event_table(tmp_path / "a.tsv", [Event(1, 2, confidence=0.9)], 20, None)
    protect_labels([tmp_path / "a.tsv"])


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
