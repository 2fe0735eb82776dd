"""A scikit-learn classifier as the model of a table. Peers add those converted by skl2onnx."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper
from scipy.special import logsumexp
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from synthetic import blobs
from twins import onnx_model

import bnnood
from bnnood import BnnoodError, BnnoodWarning

(ROWS, LABELS), HELD_OUT = blobs(200, seed=0), blobs(100, seed=1)[0]
NEW = np.vstack([blobs(20, seed=2)[0], np.full(8, -9.0)])


def loans(count, seed):
    """The categories are ones that bnnood's own reading would tidy."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.normal(5e4, 1e4, count),
            "age": rng.integers(20, 70, count),
            "region": rng.choice([" North", "south", "TRUE"], count),
        }
    )
    is_safe = frame["income"] + 2e4 * (frame["region"] == " North") > 5.5e4
    return frame.assign(label=np.where(is_safe, "safe", "risky"))


def pipeline_for(frame, unknown="error"):
    columns = make_column_transformer(
        (StandardScaler(), ["income", "age"]), (OneHotEncoder(handle_unknown=unknown), ["region"])
    )
    return make_pipeline(columns, LogisticRegression()).fit(frame.iloc[:, :3], frame["label"])


def test_a_pipeline_gets_the_users_own_columns_and_is_passed_again(tmp_path):
    pipeline = pipeline_for(loans(200, 0))
    bnnood.fit(loans(200, 0), model=pipeline, calibration=loans(100, 1)).save(tmp_path / "guard")
    detector = pickle.loads(pickle.dumps(bnnood.load(tmp_path / "guard", model=pipeline)))
    new = loans(300, 2)
    new.loc[0, "income"] = 9e5
    result = detector.score(new[["region", "age", "income"]])
    np.testing.assert_array_equal(result.prediction, pipeline.predict(new))
    assert "margin" in result.reasons
    assert result.p_value[0] == 1 / 101
    assert result.flag(alpha=0.05).mean() < 0.13
    assert [detector.score(new[x : x + 1]).p_value[0] for x in range(5)] == [*result.p_value[:5]]

    with pytest.raises(BnnoodError, match="pass the model again"):
        bnnood.load(tmp_path / "guard")
    with pytest.raises(BnnoodError, match="same weights"):
        bnnood.load(tmp_path / "guard", model=pipeline_for(loans(200, 5)))

    new.loc[7, "region"] = "abroad"
    with pytest.warns(BnnoodWarning, match="fails on the rows 7 of"):
        refused = detector.score(new)
    assert (refused.p_value[7], "'abroad'" in refused.reason[7]) == (1 / 101, True)
    np.testing.assert_array_equal(refused.p_value[8:], result.p_value[8:])


def test_a_key_beside_a_pipelines_columns_changes_no_score():
    pipeline = pipeline_for(loans(200, 0))
    plain = [loans(200, seed) for seed in range(3)]
    keyed = [frame.assign(ticket=200 * part + frame.index) for part, frame in enumerate(plain)]
    scores = [
        bnnood.fit(fitted, model=pipeline, calibration=held_out).score(new).score
        for fitted, held_out, new in (plain, keyed)
    ]
    np.testing.assert_array_equal(*scores)


def test_a_file_reaches_a_pipeline_as_its_frame_does(tmp_path):
    fitted, new = (loans(200, seed).replace({" North": "north"}) for seed in (0, 1))
    pipeline = pipeline_for(fitted)
    fitted.to_csv(tmp_path / "fitted.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    detector = bnnood.fit(tmp_path / "fitted.csv", model=pipeline, calibration=new)
    result = detector.score(tmp_path / "new.csv")
    np.testing.assert_array_equal(result.prediction, pipeline.predict(new))
    np.testing.assert_allclose(result.score, detector.calibration_scores, rtol=1e-4)


@pytest.mark.parametrize("model", [RandomForestClassifier(9, random_state=0), LinearSVC()], ids=str)
def test_probabilities_or_margins_are_the_logits(model):
    model.fit(ROWS, LABELS + 5)
    result = bnnood.fit(ROWS, model=model, calibration=HELD_OUT).score(NEW)
    np.testing.assert_array_equal(result.prediction, model.predict(NEW))
    assert result.p_value[-1] == 1 / 101


def test_a_step_that_uses_the_batch_is_run_on_each_row_alone():
    step = FunctionTransformer(lambda rows: rows / abs(rows).max())
    model = make_pipeline(step, LinearSVC()).fit(ROWS, LABELS)
    with pytest.warns(BnnoodWarning, match="one input at a time"):
        detector = bnnood.fit(ROWS, model=model, calibration=HELD_OUT, method="energy")
    alone = [-logsumexp(model.decision_function(row[None])) for row in NEW]
    np.testing.assert_allclose(detector.score(NEW).score, alone, rtol=1e-4)


def test_onnx_with_a_label_and_a_zipmap_agrees_with_its_original(tmp_path):
    names = np.array(["a", "b", "c"])
    model = LogisticRegression().fit(ROWS, names[LABELS])
    about = {"domain": "ai.onnx.ml", "classlabels_strings": names.tolist()}
    weights = {"coefficients": model.coef_.ravel(), "intercepts": model.intercept_}
    nodes = [
        helper.make_node(
            "LinearClassifier", ["X"], ["label", "p"], post_transform="SOFTMAX", **weights, **about
        ),
        helper.make_node("ZipMap", ["p"], ["probability"], **about),
    ]
    inputs = {"X": (onnx.TensorProto.FLOAT, [None, 8])}
    path = onnx_model(tmp_path / "model.onnx", nodes, inputs, ["label", "probability"], {})
    bnnood.fit(ROWS, model=path, calibration=HELD_OUT).save(tmp_path / "guard")
    result = bnnood.load(tmp_path / "guard").score(NEW)
    expected = bnnood.fit(ROWS, model=model, calibration=HELD_OUT).score(NEW)
    np.testing.assert_array_equal(result.prediction, model.predict(NEW))
    np.testing.assert_array_equal(result.p_value, expected.p_value)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression, "not fitted"),
        (lambda: LinearRegression().fit(ROWS, LABELS), "no embedding to read"),
        (lambda: LinearSVC().fit(ROWS[:, :3], LABELS), "failed on the table: X has 8 features"),
        (lambda: pipeline_for(loans(50, 0)), "takes the columns income, age, region"),
    ],
)
def test_mistakes_are_explained(model, message):
    with pytest.raises(BnnoodError, match=message):
        bnnood.fit(ROWS, model=model(), calibration=HELD_OUT)
