"""Each column's role and type, from its name, its dtype and its values."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnood import BnnoodError
from bnnood.data import survey
from bnnood.data.labels import given_labels
from bnnood.data.opening import open_inputs
from bnnood.data.tables.cells import plain_text, quantity_of
from bnnood.data.tables.reading import TableOptions

COUNT = 300
RNG = np.random.default_rng(0)
ROWS = np.arange(COUNT)
NOISE = RNG.normal(size=COUNT)
DAYS = pd.date_range("2023-11-20", periods=COUNT)
MONTHS = pd.date_range("2001-01-01", periods=25, freq="MS").repeat(12)
EVENTS = RNG.exponential(600, COUNT).cumsum()
COUNTS = RNG.poisson(2, COUNT)
WORDS = RNG.choice(["red", "green", "blue"], COUNT)


def opened(cells, name="x", **options):
    frame = pd.DataFrame({name: cells, "noise": NOISE[: len(cells)]})
    return open_inputs(frame, tables=TableOptions(**options))


def later(cells, fitted_cells):
    return opened(cells, fitted=survey.for_embeddings(opened(fitted_cells)).table)


def with_one(cells, cell):
    return [*cells[:7], cell, *cells[8:]]


CLOCKS = {
    "row number": ROWS,
    "tickets": 5000 + RNG.integers(1, 400, COUNT).cumsum(),
    "tickets, some twice": with_one(ROWS + 100, 106),
    "batches": ROWS // 10,
    "weeks": DAYS.to_period("W").astype(str),
    "seconds": RNG.uniform(0.09, 0.11, COUNT).cumsum(),
    "Unix time": 1.7e9 + EVENTS,
    "Unix milliseconds": np.int64(1.7e12 + 1000 * EVENTS),
    "digits": DAYS[ROWS // 30].strftime("%Y%m%d").astype(int),
    "digits of months": MONTHS.strftime("%Y%m").astype(int),
    "serial days": 45_292 + ROWS // 10,
    "serial moments": 45_292 + EVENTS / 3600,
    "datetime": DAYS.tz_localize("Asia/Tokyo"),
    "date objects": DAYS.date,
    "periods": MONTHS.to_period("M"),
    "quarters": MONTHS.to_period("Q").astype(str),
    "dates as categories": pd.Categorical(MONTHS.astype(str)),
} | {
    spelling: (DAYS if "%d" in spelling else MONTHS).strftime(spelling)
    for spelling in (
        *("%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%d.%m.%Y", "%m/%d/%y", "%d%b%Y", "%B %d, %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%a, %d %b %Y %H:%M:%S +0000", "%Y%m%dT%H%M%S"),
    )
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_a_key_or_a_time_orders_the_rows_and_is_no_feature(kind):
    inputs = opened(CLOCKS[kind])
    assert inputs.columns == ["noise"]
    assert np.all(np.diff(inputs.times) >= 0)
    assert len(np.unique(inputs.times)) == len(set(CLOCKS[kind]))


@pytest.mark.parametrize("kind", ["row number", "Unix time", "digits", "serial days", "%m/%d/%y"])
def test_shuffled_rows_keep_their_times(kind):
    order = np.random.default_rng(1).permutation(COUNT)
    shuffled = opened(np.array(CLOCKS[kind])[order])
    np.testing.assert_array_equal(shuffled.times, opened(CLOCKS[kind]).times[order])


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y%m%d"])
def test_a_word_among_dates_is_a_missing_time(spelling):
    times = opened(with_one(DAYS.strftime(spelling), "unknown")).times
    np.testing.assert_array_equal(times, with_one([day.timestamp() for day in DAYS], np.nan))


def test_a_logs_own_time_wins_over_a_key_and_another_date():
    frame = pd.DataFrame({"id": ROWS, "born": RNG.permutation(DAYS), "seen": MONTHS, "x": NOISE})
    expected = [month.timestamp() for month in MONTHS]
    assert open_inputs(frame).times.tolist() == expected
    assert open_inputs(frame.set_index("seen")[["id", "x"]]).times.tolist() == expected
    assert open_inputs(frame[["x"]]).times is None


MEASUREMENTS = {
    "bell": lambda rng, count: rng.normal(size=count),
    "uniform": lambda rng, count: rng.random(count),
    "ages": lambda rng, count: rng.integers(18, 90, count),
    "pieces": lambda rng, count: rng.integers(0, 2 * count, count),
    "salaries": lambda rng, count: rng.normal(45_000, 2000, count).round(),
    "prices": lambda rng, count: rng.lognormal(12, 0.5, count).round(),
}


@pytest.mark.parametrize("kind", MEASUREMENTS)
@pytest.mark.parametrize("count", [100, 2000])
def test_a_measurement_stays_a_feature_though_the_rows_are_sorted_by_it(kind, count):
    for seed in range(10):
        values = MEASUREMENTS[kind](np.random.default_rng(seed), count)
        rows = np.c_[values, np.sort(values), np.sin(range(count))]
        assert open_inputs(rows).array.shape == rows.shape


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        *((name, NOISE, "feature") for name in ("path", "name", "index", "group", "target", "id")),
        *((name, WORDS, "category") for name in ("path", "name", "file", "x")),
        ("index", COUNTS, "feature"),
        ("target", (100 + 15 * NOISE).round(), "feature"),
        ("class", WORDS, "label"),
        ("class", ROWS % 50, "label"),
        ("group", WORDS, "group"),
        ("group", np.where(NOISE > 0, "treated", "control"), "category"),
        ("path", [f"a/{row}.png" for row in ROWS], "id"),
        ("patientId", ROWS // 5, "group"),
        ("machine_id", COUNTS, "category"),
        ("anomaly", np.zeros(COUNT), "ignore"),
        ("anomaly", NOISE, "feature"),
        ("order_no", RNG.choice(10**6, COUNT, replace=False), "id"),
        ("order_no", COUNTS, "feature"),
        ("ticket", 45_000 + ROWS, "id"),
        ("x", [f"{5000 + 100 * x:,.0f},-".replace(",", ".", 1) for x in NOISE], "feature"),
        ("x", 1.7e9 - RNG.exponential(1e7, COUNT), "time"),
        ("x", 1.5e9 + 1e8 * NOISE, "feature"),
        ("x", np.where(ROWS % 3, "unknown", MONTHS.strftime("%Y-%m")), "time"),
        ("x", [f"{row} {'ABCDEFGH'[row % 8]}ton Road" for row in ROWS], "text"),
        ("day", ROWS // 50, "time"),
        ("response_time", np.sort(NOISE), "feature"),
        ("x", [f"10:{row // 60:02}:{row % 60:02}" for row in ROWS // 3], "time"),
        ("x", [f"it broke on day {row}" for row in ROWS], "text"),
        ("x", pd.Categorical(COUNTS), "category"),
        ("x", RNG.choice(["1", "2", "3+"], COUNT), "category"),
        ("x", RNG.choice(["1st", "2nd", "3rd"], COUNT), "category"),
        ("x", RNG.choice(["4G", "5G"], COUNT), "category"),
        ("x", RNG.choice(["1.2.3", "1.3.0"], COUNT), "category"),
        ("x", RNG.choice(["z1010", "z1020"], COUNT), "category"),
        ("x", RNG.choice(["May", "June"], COUNT), "category"),
    ],
)
def test_a_role_must_fit_the_values(name, cells, role):
    assert opened(cells, name).schema[0]["role"] == role


def test_two_names_for_one_role_are_no_conflict():
    frame = pd.DataFrame({"name": WORDS, "id": ROWS + 7, "target": COUNTS, "class": WORDS})
    inputs = open_inputs(frame)
    assert (inputs.ids[0], inputs.labels[0], inputs.columns) == (7, WORDS[0], ["name", "target"])


def test_roles_can_be_set():
    frame = pd.DataFrame({"Ticket": ROWS, "class": COUNTS, "y": WORDS, "t": NOISE, "k": ROWS + 9})
    roles = {"ticket": "feature", "class": "category", "Y": "label", "t": "time", "k": "id"}
    inputs = open_inputs(frame, tables=TableOptions(roles))
    assert (inputs.columns, list(inputs.levels)) == (["ticket", "class"], [1])
    assert (inputs.labels[0], inputs.times[0], inputs.ids[0]) == (WORDS[0], NOISE[0], 9)
    rows = np.c_[ROWS, COUNTS, NOISE]
    inputs = open_inputs(rows, tables=TableOptions({0: "feature", 1: "group"}))
    assert (inputs.array.tolist(), inputs.groups) == (rows[:, ::2].tolist(), COUNTS.tolist())
    assert open_inputs(rows, tables=TableOptions(keeps_numbers=True)).array.shape == rows.shape


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"y": "id"}, "no column 'y'. It has x, noise"),
        ({"x": "key"}, "Unknown role 'key'"),
        ({"x": "label", "noise": "label"}, "Only one"),
        ({"x": "time"}, "no dates or numbers"),
        ({"x": "id", "noise": "ignore"}, "no column of features"),
        (["x"], "dictionary"),
    ],
)
def test_a_role_that_cannot_be_is_named(roles, message):
    with pytest.raises(BnnoodError, match=message):
        opened(WORDS, columns=roles)


AMOUNTS = RNG.integers(50, 3000, COUNT)


@pytest.mark.parametrize(
    "spelling",
    ["{}ms", "{} KG", "USD {}", "${:,}.00", "{}%", "{} °C", "{:,}", "{} m³/h", "{} sq ft"],
)
def test_numbers_with_one_unit_are_numbers(spelling):
    assert opened([spelling.format(x) for x in AMOUNTS]).array[:, 0].tolist() == AMOUNTS.tolist()


def test_a_databases_decimals_are_never_ambiguous():
    assert opened([Decimal("1.200"), Decimal("2.500")]).array[:, 0].tolist() == [1.2, 2.5]


def test_durations_are_seconds_also_as_text():
    durations = pd.to_timedelta(AMOUNTS * 100, "s")
    for cells in (durations, durations.astype(str), durations.to_pytimedelta()):
        assert opened(cells).array[:, 0].tolist() == (AMOUNTS * 100).tolist()
    assert later(["2 days"], durations).array[0, 0] == 2 * 86_400


@given(
    cents=st.integers(-(10**11), 10**11),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\N{NARROW NO-BREAK SPACE},"]),
    dress=st.sampled_from(["{}", "{} €", "EUR {}", " {}kg "]),
)
def test_any_spelling_of_an_amount_has_one_value(cents, marks, dress):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert np.nanmax(quantity_of(plain_text(dress.format(text)))[:2]) == cents / 100


@given(st.text("0123456789.,' e+-$()k:\N{SUPERSCRIPT TWO}", max_size=8))
def test_a_cell_is_a_word_or_has_a_value(text):
    quantity = quantity_of(plain_text(text))
    assert quantity is None or not np.isnan(quantity[:2]).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (with_one([f"{x}ms" for x in AMOUNTS], "2s"), "Column x .* several units: ms, s"),
        ([f"{x} {('kg', 'lb')[x % 2]}" for x in ROWS % 9], "several units: kg, lb"),
        ([f"{x + 1000:,}" for x in AMOUNTS], "ambiguous"),
        (with_one(COUNTS, "few"), "Row 7 .* column x holds 'few', among numbers"),
        (with_one(COUNTS, "1O"), "Row 7 .* column x holds '1O', among numbers"),
        (with_one(NOISE, "few"), "Row 7 .* column x holds 'few', among numbers"),
    ],
)
def test_unclear_numbers_are_named(cells, message):
    with pytest.raises(BnnoodError, match=message):
        opened(cells)


def test_one_later_row_is_read_as_the_fitted_ones_were():
    assert later(["1,449"], AMOUNTS).array[0, 0] == 1449
    assert later(["1,449"], NOISE).array[0, 0] == 1.449
    assert later([3.0], pd.Categorical(COUNTS)).levels == {0: ["3"]}
    assert later(ROWS, AMOUNTS).columns == ["x", "noise"]


def labelled(labels):
    return given_labels(open_inputs(np.zeros((len(labels), 1))), labels)


def test_a_label_is_one_class_however_its_number_is_written():
    classes, targets = labelled(["1", 1.0, 2, "2.0", None])
    assert (classes.tolist(), targets.tolist()) == ([1, 2], [0, 0, 1, 1, -1])
    assert labelled(["1", 1.0, "01", "cat"]).targets.tolist() == [1, 1, 0, 2]


@pytest.mark.parametrize("form", [list, pd.Series, lambda rows: [np.array(x) for x in rows]])
def test_several_labels_for_one_input_are_refused(form):
    with pytest.raises(BnnoodError, match="multi-label data are not supported"):
        labelled(form([[0, 1], [1], [0, 1, 2]]))


def test_one_long_label_does_not_lengthen_the_others():
    labels = labelled(["x" * 20_000, *WORDS.tolist()])
    assert labels.names(labels.targets).nbytes < 20_000
