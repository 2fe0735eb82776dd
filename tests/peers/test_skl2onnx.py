"""Pipelines that skl2onnx converted give the results of their originals."""

import warnings

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from synthetic import blobs

import bnnood

NAMES = np.array(["b", "a", "c"])


def table(count, seed):
    rows, labels = blobs(count, seed)
    frame = pd.DataFrame(np.float32(rows[:, :3]), columns=["size (mm)", "weight", "price"])
    return frame.assign(shop=np.random.default_rng(seed).choice(["x", "y"], count)), NAMES[labels]


def converted(model, example, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path.write_bytes(to_onnx(model, example, **options).SerializeToString())
    return path


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        RandomForestClassifier(9, random_state=0),
        MLPClassifier(8, learning_rate_init=0.1, random_state=0),
        KNeighborsClassifier(),
    ],
    ids=lambda last: type(last).__name__,
)
def test_a_converted_pipeline_agrees_with_its_original(tmp_path, last, by_name):
    (fitted, labels), (held_out, _), (new, _) = (table(150, seed) for seed in range(3))
    first = make_column_transformer((StandardScaler(), [0, 1, 2]), (OneHotEncoder(), [3]))
    if not by_name:
        fitted, held_out, new = (frame.iloc[:, :3].to_numpy() for frame in (fitted, held_out, new))
        first = StandardScaler()
    pipeline = make_pipeline(first, last).fit(fitted, labels)
    path = converted(pipeline, fitted[:1], tmp_path / "model.onnx")
    result, expected = (
        bnnood.fit(fitted, model=model, calibration=held_out).score(new)
        for model in (path, pipeline)
    )
    np.testing.assert_array_equal(result.prediction, pipeline.predict(new))
    np.testing.assert_allclose(result.p_value, expected.p_value, atol=0.03)


def test_a_regressor_is_refused(tmp_path):
    rows, labels = blobs(50, seed=0)
    path = converted(LinearRegression().fit(rows, labels), np.float32(rows), tmp_path / "a.onnx")
    with pytest.raises(bnnood.BnnoodError, match="no embedding to read"):
        bnnood.fit(rows, model=path, calibration=rows)
