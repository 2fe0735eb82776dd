"""The default on tables, through arrays, frames and files."""

import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import blobs, orders

import bnnood
from bnnood import BnnoodError
from bnnood.data.opening import open_inputs
from bnnood.data.tables.fitted import FittedTable
from bnnood.data.tables.reading import TableOptions
from bnnood.features.columns import are_wild, encode_rows, fit_columns
from bnnood.features.source import SourceOptions
from bnnood.features.table import TableSource
from bnnood.sklearn import OutlierDetector
from bnnood.stats.metrics import auroc

FITTED = orders(400, seed=0)
USUAL = pd.DataFrame([[5.0, 10.0, 50.0, False, "north", 40.0, 3]], columns=FITTED.columns)


@pytest.fixture
def detector(orders_detector):
    return orders_detector


@pytest.mark.slow
def test_large_classes_add_a_view_that_finds_what_lies_between_them():
    rows, labels = blobs(1200, seed=0, width=40)
    detector = bnnood.fit(rows, labels, epochs=1)
    usual = blobs(100, seed=1, width=40)[0]
    between = np.random.default_rng(2).normal(size=(100, 40)) + 5 / 3 * (np.arange(40) < 3)
    assert auroc(*(detector.score(new).reasons["claim"] for new in (usual, between))) > 0.97
    assert "claim" not in bnnood.fit(rows[:300], labels[:300], epochs=1).score(usual).reasons


def test_fit_says_how_it_treats_each_column(caplog):
    with caplog.at_level(logging.INFO, "bnnood"):
        bnnood.fit(FITTED)
    said = {line.split()[0].strip(",:"): line.split(": ")[-1] for line in caplog.messages}
    assert said["numeric"] == "weight, postage, age"
    assert (said["skewed"], said["boolean"], said["categorical"]) == ("price", "gift", "region")
    assert (said["constant"], said["with"]) == ("version", "age")


def test_every_row_calibrates_and_the_rate_holds(detector):
    assert len(detector.calibration_scores) == 400
    assert 0.02 < detector.score(orders(3000, seed=1)).flag(alpha=0.05).mean() < 0.075
    assert detector.score(USUAL).p_value > 0.3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"region": "west"}, "region is 'west', a category"),
        ({"weight": np.nan}, "weight has a gap"),
        ({"version": 4}, "most of all in version"),
        ({"age": 140}, "most of all in age"),
        ({"weight": 3.5, "postage": 13}, "postage"),
    ],
)
def test_an_odd_row_gets_the_smallest_p_value_and_its_reason(detector, change, words):
    result = detector.score(USUAL.assign(**change))
    assert result.p_value == 1 / 401
    assert result.suspect
    assert words in result.reason[0]


def test_a_known_gap_and_another_letter_case_are_ordinary(detector):
    assert detector.score(USUAL.assign(age=np.nan)).p_value > 0.02
    assert detector.score(USUAL.assign(region=" NORTH")).score == detector.score(USUAL).score


def test_a_file_scores_as_its_frame_does(detector, tmp_path):
    new = orders(50, seed=2)
    new[new.columns[::-1]].to_csv(tmp_path / "new.csv", sep=";", decimal=",", index=False)
    np.testing.assert_array_equal(
        detector.score(tmp_path / "new.csv").score, detector.score(new).score
    )


def test_the_nearest_rows_are_named_by_the_frames_index():
    named = FITTED.set_axis([f"order {row}" for row in range(400)])
    assert bnnood.fit(named).score(named.iloc[[9]]).nearest[0, 0] == "order 9"


@pytest.mark.parametrize(
    "cells",
    [
        [f"c{row}" for row in range(400)],
        ["2024-03-14 08:00", "15.3.24", "16 Mar 2024", "March 17, 2024"] * 100,
    ],
    ids=["names", "dates"],
)
def test_a_column_of_names_or_dates_is_left_out(detector, cells):
    other = bnnood.fit(FITTED.assign(customer=cells))
    assert other.score(USUAL.assign(customer="new")).score == detector.score(USUAL).score


def test_a_new_combination_of_known_categories_is_caught():
    pairs = [("cat", "purrs"), ("cat", "sleeps"), ("dog", "sleeps"), ("dog", "barks")]
    fitted = pd.DataFrame(pairs * 50, columns=["animal", "does"])
    new = pd.DataFrame([("dog", "barks"), ("cat", "barks")], columns=fitted.columns)
    assert bnnood.fit(fitted).score(new).p_value.tolist() == [1, 1 / 201]


def test_text_where_numbers_were_is_named(detector):
    with pytest.raises(BnnoodError, match=r"weight holds 'heavy'"):
        detector.score(USUAL.assign(weight="heavy"))


def test_nan_in_an_array_is_a_gap_only_if_fitting_had_gaps():
    rows = FITTED[["weight", "age"]].to_numpy()
    gappy = bnnood.fit(rows)
    assert gappy.score(np.array([[5, np.nan], [np.nan, 40]])).suspect.tolist() == [False, True]
    with pytest.raises(BnnoodError, match="row 0"):
        gappy.score(np.array([5, np.inf]))
    with pytest.raises(BnnoodError, match="row 0"):
        bnnood.fit(np.nan_to_num(rows)).score(np.array([5, np.nan]))


