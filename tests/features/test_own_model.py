import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from synthetic import blobs

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.features.adapters import adapt
from bnnood.features.adapters.layers import choose_layers
from bnnood.nn.sampler import sample

KEYS = jax.random.split(jax.random.key(0), 3000)
IMAGES = np.random.default_rng(0).normal(size=(2, 4, 4, 1)).astype(np.float32)
DATA, LABELS = blobs(200, seed=0)
HELD_OUT = blobs(100, seed=1)[0]


class LinenNet(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(3, (3, 3))(x))
        x = nn.Dropout(0.25, deterministic=not train)(nn.Dense(5)(x.reshape(len(x), -1)))
        return nn.Dense(2)(x)


class NnxNet(nnx.Module):
    def __init__(self, rngs):
        self.conv, self.norm = nnx.Conv(1, 3, (3, 3), rngs=rngs), nnx.BatchNorm(3, rngs=rngs)
        self.hidden, self.head = nnx.Linear(48, 5, rngs=rngs), nnx.Linear(5, 2, rngs=rngs)
        self.dropout = nnx.Dropout(0.25, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(self.hidden(self.norm(self.conv(x)).reshape(len(x), -1))))


def linen_case():
    variables = LinenNet().init(KEYS[0], IMAGES, train=False)
    return (LinenNet(), variables), LinenNet().apply(variables, IMAGES, train=False)


def bound_case():
    (module, variables), logits = linen_case()
    return module.bind(variables), logits


def nnx_case():
    evaluated = NnxNet(nnx.Rngs(0))
    evaluated.eval()
    return NnxNet(nnx.Rngs(0)), evaluated(IMAGES)


def as_model(module):
    adapter = adapt(module)
    return adapter.model(choose_layers(adapter.trace(IMAGES, ()), {}, None))


def noisy(key, x):
    return bnnood.Output(x + 0.1 * jax.random.normal(key, x.shape), x[:3])


@pytest.mark.parametrize("case", [linen_case, bound_case, nnx_case])
def test_modules_run_in_evaluation_mode_with_dropout_on(case):
    module, evaluation_logits = case()
    draws = jax.jit(sample)(as_model(module), KEYS, IMAGES)
    assert (draws.embedding.shape, draws.features.shape) == ((2, 3000, 5), (2, 3000, 12))
    assert np.mean(draws.embedding == 0) == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(draws.logits.mean(axis=1), evaluation_logits, atol=0.06)


def test_an_nnx_module_is_left_as_it_was():
    module, twin = NnxNet(nnx.Rngs(0)), NnxNet(nnx.Rngs(0))
    jax.jit(sample)(as_model(module), KEYS[:2], IMAGES)
    assert type(module.head) is nnx.Linear
    np.testing.assert_array_equal(module(IMAGES), twin(IMAGES))


def test_an_own_model_is_guarded_saved_and_recognised(tmp_path):
    detector = bnnood.fit(DATA, np.array(list("abc"))[LABELS], model=noisy, calibration=HELD_OUT)
    new = np.vstack([5 * np.eye(3, 8), np.full(8, 9)])
    result = detector.score(new)
    assert result.prediction[:3].tolist() == ["a", "b", "c"]
    assert result.flag(alpha=0.02).tolist() == [False, False, False, True]
    detector.save(tmp_path / "guard")
    loaded = bnnood.load(tmp_path / "guard", model=noisy)
    np.testing.assert_array_equal(loaded.score(new).score, result.score)
    with pytest.raises(BnnoodError, match="pass the model again"):
        bnnood.load(tmp_path / "guard")
    with pytest.raises(BnnoodError, match="same weights"):
        bnnood.load(tmp_path / "guard", model=lambda key, x: noisy(key, 1.1 * x))


def test_a_model_that_gives_nan_later_is_named():
    def logged(key, x):
        return noisy(key, jax.numpy.log(x + 20))

    detector = bnnood.fit(DATA, model=logged, calibration=HELD_OUT)
    with pytest.warns(BnnoodWarning, match="NaN or infinity for 1 of the inputs, first for row 2"):
        result = detector.score(np.vstack([DATA[:2], np.full(8, -30)]))
    assert result.p_value[2] == 1 / 101


def test_the_users_precision_of_products_reaches_their_model():
    seen = set()

    def watched(key, x):
        seen.add(jax.config.jax_default_matmul_precision)
        return noisy(key, x)

    with jax.default_matmul_precision("highest"):
        bnnood.fit(DATA, model=watched, calibration=HELD_OUT, method="energy")
    assert seen == {"highest"}


def test_identical_draws_are_explained():
    with pytest.warns(BnnoodWarning, match="no dropout"):
        detector = bnnood.fit(DATA, model=lambda key, x: x, calibration=HELD_OUT)
    assert detector.score(np.full(8, 9)).p_value == 1 / 101


def test_an_own_model_refuses_another_pixel_scale():
    pixels = np.random.default_rng(0).integers(0, 256, (90, 8), np.uint8)
    detector = bnnood.fit(pixels[:60], model=noisy, calibration=pixels[60:])
    with pytest.raises(BnnoodError, match="another scale"):
        detector.score(pixels / 255)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"calibration": None}, "also pass calibration="),
        ({"calibration": DATA[:50]}, "repeat fitted ones"),
        ({"model": LinenNet()}, "needs its weights"),
        ({"model": lambda key, x: np.asarray(x)}, "must work under jax.jit"),
        ({"model": lambda key, x: (x, x)}, "bnnood.Output"),
        ({"model": "resnet"}, "Pass an nnx module"),
        ({"model": {"weights": 1}}, "model is a dict"),
        ({"model": lambda key, x: None}, "returned a NoneType"),
        ({"model": lambda key, x: x / 0}, "NaN or infinity in its embedding"),
        ({"layers": ["head"]}, "Give a dictionary"),
        ({"model": None, "image_size": 8}, "or for your own model"),
        ({"model": None, "mean": 0.5}, "describes your own model"),
        ({"labels": np.arange(200) % 5}, "3 logits"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(BnnoodError, match=message):
        bnnood.fit(DATA, **({"model": noisy, "calibration": HELD_OUT} | arguments))
