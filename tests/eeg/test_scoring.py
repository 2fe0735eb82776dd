import numpy as np
import pytest

from bnnood import BnnoodError, BnnoodWarning
from bnnood.eeg import Event, evaluate
from bnnood.eeg.events import EventRule, find_events
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.training.onset_zone import accepted

pytest.importorskip("timescoring")


def write(folder, spans, duration=3600):
    for name, times in spans.items():
        write_event_table(folder / f"{name}_events.tsv", [Event(*t) for t in times], duration, None)
    return folder


TRUTH = {"sub-1/sub-1_a": [(100, 200)], "sub-1/sub-1_b": [(500, 600)], "sub-2/sub-2_a": []}
FOUND = {"sub-1/sub-1_a": [(110, 160), (2000, 2010)], "sub-1/sub-1_b": [], "sub-2/sub-2_a": []}


def test_counts_are_summed_within_a_patient_and_rates_averaged_over_patients(tmp_path):
    scores = evaluate(write(tmp_path / "truth", TRUTH), write(tmp_path / "found", FOUND))
    rates = ("sensitivity", "precision", "f1", "false_alarms_per_day")
    assert [scores["event"][name] for name in rates] == pytest.approx([0.5, 0.5, 0.5, 6])
    assert [scores["sample"][name] for name in rates] == pytest.approx([0.25, 5 / 6, 5 / 13, 60])
    assert (scores["latency"], scores["patients"], scores["recordings"]) == (10, 2, 3)


def test_missing_and_mismatched_files_are_named_and_count_as_silent(tmp_path):
    truth = write(tmp_path / "truth", TRUTH)
    flat = write(tmp_path / "flat", {"sub-1_a": [(110, 160)]})
    with pytest.warns(BnnoodWarning, match="2 of 3 references"):
        assert evaluate(truth, flat)["event"]["sensitivity"] == 0.5
    with pytest.warns(BnnoodWarning, match="is for a recording of 3000 s"):
        assert evaluate(truth, write(tmp_path / "short", FOUND, 3000))["event"]["f1"] == 0
    with pytest.raises(BnnoodError, match="has the name of a reference"):
        evaluate(truth, write(tmp_path / "other", {"x": []}))


def test_szcore_evaluation_accepts_our_tables_and_agrees(tmp_path):
    official = pytest.importorskip("szcore_evaluation.evaluate", reason="it needs Python 3.12")
    rng = np.random.default_rng(0)
    for side in ("truth", "found"):
        spans = {
            f"sub-{i // 3}/run-{i}": np.sort(rng.uniform(0, 3600, 2 * (i % 3))).reshape(-1, 2)
            for i in range(12)
        }
        write(tmp_path / side, spans, 3600.5)
    theirs = official.evaluate_dataset(tmp_path / "truth", tmp_path / "found", tmp_path / "out")
    ours = evaluate(tmp_path / "truth", tmp_path / "found")
    for kind in ("sample", "event"):
        renamed = {k.replace("false_alarms_per_day", "fpRate"): v for k, v in ours[kind].items()}
        assert renamed == pytest.approx(theirs[f"{kind}_results"])


def test_events_bridge_short_gaps_and_drop_blips():
    probability = np.zeros(200)
    probability[:20] = probability[28:50] = probability[100:104] = probability[190:] = 1
    assert [event[:2] for event in find_events(probability, EventRule())] == [(0, 50), (190, 200)]


def test_the_lenient_score_adds_neighbours_to_small_zones_only():
    assert accepted(["C3"], lenient=False) == {"C3"}
    assert len(accepted(["C3"], lenient=True)) == 9
    assert len(accepted(["C3", "C4", "Cz", "Fz", "Pz"], lenient=True)) == 5
