import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from scipy.stats import entropy

import bnnood
from bnnood import BnnoodError, bundl_loss, bundl_multiclass_loss, bundl_uncertainty
from bnnood.nn.sampler import Output
from bnnood.noisy import objectives
from bnnood.noisy.classifier import Classifier
from bnnood.noisy.two_stage import LOSSES, correct
from bnnood.training.schedule import Schedule, train_on_schedule

SPREAD = [0.2, 0.4, 0.6, 0.8]
probabilities = st.lists(st.floats(0, 1, width=32), min_size=4, max_size=4).map(np.float32)


def target_of(label, samples, noise, **options):
    """The loss has the slope sigmoid(logit) - target."""
    return 0.5 - jax.grad(bundl_loss)(0.0, label, np.asarray(samples), noise, **options)


@pytest.mark.parametrize(
    ("label", "samples", "uncertainty", "targets", "loss"),
    [
        (1, SPREAD, 0.846375, (0.577081, 0.998079, 0.576659), 0.715013),
        (0, SPREAD, 0.846375, (0.001921, 0.422919, 0.423341), 1.202345),
        (1, [0.1] * 4, 0.468960, (0.577826, 0.997680, 0.577405), 0.714382),
        (1, [0.0] * 4, 0.011407, (0.987626, 0.997992, 0.987616), 0.367159),
    ],
)
def test_reference_vectors(label, samples, uncertainty, targets, loss):
    assert bundl_uncertainty(np.array(samples)) == pytest.approx(uncertainty, abs=1e-5)
    found = [target_of(label, samples, noise) for noise in ("over", "under", "both")]
    np.testing.assert_allclose(found, targets, atol=1e-5)
    assert bundl_loss(logit(0.7), label, np.array(samples)) == pytest.approx(loss, abs=1e-5)


@given(st.floats(-8, 8), st.booleans(), probabilities)
def test_without_uncertainty_it_is_cross_entropy_on_smoothed_labels(value, label, samples):
    smoothed, predicted = (0.999 if label else 0.001), expit(value)
    expected = -smoothed * np.log(predicted) - (1 - smoothed) * np.log1p(-predicted)
    assert bundl_loss(value, label, samples, uncertainty=0) == pytest.approx(expected, abs=1e-5)


@given(st.booleans(), probabilities, st.sampled_from(["over", "under", "both"]))
def test_the_target_lies_between_the_label_and_the_prediction(label, samples, noise):
    ends = [samples.mean(), float(label)]
    assert min(ends) - 0.002 <= target_of(label, samples, noise) <= max(ends) + 0.002


def test_no_gradient_flows_through_the_target():
    samples = jnp.array(SPREAD)
    assert not jax.grad(bundl_loss, 2)(0.3, 1, samples).any()
    assert not jax.grad(lambda z: bundl_loss(0.3, 1, samples, uncertainty=z))(0.5)
    assert not jax.grad(bundl_uncertainty)(samples).any()
    assert not jax.grad(bundl_multiclass_loss, 2)(jnp.arange(4.0), 1, samples[None] / 2).any()


def test_saturated_logits_stay_finite_under_jit():
    logits, labels = jnp.array([1e4, -1e4, 1e4, -1e4]), jnp.array([0, 0, 1, 1])
    total = jax.jit(
        jax.value_and_grad(lambda x: bundl_loss(x, labels, jax.nn.sigmoid(x)[None]).sum())
    )
    assert all(np.isfinite(part).all() for part in total(logits))


@given(st.floats(-8, 8), st.integers(0, 1), probabilities)
def test_two_classes_give_the_binary_loss(value, label, samples):
    paired = bundl_multiclass_loss(np.array([0, value]), label, np.stack([1 - samples, samples], 1))
    assert paired == pytest.approx(float(bundl_loss(value, label, samples, "both")), abs=1e-3)


