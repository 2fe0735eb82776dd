"""A detector's scores depend on its file, and on nothing else in the process."""

import logging
from pathlib import Path

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from synthetic import blobs, static

import bnnood
from bnnood import BnnoodError
from bnnood.ood.views import VIEWS
from bnnood.ood.views.view import ViewWeight
from bnnood.runtime import randomness

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version1"
DATA, CLASSES = blobs(600, seed=0)
HELD_OUT = blobs(400, seed=1)[0]


def test_fitting_ignores_the_global_generator_and_precision(embedding_detector):
    with jax.default_prng_impl("rbg"), jax.enable_x64(True):
        again = bnnood.fit(DATA, CLASSES, calibration=HELD_OUT, epochs=5)
    np.testing.assert_array_equal(again.calibration_scores, embedding_detector.calibration_scores)


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
@pytest.mark.slow
def test_a_model_made_in_double_precision_is_still_guarded():
    with jax.enable_x64(True):
        module = nn.Sequential([nn.Dense(6, param_dtype=float), nn.Dropout(0.1), nn.Dense(3)])
        variables = nn.Sequential(module.layers[::2]).init(jax.random.key(0), DATA[:1])["params"]
        variables = {"layers_0": variables["layers_0"], "layers_2": variables["layers_1"]}
        scale = jnp.ones(8, jnp.float64)
        for model in ((module, variables), lambda key, x: scale * x + jax.random.normal(key) / 9):
            detector = bnnood.fit(DATA, model=model, calibration=HELD_OUT)
            assert detector.score(np.full(8, -30.0)).flag(alpha=0.05)


@pytest.mark.parametrize("version", [1, 2])
def test_a_changed_stream_is_noticed_on_loading(version, embedding_detector, tmp_path, monkeypatch):
    embedding_detector.save(tmp_path / "guard")
    path = VERSION_1 / "mc-dropout.safetensors" if version == 1 else tmp_path / "guard"
    monkeypatch.setattr(randomness, "_draw_each_kind", randomness._draw_each_kind.__wrapped__)
    bnnood.load(path)
    # This flag really changes the keys that Flax gives to a named layer.
    with (
        flax.config.temp_flip_flag("fix_rng_separator", True),
        pytest.raises(BnnoodError, match="other random numbers"),
    ):
        bnnood.load(path)


def test_a_views_floor_and_weight_come_from_the_file(image_detector, tmp_path, monkeypatch):
    images = static(3, seed=0)
    image_detector.save(tmp_path / "guard")
    expected = image_detector.score(images).score
    old = bnnood.load(VERSION_1 / "cnn.safetensors")
    old_inputs = np.load(VERSION_1 / "cnn.npz")["input"]
    old_expected = old.score(old_inputs).score
    changed = VIEWS["channels"].weighted(network=ViewWeight(7.0, floor=9.0))
    monkeypatch.setitem(VIEWS, "channels", changed)
    np.testing.assert_array_equal(bnnood.load(tmp_path / "guard").score(images).score, expected)
    old = bnnood.load(VERSION_1 / "cnn.safetensors")
    np.testing.assert_array_equal(old.score(old_inputs).score, old_expected)


@pytest.mark.parametrize("method", ["default", "evidential"])
@pytest.mark.slow
def test_a_second_fit_compiles_nothing_even_on_other_data(method, caplog):
    def compilations(seed):
        caplog.clear()
        with caplog.at_level(logging.WARNING, "jax"), jax.log_compiles():
            rows, labels = blobs(333, seed)
            bnnood.fit(rows, labels, method=method, calibration=HELD_OUT, epochs=1, seed=seed)
        return [message for message in caplog.messages if message.startswith("Compiling")]

    assert compilations(seed=2)
    assert compilations(seed=3) == []
