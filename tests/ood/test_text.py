import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import TINY_BERT, sentences

import bnnood
from bnnood import BnnoodError
from bnnood.data.opening import open_inputs
from bnnood.data.texts import excerpt
from bnnood.runtime import storage

FITTED, TOPICS = sentences(200, seed=0)
NEW = sentences(200, seed=1)[0]
WEATHER = sentences(20, seed=2, topics=["weather"])[0]
ASKED = [
    "Where is my card, please?",
    "It's 12 days late",
    "open my scan.png",
    "我的卡丢了怎么办",
    "Why?",
]


@pytest.fixture(scope="module")
def detector():
    return bnnood.fit(FITTED, TOPICS, encoder=TINY_BERT)


def texts_of(inputs):
    return [excerpt(inputs, row) for row in range(len(inputs))]


def test_another_topic_is_flagged_and_ordinary_texts_keep_the_rate(detector):
    found = bnnood.evaluate(detector, NEW, WEATHER)
    assert found.caught.value == 1
    assert found.false_alarms.value <= 0.1
    assert np.mean(detector.score(NEW).prediction == sentences(200, seed=1)[1]) > 0.95


FORMS = {
    "tuple": tuple,
    "array": np.array,
    "series": pd.Series,
    "frame": lambda texts: pd.DataFrame({"id": range(5), "day": 3, "question": texts}),
    "dictionary": lambda texts: {"text": texts},
    "generator": iter,
    "batches": lambda texts: iter([(tuple(texts[:2]), np.zeros(2)), (texts[2:], np.zeros(3))]),
    "pairs": lambda texts: [(text, "card") for text in texts],
    "records": lambda texts: [{"text": text, "label": 1} for text in texts],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_in_memory_gives_the_same_scores(detector, form):
    np.testing.assert_allclose(detector.score(form(ASKED)).score, detector.score(ASKED).score)


FILES = {
    "lines.txt": "\n".join(ASKED),
    "windows.TXT": "\N{BYTE ORDER MARK}Text\r\n" + "\r\n\r\n".join(ASKED) + "\r\n",
    "one column.csv": pd.DataFrame({"text": ASKED}).to_csv(index=False),
    "semicolons.csv": pd.DataFrame({"Text": ASKED, "label": 1}).to_csv(index=False, sep=";"),
    "tabs.txt": pd.DataFrame({"label": "a", "question": ASKED}).to_csv(index=False, sep="\t"),
    "records.jsonl": pd.DataFrame({"prompt": ASKED}).to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_texts(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert texts_of(open_inputs(tmp_path / name)) == ASKED


def test_a_quoted_text_may_run_over_lines_with_commas(tmp_path):
    letter = "Dear Sir,\nmy card, a new one, is lost.\nYours, Jo"
    pd.DataFrame({"text": [letter, *ASKED], "label": 1}).to_csv(tmp_path / "a.csv", index=False)
    assert open_inputs(tmp_path / "a.csv").cell(0, 0) == letter


@pytest.mark.parametrize("columns", [[FITTED], [FITTED, TOPICS]])
def test_a_first_text_is_not_taken_for_a_header(tmp_path, columns):
    pd.DataFrame(zip(*columns, strict=True)).to_csv(tmp_path / "a.csv", index=False, header=False)
    with pytest.raises(BnnoodError, match="not like a header"):
        open_inputs(tmp_path / "a.csv")


def test_a_folder_of_documents_has_classes_and_a_lone_file_is_one_text(tmp_path):
    for row in range(40):
        (tmp_path / TOPICS[row]).mkdir(exist_ok=True)
        (tmp_path / TOPICS[row] / f"{row}.txt").write_text(FITTED[row].replace(" ", "\n"))
    detector = bnnood.fit(tmp_path, encoder=TINY_BERT)
    file = tmp_path / TOPICS[0] / "0.txt"
    assert detector.score(file).prediction.tolist() == [TOPICS[0]]
    assert detector.score([file]).nearest[0, 0] == f"{TOPICS[0]}/0.txt"
    with pytest.raises(BnnoodError, match="names of files"):
        detector.score([str(file)])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Where is my card? " * 30, "put it in a list"),
        (np.zeros((3, 1)), "fitted on text"),
        (["a " * 600_000], "the limit is 1,000,000"),
    ],
    ids=["a bare string", "numbers", "too long"],
)
def test_what_is_no_list_of_texts_is_refused(detector, data, message):
    with pytest.raises(BnnoodError, match=message):
        detector.score(data)


def test_a_detector_of_numbers_refuses_texts(embedding_detector):
    with pytest.raises(BnnoodError, match="There are texts"):
        embedding_detector.score(ASKED[:2])


def test_gaps_and_broken_characters_are_scored(detector):
    scores = detector.score([None, "", "card \ud83d", "a\0b"]).score
    assert scores[0] == scores[1]
    assert np.isfinite(scores).all()


def test_texts_that_repeat_do_not_raise_the_false_alarms():
    detector = bnnood.fit(FITTED[:40] * 5, encoder=TINY_BERT)
    assert np.mean(detector.score(NEW).p_value <= 0.05) <= 0.12


def tickets(texts, seed, extra_kg=0):
    rng = np.random.default_rng(seed)
    kg, cm = rng.normal(size=(2, len(texts)))
    return pd.DataFrame({"kg": kg + extra_kg, "note": texts, "cm": cm})


def test_beside_other_columns_either_side_can_flag_a_row():
    detector = bnnood.fit(tickets(FITTED, 0), encoder=TINY_BERT)
    assert detector.score(tickets(NEW, 1)).flag(alpha=0.05).mean() <= 0.1
    by_text, by_kg = (detector.score(x) for x in (tickets(WEATHER, 2), tickets(NEW[:20], 3, 8)))
    assert by_text.flag(alpha=0.05).mean() >= 0.9
    assert all(x.startswith("its text") for x in by_text.reason[by_text.flag(alpha=0.05)])
    assert by_kg.flag(alpha=0.05).all()
    assert all("in kg" in reason for reason in by_kg.reason)
    with pytest.raises(BnnoodError, match="has only texts"):
        detector.score(NEW)


def test_a_saved_detector_holds_no_text_and_its_report_finds_them_again(command, tmp_path):
    pd.DataFrame({"text": FITTED, "label": TOPICS}).to_csv(tmp_path / "fitted.csv", index=False)
    (tmp_path / "new.txt").write_text("<script>rain</script> snow wind\n")
    assert (
        "no text" in command("fit", "fitted.csv", "--out", "plain", "--encoder", TINY_BERT).stdout
    )
    command("fit", "fitted.csv", "--out", "whole", "--encoder", TINY_BERT, "--thumbnails")
    nearest = FITTED[bnnood.load(tmp_path / "plain").score(tmp_path / "new.txt").nearest[0, 0]]
    assert nearest.encode() not in (tmp_path / "plain").read_bytes()

    def report(name):
        assert "snow wind" in command("score", name, "new.txt", "--report", "report.html").stdout
        return (tmp_path / "report.html").read_text()

    assert nearest in report("plain")
    assert "&lt;script&gt;rain" in report("plain")
    pd.DataFrame({"text": NEW}).to_csv(tmp_path / "fitted.csv", index=False)
    assert "<bdi>" not in report("plain")
    assert nearest in report("whole")


def test_a_monitor_shows_odd_texts_and_saves_none(detector, tmp_path):
    monitor = bnnood.Monitor(detector)
    assert not monitor.update(NEW[:50]).alarm
    for seed in range(3):
        status = monitor.update(sentences(50, seed, topics=["weather"])[0])
    assert status.alarm
    monitor.write_report(tmp_path / "trend.html")
    monitor.save(tmp_path / "history")
    assert "storm" in (tmp_path / "trend.html").read_text()
    assert b"storm" not in (tmp_path / "history").read_bytes()


def test_a_worker_process_gets_the_same_scores(detector):
    copy = pickle.loads(pickle.dumps(detector))
    np.testing.assert_array_equal(copy.score(ASKED).score, detector.score(ASKED).score)


def test_a_saved_detector_of_a_table_with_text_scores_as_it_did():
    folder = Path(__file__).parents[1] / "fixtures" / "version4"
    expected = pd.read_csv(folder / "table_with_text.csv")
    detector = bnnood.load(folder / "table_with_text.safetensors", encoder=TINY_BERT)
    scores = detector.score(expected.drop(columns="score")).score
    np.testing.assert_allclose(scores, expected["score"], rtol=1e-3, atol=1e-3)


def test_a_detector_of_version_3_still_ignores_its_text(tmp_path):
    detector = bnnood.fit(tickets(FITTED, 0), columns={"note": "ignore"})
    detector.save(tmp_path / "new")
    _, _, header, arrays = storage.load(tmp_path / "new", "detector", 4)
    header["conversion"]["schema"][1]["role"] = "text"
    storage.save(tmp_path / "old", "detector", 3, header, arrays)
    new = tickets(WEATHER, 1)
    np.testing.assert_array_equal(
        bnnood.load(tmp_path / "old").score(new).score, detector.score(new).score
    )
