import numpy as np
import pytest
from synthetic import blobs, static, stripes

import bnnood
from bnnood import BnnoodError
from bnnood.ood.methods import METHODS
from bnnood.stats.metrics import auroc

IMAGES, LABELS = stripes(300, seed=1)
DATA, CLASSES = blobs(600, seed=0)


def test_unfamiliar_images_are_flagged_and_ordinary_ones_are_not(image_detector):
    result = image_detector.score(np.concatenate([IMAGES, static(100, seed=2)]))
    flags = result.flag(fdr=0.1)
    assert flags[300:].all()
    assert flags[:300].mean() < 0.1
    assert 0.4 < result.p_value[:300].mean() < 0.6
    assert np.mean(result.prediction[:300] == np.array(["across", "down"])[LABELS]) > 0.95


def test_a_score_does_not_depend_on_batch_or_position(image_detector):
    whole, order = image_detector.score(IMAGES), np.random.default_rng(0).permutation(300)
    for rows in (order[:7], order[:256], order, order[0]):
        part = image_detector.score(IMAGES[rows])
        rounding = 1e-4 if len(part.score) == 1 else 0
        np.testing.assert_allclose(part.score, np.atleast_1d(whole.score[rows]), rtol=rounding)
        np.testing.assert_array_equal(part.p_value, np.atleast_1d(whole.p_value[rows]))


@pytest.mark.parametrize(
    "method",
    [pytest.param(name, marks=pytest.mark.slow if x.train else ()) for name, x in METHODS.items()],
)
def test_every_method_is_calibrated_batch_free_and_saved(method, tmp_path):
    held_out, (new, labels) = blobs(300, seed=1)[0], blobs(300, seed=2)
    epochs = 20 if method == "postnet" else 4  # Its flows start wide, and narrow slowly.
    detector = bnnood.fit(
        DATA, CLASSES, encoder="mlp", method=method, calibration=held_out, epochs=epochs
    )
    result = detector.score(new)
    assert 0.12 < np.mean(result.p_value <= 0.2) < 0.28
    assert np.mean(result.prediction == labels) > 0.95
    between_classes, far_out = np.zeros(8), np.array([0, 0, 0, 9, -9, 9, -9, 9])
    by_distance = ("default", "arht-paper", "mahalanobis", "knn", "vim", "prior-network")
    assert detector.score(far_out if method in by_distance else between_classes).p_value < 0.1
    detector.save(tmp_path / "guard")
    reversed_scores = bnnood.load(tmp_path / "guard").score(new[::-1]).score
    np.testing.assert_array_equal(reversed_scores[::-1], result.score)


def test_the_same_seed_gives_the_same_detector(embedding_detector):
    again, other = (
        bnnood.fit(DATA, CLASSES, calibration=blobs(400, seed=1)[0], epochs=5, seed=seed)
        for seed in (0, 1)
    )
    np.testing.assert_array_equal(again.calibration_scores, embedding_detector.calibration_scores)
    assert not np.array_equal(other.calibration_scores, again.calibration_scores)


@pytest.mark.slow
def test_images_without_labels_are_learned_by_rotation():
    detector = bnnood.fit(stripes(200, seed=0)[0], epochs=1)
    result = detector.score(np.concatenate([IMAGES[:50], static(50, seed=0)]))
    assert auroc(result.score[:50], result.score[50:]) > 0.95
    assert result.prediction.tolist() == [None] * 100


@pytest.mark.parametrize("method", ["default", "arht-paper"])
def test_a_singular_covariance_gives_finite_scores_and_watches_dead_columns(method):
    rows = np.random.default_rng(0).normal(size=(70, 512))
    rows[:, :200], rows[:, 300] = 0, rows[:, 301]
    rows[-1, 7] = 15
    scores = bnnood.fit(rows[:50], method=method).score(rows[50:]).score
    assert np.isfinite(scores).all()
    assert scores.argmax() == 19


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_the_units_of_embeddings_do_not_matter(embedding_detector, factor):
    held_out, new = blobs(400, seed=1)[0], 1.5 * blobs(50, seed=2)[0]
    scaled = bnnood.fit(DATA * factor, CLASSES, calibration=held_out * factor, epochs=5)
    expected = embedding_detector.score(new).score
    np.testing.assert_array_equal(scaled.score(new * factor).score.argsort(), expected.argsort())


