"""What the report lists, in which order, and at what time."""

from datetime import datetime

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bnnood.eeg import Detection, Event
from bnnood.eeg.events import runs, to_mask
from bnnood.eeg.inference.onsets import side_from
from bnnood.eeg.report.clock import Clock
from bnnood.eeg.report.findings import DETECTED, FOUND, MISSED, UNMARKED, findings_of

EDGES = st.sets(st.integers(0, 1999), max_size=10)


def detection(*spans):
    events = [Event(*span) for span in spans]
    return Detection(events, to_mask(events, 2000) * 0.9, np.zeros(2000), 0.5, {}, {})


def test_long_events_lead_and_then_disagreements():
    found = detection((10, 40), (100, 130), (1000, 1600))
    listed = findings_of(found, [Event(5, 20), Event(500.2, 500.8), Event(990, 1500)])
    assert [(one.kind, one.start) for one in listed] == [
        (FOUND, 1000),
        (MISSED, 500),
        (UNMARKED, 100),
        (FOUND, 10),
    ]
    assert {one.kind for one in findings_of(found, None)} == {DETECTED}


def test_a_long_seizure_that_is_found_in_pieces_still_leads():
    listed = findings_of(detection((10, 200), (500, 600), (650, 700), (780, 810)), None)
    assert [one.is_prolonged for one in listed] == [True, True, True, False]


@given(EDGES, EDGES)
def test_every_marked_or_detected_second_is_there_to_read(detected, marked):
    flags, marks = (np.cumsum(np.isin(range(2000), [*e])) % 2 == 1 for e in (detected, marked))
    listed = findings_of(detection(*runs(flags)), [Event(*span) for span in runs(marks)])
    shown = to_mask([Event(*one.extent) for one in listed], 2000)
    np.testing.assert_array_equal(shown, flags | marks)


def test_the_clock_passes_midnight_and_shows_no_date():
    clock = Clock(datetime(2019, 12, 31, 23, 50, 30))
    assert [clock.day_and_time(s) for s in (0, 600)] == ["23:50:30", "day 2, 00:00:30"]
    assert [clock.time(s) for s in clock.round_times(2000)[:2]] == ["23:55:00", "00:00:00"]
    assert Clock(None).day_and_time(90061) == "25:01:01"


def test_only_mirror_images_decide_the_side():
    assert side_from({"F7-T3": 2, "F8-T4": 0, "Fz-Cz": 9, "C4-P4": 9}) == "left"
    assert side_from({"T3-FT9": 0, "FT10-T4": 2}) == "right"
    assert side_from({"F7-T3": 2, "T3-T5": 2, "FT9-FT10": 2}) == "unclear"
    assert side_from({"F7-T3": 2.1, "F8-T4": 2}) == "unclear"
