"""Files saved by released versions must keep opening. Add fixtures; never regenerate them."""

import gzip
import shutil
from contextlib import ExitStack
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from synthetic import blobs
from twins import flax_twin

import bnnood
from bnnood.training import checkpoint as checkpoints
from bnnood.training.objective import Objective
from bnnood.training.schedule import Schedule, train_on_schedule

FOLDER = Path(__file__).parent / "fixtures" / "version1"
DETECTORS = ["cnn", "mlp_paper", "linear_entropy", "own_model", "linen", "dinov2"]
DETECTORS += ["mahalanobis", "relative-mahalanobis", "knn", "vim", "ensemble", "mc-dropout"]
DETECTORS += ["kendall-gal", "evidential", "prior-network", "postnet"]


def own_model(key, x):
    return bnnood.Output(x + 0.1 * jax.random.normal(key, x.shape), x[:3])


def small_run(checkpoint):
    def losses(key, params, batch):
        return jnp.square(params["kernel"] - batch["y"]).sum(axis=-1)

    data, params = {"y": np.arange(32, dtype=np.float32).reshape(16, 2)}, {"kernel": jnp.zeros(2)}
    schedule = Schedule(4, 8, 4, 0.5, True, 0.1, 10)
    objective = Objective("small", losses, losses)
    return train_on_schedule(jax.random.key(0), objective, params, data, data, schedule, checkpoint)


@pytest.fixture(params=["default settings", "other settings"])
def any_settings(request):
    with ExitStack() as stack:
        if request.param == "other settings":
            stack.enter_context(jax.enable_x64(True))
            stack.enter_context(jax.threefry_partitionable(False))
            stack.enter_context(jax.default_prng_impl("rbg"))
            stack.enter_context(jax.numpy_rank_promotion("raise"))
        yield


@pytest.fixture
def saved_epochs(monkeypatch):
    """The epochs that were really trained."""
    epochs = []
    monkeypatch.setattr(
        checkpoints, "save", lambda path, _, progress: epochs.append(len(progress.training_losses))
    )
    return epochs


@pytest.mark.parametrize(
    "path",
    [FOLDER / f"{name}.safetensors" for name in DETECTORS]
    + sorted(FOLDER.parent.glob("version*/detector_*.safetensors")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_detectors_give_their_original_results(path, any_settings):
    extras = {
        "own_model": {"model": own_model},
        "linen": {"model": flax_twin()},
        "dinov2": {"encoder": FOLDER.parent / "tiny_dinov2"},
    }
    detector = bnnood.load(path, **extras.get(path.stem.removeprefix("detector_"), {}))
    with np.load(path.with_suffix(".npz")) as expected:
        result = detector.score(expected["input"])
        np.testing.assert_allclose(result.score, expected["score"], rtol=2e-3)
        np.testing.assert_array_equal(result.p_value, expected["p_value"])
        np.testing.assert_array_equal(result.prediction, expected["prediction"])
        if "shift" in expected:
            assert result.shift.p_value == pytest.approx(expected["shift"], abs=0.05)
        if "strangers" in expected:
            assert detector.strangers == expected["strangers"].tolist()
            np.testing.assert_allclose(result.extrapolated_p_value, expected["extrapolated"], 0.05)
        if "areas" in expected:
            areas = [result.mask(row).sum() for row in range(len(result.score))]
            np.testing.assert_allclose(areas, expected["areas"], rtol=0.1)
        if "nearest" in expected:
            np.testing.assert_array_equal(result.nearest, expected["nearest"])


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_checkpoint_resumes_after_its_second_epoch(version, tmp_path, saved_epochs):
    resumed = small_run(shutil.copy(FOLDER.with_name(version) / "checkpoint.safetensors", tmp_path))
    whole = small_run(None)
    assert saved_epochs == [3, 4]
    np.testing.assert_allclose(resumed.params["kernel"], whole.params["kernel"], rtol=1e-5)
    np.testing.assert_allclose(resumed.training_losses, whole.training_losses, rtol=1e-5)


def test_a_version_1_detector_tests_a_batch_by_its_scores():
    detector = bnnood.load(FOLDER / "own_model.safetensors", model=own_model)
    assert detector.score(blobs(40, seed=7)[0]).shift.cause is None
    assert detector.score(blobs(40, seed=7)[0] + 3).shift.cause == "unfamiliar inputs"


def test_fit_resumes_from_a_version_1_checkpoint(tmp_path, saved_epochs, any_settings):
    checkpoint = shutil.copy(FOLDER / "fit_checkpoint.safetensors", tmp_path)
    held_out = blobs(20, seed=1)[0]
    detector = bnnood.fit(
        *blobs(100, seed=0), calibration=held_out, epochs=4, checkpoint=checkpoint
    )
    assert saved_epochs == [3, 4]
    assert np.mean(detector.score(held_out).p_value <= 0.5) < 0.6


def detect_in_a_chirp(model, channels=("C3", "Cz", "C4")):
    phase = (np.arange(20 * 128) / 128) ** 2
    traces = np.array([40 * np.sin(speed * phase) for speed in range(1, len(channels) + 1)])
    return bnnood.eeg.detect(model, traces, rate=128, channels=channels)


def test_the_default_seizure_network_and_its_guard_give_their_original_results(any_settings):
    model = bnnood.eeg.load(FOLDER.parent / "version2" / "pooled.safetensors")
    with pytest.warns(bnnood.BnnoodWarning, match="unfamiliar"):
        found = detect_in_a_chirp(model, ("F3", "C3", "P3", "O1"))
    with np.load(FOLDER.parent / "version2" / "pooled.npz") as expected:
        np.testing.assert_allclose(found.probability, expected["probability"], atol=5e-3)
        np.testing.assert_allclose(
            model.guard.score(expected["rows"]).score, expected["score"], 1e-3
        )
    assert model.patients == ("sub-01", "sub-02")


@pytest.mark.parametrize(
    "name",
    [f"version1/{network}" for network in ("band-power", "cnn-blstm", "deepsoz", "tgcn")]
    + ["version2/band-power"],
)
def test_seizure_models_give_their_original_results(name, tmp_path, any_settings):
    saved = (FOLDER.parent / f"{name}.safetensors.gz").read_bytes()
    (tmp_path / "model").write_bytes(gzip.decompress(saved))
    found = detect_in_a_chirp(bnnood.eeg.load(tmp_path / "model"))
    with np.load(FOLDER.parent / f"{name}.npz") as expected:
        np.testing.assert_allclose(found.probability, expected["probability"], atol=1e-3)
        np.testing.assert_allclose(list(found.onset_zone.values()), expected["zone"], atol=1e-4)
        np.testing.assert_array_equal([event[:2] for event in found.events], expected["events"])