@pytest.mark.parametrize("names", [[0, 2, 7, 9], ["cat", "dog", "émeu", "lone"]])
def test_predictions_use_the_users_labels_even_with_a_class_of_one(names):
    labels = np.array(names)[np.append(CLASSES[:-1], 3)]
    detector = bnnood.fit(DATA, labels)
    assert detector.score(5 * np.eye(3, 8)).prediction.tolist() == names[:3]


def test_recalibration_restores_the_rate_after_a_drift(embedding_detector):
    drifted = blobs(2000, seed=3)[0] + np.random.default_rng(0).normal(0, 0.8, (2000, 8))
    updated = embedding_detector.recalibrate(drifted[:1000])
    before, after = embedding_detector.score(drifted[1000:]), updated.score(drifted[1000:])
    np.testing.assert_array_equal(before.score, after.score)
    assert before.flag(alpha=0.05).mean() > 0.12
    assert after.flag(alpha=0.05).mean() == pytest.approx(0.05, abs=0.025)


def test_pixel_types_give_the_same_scores(image_detector):
    expected = image_detector.score(IMAGES[:9]).score
    for twin in (IMAGES[:9] / 255, IMAGES[:9].astype(np.uint16) * 257, IMAGES[:9].tolist()):
        np.testing.assert_allclose(image_detector.score(twin).score, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[..., :2], "1, 3 or 4 channels"),
        (IMAGES[:, :10], r"\(12, 12, 3\), but got .*10, 12, 3"),
        (IMAGES.reshape(300, -1), "fitted on images"),
        (IMAGES.astype(float), "floats from 0 to 1"),
        (IMAGES[:0], "no inputs"),
        ([IMAGES[0] / 255, IMAGES[1, :5] / 255], "differ in shape"),
    ],
)
def test_wrong_images_are_explained(image_detector, images, message):
    with pytest.raises(BnnoodError, match=message):
        image_detector.score(images)


def test_a_wrong_width_names_both(embedding_detector):
    with pytest.raises(BnnoodError, match="width 8, but got width 1"):
        embedding_detector.score(np.ones((8, 1)))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_row_that_is_not_finite_is_named(embedding_detector, value):
    rows = np.zeros((5000, 8))
    rows[4500, 3] = value
    with pytest.raises(BnnoodError, match="row 4500"):
        embedding_detector.score(rows)


def test_an_overflowing_row_never_passes_as_ordinary(embedding_detector):
    result = embedding_detector.score(np.full((1, 8), 3e38))
    assert np.isfinite(result.score).all()
    assert result.flag(alpha=0.01).all()


def test_one_input_says_when_its_level_is_out_of_reach(embedding_detector):
    with pytest.raises(BnnoodError, match="needs 999 calibration inputs"):
        embedding_detector.score(np.full(8, 50)).flag(fdr=0.001)


@pytest.mark.parametrize("width", [8, 40])
def test_only_embeddings_are_asked_if_they_are_of_training_data(width, caplog):
    with caplog.at_level("INFO", "bnnood"):
        bnnood.fit(blobs(100, seed=0, width=width)[0])
    assert ("own training data" in caplog.text) == (width == 40)


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (DATA[:19], {}, "at least 20 inputs"),
        (DATA[:, 0], {}, r"\(N, width\)"),
        (np.ones((50, 4)), {}, "all the same"),
        (np.ones((20, 9000)), {}, "over the limit"),
        (DATA, {"labels": CLASSES[:5]}, "600 inputs"),
        (DATA, {"labels": DATA[:, 0]}, "not measurements"),
        (DATA, {"labels": [None, *CLASSES[1:]]}, "Row 0 of the labels"),
        (DATA, {"groups": CLASSES % 2}, "only 2 groups"),
        (DATA, {"method": "best"}, "arht-paper"),
        (DATA, {"method": "entropy"}, "needs class probabilities"),
        (DATA, {"method": "vim"}, "needs class probabilities"),
        (DATA, {"method": "relative-mahalanobis"}, "two or more classes"),
        (DATA, {"method": "postnet"}, "Give labels"),
        (DATA, {"method": "ensemble", "model": lambda key, x: x}, "trains its own network"),
        (DATA, {"encoder": "cnn"}, "for embeddings are linear, mlp"),
        (DATA, {"encoder": "mlp"}, "needs labels"),
        (DATA, {"epochs": 0}, "at least 1"),
        (DATA, {"seed": -1}, "from 0 to"),
    ],
)
def test_fitting_mistakes_are_explained(data, arguments, message):
    with pytest.raises(BnnoodError, match=message):
        bnnood.fit(data, **arguments)
