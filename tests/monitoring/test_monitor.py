"""`Monitor`, its history file, its report and its command."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from synthetic import blobs, orders, static, stripes

import bnnood
from bnnood import BnnoodError, Monitor
from bnnood.runtime import storage

FIXTURES = Path(__file__).parents[1] / "fixtures"


def heavier(seed):
    rows = orders(50, seed)
    return rows.assign(weight=rows["weight"] + 4)


def fed(monitor, seeds, draw=lambda seed: orders(50, seed)):
    for seed in seeds:
        monitor.update(draw(seed), f"night {seed}")
    return monitor


def record(monitor):
    return monitor.to_frame().drop(columns="time")


def test_an_alarm_is_dated_and_stays_up_until_a_reset(orders_detector):
    monitor = fed(Monitor(orders_detector), range(1, 7))
    assert (monitor.alarm, monitor.since) == (False, None)
    status = monitor.update(heavier(7), "night 7")
    assert (status.alarm, status.since, status.evidence >= 100) == (True, "night 7", True)
    np.testing.assert_array_equal(status.result.score, orders_detector.score(heavier(7)).score)
    assert monitor.to_frame()["size"].iloc[-1] == pytest.approx(status.result.shift.size, 1e-4)
    assert fed(monitor, range(8, 12)).since == "night 7"
    monitor.reset()
    frame = fed(monitor, [1, 2]).to_frame()
    assert frame["alarm"].tolist() == [False] * 6 + [True] * 5 + [False] * 2
    assert frame["resets"].tolist() == [0] * 11 + [1] * 2
    assert frame["evidence"].tolist()[-2:] == frame["evidence"].tolist()[:2]
    assert (frame["share"] > frame["share_high"]).tolist() == [x == 6 for x in range(13)]


def test_the_same_batch_counts_once_whatever_its_name_or_order(orders_detector):
    monitor = fed(Monitor(orders_detector), [1, 2])
    before, rows = record(monitor), orders(50, 1)
    for batch, name in ((rows, "night 1"), (rows, None), (rows[::-1], "a copy")):
        assert monitor.update(batch, name).is_repeat
    pd.testing.assert_frame_equal(record(monitor), before)
    assert not monitor.update(orders(50, 3), "night 1").is_repeat


def test_lone_inputs_that_repeat_by_nature_all_count():
    rng = np.random.default_rng(0)
    monitor = Monitor(bnnood.fit(rng.integers(0, 3, (200, 2))))
    assert not any(monitor.update(row).is_repeat for row in rng.integers(0, 3, (30, 2)))
    assert [monitor.update([1, 1], "an event").is_repeat for _ in range(2)] == [False, True]
    assert any(monitor.update([9, 9]).alarm for _ in range(300))


def test_a_saved_monitor_goes_on_as_if_it_had_not_stopped(orders_detector, tmp_path):
    def overlapping(seed):
        return orders(200, 1)[20 * seed : 20 * seed + 50]

    Monitor(orders_detector, 0.05).save(tmp_path / "history")
    for seed in [0, 1, 1, 2, 3]:
        monitor = fed(Monitor.load(tmp_path / "history", orders_detector), [seed], overlapping)
        monitor.save(tmp_path / "history")
    unbroken = fed(Monitor(orders_detector, 0.05), range(4), overlapping)
    pd.testing.assert_frame_equal(record(monitor), record(unbroken))
    assert record(monitor)["counted"].max() < 21


def test_jobs_that_run_at_once_lose_nothing(orders_detector, tmp_path):
    path = tmp_path / "history"
    fed(Monitor(orders_detector), [1]).save(path)
    jobs = [fed(Monitor.load(path, orders_detector), seeds) for seeds in ([2], [3, 4], [2])]
    jobs.append(fed(Monitor(orders_detector), [5]))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: job.save(path), jobs))
    found = record(Monitor.load(path, orders_detector))
    seeds = [int(name[-1]) for name in found["name"]]
    assert sorted(seeds) == [1, 2, 3, 4, 5]
    pd.testing.assert_frame_equal(found, record(fed(Monitor(orders_detector), seeds)))


def test_a_history_is_never_replaced_by_a_stranger(orders_detector, embedding_detector, tmp_path):
    path, other = tmp_path / "history", tmp_path / "other"
    fed(Monitor(orders_detector), [1]).save(path)
    saved = path.read_bytes()
    elsewhere = fed(Monitor(orders_detector), [2])
    elsewhere.save(other)
    for attempt, message in (
        (lambda: Monitor.load(path, embedding_detector), "another detector"),
        (lambda: Monitor.load(path, orders_detector.recalibrate(orders(50, 9))), "recalibrated"),
        (lambda: Monitor(embedding_detector).save(path), "another detector"),
        (lambda: fed(Monitor(orders_detector, 0.1), [2]).save(path), "at the level 0.01"),
        (lambda: elsewhere.save(path), "would be lost"),
    ):
        with pytest.raises(BnnoodError, match=message):
            attempt()
    assert path.read_bytes() == saved


@pytest.mark.parametrize("level", [0, 1, -0.1, "1%", None, float("nan")])
def test_a_level_is_a_chance(orders_detector, level):
    with pytest.raises(BnnoodError, match="between 0 and 1"):
        Monitor(orders_detector, level)


def test_the_report_names_what_moved_and_keeps_names_as_text(orders_detector, tmp_path):
    monitor = Monitor(orders_detector)
    monitor.write_report(tmp_path / "empty.html")
    fed(monitor, [1, 2]).update(heavier(3).assign(age=np.nan), "<b>$night$</b>")
    monitor.write_report(tmp_path / "trend.html")
    page = (tmp_path / "trend.html").read_text()
    assert "probably since &lt;b&gt;$night$" in page
    assert "<td>weight</td><td>mean</td>" in page
    assert "<td>age</td><td>share missing</td>" in page
    assert "<td>price</td>" not in page


def test_a_history_holds_pictures_only_on_request(image_detector, tmp_path):
    monitor = Monitor(image_detector)
    monitor.update(stripes(20, seed=1)[0])
    assert monitor.update(static(20, seed=0)).since == "batch 2"
    for thumbnails in (False, True):
        monitor.save(tmp_path / "history", thumbnails=thumbnails)
        oddities = Monitor.load(tmp_path / "history", image_detector).trend().oddities()
        assert [x.thumbnail.startswith(b"\xff\xd8") for x in oddities] == [thumbnails] * 3


def test_a_detector_of_version_1_is_watched_by_its_scores():
    def own_model(key, x):
        return bnnood.Output(x + 0.1 * jax.random.normal(key, x.shape), x[:3])

    detector = bnnood.load(FIXTURES / "version1" / "own_model.safetensors", model=own_model)
    monitor = Monitor(detector)
    assert not monitor.update(blobs(40, seed=7)[0]).alarm
    assert any(monitor.update(blobs(40, seed)[0] + 9).alarm for seed in range(5))


def test_a_history_of_version_1_opens_whole_and_goes_on(tmp_path):
    folder = FIXTURES / "history1"
    path = shutil.copy(folder / "history.safetensors", tmp_path)
    assert storage.load(path, "history", 1).version == 1
    monitor = Monitor.load(path, bnnood.load(FIXTURES / "version2" / "detector_table.safetensors"))
    assert monitor.trend().oddities()
    monitor.update(pd.read_csv(folder / "next.csv"), "next")
    pd.testing.assert_frame_equal(record(monitor), pd.read_csv(folder / "expected.csv"), rtol=0.01)


def test_the_command_keeps_a_history_from_night_to_night(command, orders_detector, tmp_path):
    def night(rows, *options, status=0):
        rows.to_csv(tmp_path / "tonight.csv", index=False)
        line = "monitor", "guard", "tonight.csv", "--history", "history", "--json", "now.json"
        printed = command(*line, *options, status=status).stdout
        return printed, json.loads((tmp_path / "now.json").read_text())

    orders_detector.save(tmp_path / "guard")
    (tmp_path / "history").touch()
    assert "No alarm in 1 batch." in night(orders(50, 1), "--level", 0.02)[0]
    printed, summary = night(orders(50, 1))
    assert ("has been counted" in printed, summary["batches"]) == (True, 1)
    printed, summary = night(heavier(2), status=3)
    assert "weight: its mean went from 4.9" in printed
    assert (summary["since"], summary["threshold"]) == ("tonight.csv (2)", 50)
    assert summary["changes"][0]["name"] == "weight"
    assert "Alarm" in command("monitor", "guard", "--history", "history", status=3).stdout
    _, summary = night(orders(50, 3), "--reset", "--name", "mended")
    assert (summary["alarm"], summary["batches"], summary["latest"]["name"]) == (False, 3, "mended")

    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for options, message in {
        "tonight.csv --history history --level 0.5": "add --reset",
        "tonight.csv --history history --report history": "would overwrite",
        "tonight.csv --history guard": "would overwrite",
        "tonight.csv --history now.json --overwrite": "not a bnnood history",
        "missing.csv --history history --reset": "missing.csv",
        "--history missing": "There is no file",
    }.items():
        assert message in command("monitor", "guard", *options.split(), status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
