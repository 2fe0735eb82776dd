"""The study of the monitor, on simulated data in the public layouts."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from bnnood import BnnoodError
from experiments import monitoring
from experiments.lib import real_streams, streams

pytestmark = pytest.mark.slow


def test_a_nightly_test_raises_false_alarms_and_the_monitor_does_not():
    draw = partial(streams.simulated_scores, streams.SCORES["memory 0.9"])
    (row,) = monitoring.quiet_years("", draw, 50, 5, 60, np.random.default_rng(0))
    assert (row["monitor"], row["nightly"]) == (0, 1)


def test_a_delay_counts_the_night_of_the_change():
    preset = monitoring.Preset(nights=40, other_years=3)
    (row,) = monitoring.rising_years(5, preset, np.random.default_rng(0))
    assert (row["monitor"], row["nightly"], row["found"], row["dated"]) == ("1", "1", 1, 1)


def test_sensors_that_drift_raise_the_alarm_and_held_out_rows_do_not(tmp_path):
    rng = np.random.default_rng(0)
    for number, move in {1: 0, 2: 0, 4: 3}.items():
        rows = rng.normal(move, size=(170, 8))
        dump_svmlight_file(rows, np.ones(170), str(tmp_path / f"batch{number}.dat"))
    held_out, later = real_streams.gas(tmp_path, 0, is_shuffled=True)
    assert (held_out["monitor"], held_out["planted_first"]) == (None, True)
    assert (later["monitor"], later["at_once"], later["cause"]) == (0, True, "drift")


def test_a_pump_s_fault_is_found_after_it_begins(tmp_path):
    is_faulty = np.arange(600) >= 500
    rows = np.random.default_rng(0).normal(5 * is_faulty[:, None], size=(600, 8))
    log = pd.DataFrame(rows).add_prefix("sensor ").assign(anomaly=is_faulty.astype(float))
    log.index = pd.date_range("2020-03-09", periods=600, freq="s", name="datetime")
    log.to_csv(tmp_path / "0.csv", sep=";")
    (row,) = real_streams.pump_log(tmp_path / "0.csv", 0)
    assert (row["first"], row["monitor"], row["last"]) == (5, 5, 9)


def test_an_empty_folder_says_where_to_get_data(tmp_path):
    with pytest.raises(BnnoodError, match=r"Found no data .* --data-dir"):
        monitoring.run(monitoring.Preset(), tmp_path, tmp_path / "out", 0)