def test_the_multiclass_uncertainty_is_the_entropy_over_ln_k():
    draws, logits = np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]), np.array([1.0, -1.0, 0.5])
    z = entropy(draws, base=3, axis=1).mean()
    target = softmax(logits) - jax.grad(bundl_multiclass_loss)(logits, 1, draws)
    expected = z * draws.mean(axis=0) + (1 - z) * np.array([0.0005, 0.999, 0.0005])
    np.testing.assert_allclose(target, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(3), np.zeros((3, 1)), np.zeros((5, 3))), "labels of shape"),
        ((np.zeros(3), np.zeros(3), np.zeros((3, 5))), "draws"),
        ((np.zeros(3), np.zeros(3), np.full((5, 3), -2.0)), "not logits"),
        ((np.zeros(3), np.full(3, 2), np.zeros((5, 3))), "labels must lie"),
        ((np.zeros(3), np.zeros(3), np.zeros((5, 3)), "left"), "over, under, both"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(BnnoodError, match=message):
        bundl_loss(*arguments)


def line(params, key, x):
    kept = jax.random.bernoulli(key, 0.8, (8,)) / 0.8
    return Output(x, jnp.mean(kept * (params["slope"] * x + params["bias"])))


LINE = Classifier("line", line)
SCHEDULE = Schedule(epochs=12, batch_size=100, micro_batch_size=50, learning_rate=0.1)


def over_labelled():
    """The classes part at 0, but 70% of the examples from -1 to 0 are labelled 1."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (1000, 1)).astype(np.float32)
    wrong = (x[:, 0] > -1) & (rng.random(1000) < 0.7)
    return x, ((x[:, 0] > 0) | wrong).astype(np.float32)


@pytest.mark.slow
def test_any_model_trains_in_two_stages_and_resists_wrong_labels():
    x, labels = over_labelled()

    def apply(params, key, x):
        return line(dict(zip(("slope", "bias"), params, strict=True)), key, x).logits

    slope, bias = bnnood.train_bundl(
        apply, (0.0, 0.0), x, labels, clean=np.abs(x[:, 0]) > 1, learning_rate=0.1, batch_size=100
    )
    assert abs(-bias / slope) < 0.4  # Cross-entropy puts the boundary near -0.7.
    with pytest.raises(BnnoodError, match="0 or 1"):
        bnnood.train_bundl(apply, (0.0, 0.0), x, 2 * labels)


@pytest.mark.slow
def test_each_loss_moves_the_boundary_as_it_should():
    x, labels = over_labelled()
    data = {"input": x, "label": labels, "weight": np.ones_like(labels)}
    start, boundary = {"slope": jnp.float32(4), "bias": jnp.float32(0)}, {}
    for loss in LOSSES:
        params = correct(jax.random.key(0), LINE, start, data, SCHEDULE, loss, "over")
        assert params.keys() == start.keys()
        boundary[loss] = float(-params["bias"] / params["slope"])
    assert boundary["pretrain"] == 0
    assert boundary["ce"] == pytest.approx(-0.7, abs=0.12)
    assert boundary["weighted-ce"] < boundary["ce"] - 0.2
    assert min(boundary["bundl"], boundary["self-adaptive"]) > boundary["ce"] + 0.15


def test_noise_adaptation_stays_sharp_where_flipped_labels_flatten_cross_entropy():
    x, _ = over_labelled()
    labels = ((x[:, 0] > 0) ^ (np.arange(len(x)) % 4 == 0)).astype(np.float32)
    data = {"input": x, "label": labels, "weight": np.ones_like(labels)}
    start = {"slope": jnp.float32(4), "bias": jnp.float32(0)}
    plain, adapted = (
        correct(jax.random.key(0), LINE, start, data, SCHEDULE, loss, "over")["slope"]
        for loss in ("ce", "noise-adaptation")
    )
    assert plain < 1.5 < 4 < adapted


def test_self_adaptive_targets_survive_a_kill(tmp_path, monkeypatch):
    x, labels = over_labelled()
    data = {"input": x, "label": labels, "weight": np.ones_like(labels)}
    objective = objectives.self_adaptive(LINE, SCHEDULE.epochs)
    start = {"slope": jnp.float32(4), "bias": jnp.float32(0)}
    arguments = (jax.random.key(0), objective, start, data, None, SCHEDULE)
    whole, predict, calls = train_on_schedule(*arguments), objectives._predict, iter(range(3))
    monkeypatch.setattr(objectives, "_predict", lambda *a: (next(calls), predict(*a))[1])
    with pytest.raises(StopIteration):
        train_on_schedule(*arguments, tmp_path / "run")
    monkeypatch.undo()
    resumed = train_on_schedule(*arguments, tmp_path / "run")
    assert resumed == whole
