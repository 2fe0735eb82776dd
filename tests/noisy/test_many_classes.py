import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from synthetic import blobs, stripes

import bnnood
from bnnood import BnnoodError
from bnnood.noisy import transitions


@given(st.integers(0, 1000), st.floats(0.05, 0.4))
def test_transitions_are_recovered_from_true_probabilities(seed, noise):
    rng = np.random.default_rng(seed)
    probabilities = softmax(6 * rng.normal(size=(6000, 3)), axis=1)
    truth = np.argmax(probabilities.cumsum(axis=1) > rng.random((6000, 1)), axis=1)
    labels = np.where((truth == 0) & (rng.random(6000) < noise), 2, truth)
    expected = np.array([[1 - noise, 0, noise], [0, 1, 0], [0, 0, 1]])
    found = transitions.fit_transitions(probabilities, labels, 0.1)
    np.testing.assert_allclose(found, expected, atol=0.05)


@pytest.mark.parametrize(("distance", "least", "most"), [(0.5, 1, 1.3), (3, 3, 8)])
def test_only_a_gap_between_the_classes_sharpens_timid_margins(distance, least, most):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, 4000)
    position = distance * (2 * labels - 1) + rng.normal(size=4000)
    assert least <= transitions.sharpness(np.stack([0 * position, position], 1), labels) <= most


def linear(params, key, x):
    return (x * jax.random.bernoulli(key, 0.9, x.shape) / 0.9) @ params["kernel"] + params["bias"]


def start(outputs):
    return {"kernel": np.zeros((8, outputs), np.float32), "bias": np.zeros(outputs, np.float32)}


def lopsided(classes):
    """40% of class 0 are labelled 1, so the probabilities that cross-entropy learns stay timid."""
    rows, truth = blobs(900, seed=0)
    rows, truth = rows[truth < classes], truth[truth < classes]
    return rows, np.where((truth == 0) & (np.arange(len(truth)) % 5 < 2), 1, truth), truth


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "outputs"), [(3, 3), (2, 2), (2, 1)])
def test_finding_the_clean_labels_reverses_what_the_papers_loss_learns(classes, outputs):
    rows, labels, truth = lopsided(classes)

    def belief_in_class_0(**options):
        params = bnnood.train_bundl(
            linear, start(outputs), rows, labels, learning_rate=0.05, **options
        )
        logits = rows[truth == 0] @ params["kernel"] + params["bias"]
        return softmax(np.pad(logits, ((0, 0), (classes - outputs, 0))), axis=1)[:, 0].mean()

    assert belief_in_class_0(**({} if classes > 2 else {"clean": "auto"})) > 0.9
    assert belief_in_class_0(clean=np.ones(len(rows), bool)) < 0.8


@pytest.mark.parametrize(
    ("outputs", "change", "options", "message"),
    [
        (3, lambda y: y + 1, {}, "from 0 to 2"),
        (3, lambda y: y / 2, {}, "whole number"),
        (1, lambda y: y, {}, "0 or 1"),
        (3, lambda y: y, {"clean": "yes"}, "Choose from: auto"),
        (3, lambda y: y, {"clean": np.zeros(60, bool)}, "no trusted label"),
        (3, lambda y: np.eye(3)[y], {"clean": "auto"}, "one class an example"),
    ],
)
def test_labels_that_do_not_fit_the_model_are_named(outputs, change, options, message):
    rows, labels = blobs(60, seed=0)
    with pytest.raises(BnnoodError, match=message):
        bnnood.train_bundl(linear, start(outputs), rows, change(labels), **options)


@pytest.mark.slow
def test_wrong_labels_no_longer_blur_a_detectors_classes():
    rows, truth = blobs(400, seed=0, width=40)
    labels = np.where(np.arange(400) % 5 < 2, np.random.default_rng(5).integers(0, 3, 400), truth)
    ordinary, expected = blobs(300, seed=1, width=40)
    between = ordinary - 5 * np.eye(3, 40)[expected] + 5 / 3 * np.eye(3, 40).sum(axis=0)
    caught = {}
    for noisy_labels in (False, True):
        detector = bnnood.fit(rows, labels, noisy_labels=noisy_labels)
        caught[noisy_labels] = detector.score(between).flag(alpha=0.1).mean()
    result = detector.score(ordinary)
    assert np.mean(result.prediction == expected) > 0.97
    assert result.flag(alpha=0.1).mean() < 0.16
    assert caught[True] > caught[False] + 0.1


@pytest.mark.slow
def test_a_network_on_images_trains_through_wrong_labels(command, tmp_path):
    images, truth = stripes(400, seed=0)
    np.savez(tmp_path / "data.npz", image=images, label=truth ^ (np.arange(400) % 4 == 0))
    printed = command("fit", "data.npz", "--out", "guard", "--noisy-labels", "--epochs", 6).stdout
    doubted = int(printed.split("Labels: ")[1].split()[0])
    assert 60 <= doubted <= 90  # A quarter of the 300 that do not calibrate.
    new, expected = stripes(100, seed=1)
    assert np.mean(bnnood.load(tmp_path / "guard").score(new).prediction == expected) > 0.97


def test_noisy_labels_need_labels():
    with pytest.raises(BnnoodError, match="needs labels"):
        bnnood.fit(blobs(60, seed=0)[0], noisy_labels=True)