@pytest.mark.parametrize("width", [6, 64])
def test_a_columns_unit_changes_no_flag(width):
    rng = np.random.default_rng(0)
    fitted, new = rng.normal(size=(2, 400, width)) @ rng.normal(size=(width, width))
    new[200:] += rng.normal(0, 0.7 * width**0.5, (200, width))
    units = np.where(np.arange(width) == 2, 1000, 1)
    plain = bnnood.fit(fitted).score(new)
    scaled = bnnood.fit(fitted * units).score(new * units)
    np.testing.assert_array_equal(scaled.flag(alpha=0.05), plain.flag(alpha=0.05))
    assert auroc(scaled.score[:200], scaled.score[200:]) > 0.8


@given(
    factor=st.floats(1e-6, 1e6),
    offset=st.floats(-100, 100),
    power=st.sampled_from([1, 2, 7]),
    seed=st.integers(0, 99),
)
def test_a_columns_code_ignores_its_unit_and_origin(factor, offset, power, seed):
    column = np.random.default_rng(seed).normal(size=(50, 1)) ** power
    moved = (column + offset) * factor
    codes = [encode_rows(fit_columns(x, [None], False), x) for x in (column, moved)]
    np.testing.assert_allclose(*codes, atol=1e-4)
    is_tame = ~are_wild(column)
    assert codes[0][is_tame].std() == pytest.approx(1, abs=1e-4)


def test_keys_and_times_change_no_score_even_in_one_row_after_saving(detector, tmp_path, caplog):
    def dressed(frame, start):
        rows = start + np.arange(len(frame))
        weights = [f"{x!r} kg" for x in frame["weight"]]
        return frame.assign(ticket=rows, at=1_700_000_000 + 90 * rows, weight=weights)

    with caplog.at_level(logging.INFO, "bnnood"):
        bnnood.fit(dressed(FITTED, 0)).save(tmp_path / "guard")
    assert {"  id: ticket", "  time: at (orders the rows)"} <= set(caplog.messages)
    other = bnnood.load(tmp_path / "guard")
    for new in (dressed(USUAL, 9000), USUAL):
        assert other.score(new).score == detector.score(USUAL).score
    with pytest.raises(BnnoodError, match=r"weight .* is in lb, but was fitted in kg"):
        other.score(USUAL.assign(weight="11 lb"))
    with pytest.raises(BnnoodError, match="repeat fitted ones"):
        other.recalibrate(dressed(FITTED, 400))


def test_an_arrays_running_number_is_left_out_and_its_columns_keep_their_numbers():
    rows = np.c_[np.arange(500), blobs(500, seed=0)[0]]
    rows[-1, 5] = 40
    keyed, plain = bnnood.fit(rows[:400]), bnnood.fit(rows[:400, 1:])
    result = keyed.score(rows[400:])
    np.testing.assert_array_equal(result.score, plain.score(rows[400:, 1:]).score)
    assert "column 5" in result.reason[-1]
    assert keyed.score(rows[-1]).score == pytest.approx(result.score[-1], rel=1e-4)


def test_a_value_in_a_column_that_was_empty_is_the_reason():
    other = bnnood.fit(FITTED.assign(note=np.nan))
    result = other.score(pd.concat([USUAL.assign(note=None), USUAL.assign(note="leaks")]))
    assert result.suspect.tolist() == [False, True]
    assert "note is 'leaks'" in result.reason[1]


def test_the_estimator_uses_every_column():
    names = ["path", "name", "id", "index", "group", "class", "label", "ticket"]
    rows = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (200, 8)), columns=names)
    estimator = OutlierDetector().fit(rows.assign(ticket=range(200)))
    assert (estimator.predict(pd.DataFrame(2 + 900 * np.eye(8), columns=names)) == -1).all()


UNITS = np.random.default_rng(0).normal(size=(200, 40))


@pytest.mark.parametrize(
    ("rows", "heads", "kind"),
    [
        (UNITS, None, "embeddings"),
        (UNITS.clip(0), "{}", "embeddings"),
        (UNITS, "emb_{}", "embeddings"),
        (np.tile(UNITS, 8), "f{}", "embeddings"),
        (UNITS, "sensor {}", "table"),
        (UNITS * np.tile([1, 1000], 20), None, "table"),
        (np.c_[UNITS, np.arange(200) % 7], None, "table"),
    ],
)
def test_wide_measurements_are_told_from_embeddings(rows, heads, kind):
    data = pd.DataFrame(rows).rename(columns=heads.format) if heads else rows
    assert TableSource.choose(open_inputs(data), SourceOptions()).feature_kind == kind


def test_a_detector_that_was_saved_with_no_schema_reads_tables_as_it_did():
    fitted = FittedTable(("ticket", "day", "a", "code"), (None, (), None, None), False, None)
    frame = pd.DataFrame({"a": "1,449", "day": "2024-01-31", "ticket": range(30), "name": "x"})
    frame["code"] = pd.Categorical([7] * 30)
    inputs = open_inputs(frame, tables=TableOptions(fitted=fitted))
    assert fitted.coded(inputs.array, inputs, 0)[5].tolist() == [5, -1, 1.449, 7]
    assert inputs.ids[5] == "x"
