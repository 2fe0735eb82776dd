import csv
import pickle
import sys

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from synthetic import write_images
from twins import BYTES, channels_first, flax_twin, onnx_twin

import bnnood
from bnnood import BnnoodError, BnnoodWarning

pytestmark = pytest.mark.filterwarnings("ignore:Every draw of this model is the same")

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
FITTED, HELD_OUT, NEW = (np.float32((images / 255 - MEAN) / STD) for images in BYTES)


def guard(model, **options):
    calibration = channels_first(HELD_OUT)
    return bnnood.fit(channels_first(FITTED), model=model, calibration=calibration, **options)


@pytest.fixture(scope="module")
def expected():
    result = bnnood.fit(FITTED, model=flax_twin(), calibration=HELD_OUT).score(NEW)
    assert result.reasons.keys() == {"margin", "direction", "neighbours", "channels"}
    assert result.flag(alpha=0.02)[7:].all()
    return result


@pytest.mark.parametrize("form", [{}, {"batch": 1}, {"batch": 7}, {"last": "Softmax"}], ids=str)
def test_an_onnx_file_agrees_with_its_flax_twin(expected, tmp_path, form):
    result = guard(onnx_twin(tmp_path / "net.onnx", **form)).score(channels_first(NEW))
    np.testing.assert_allclose(result.score, expected.score, rtol=5e-3)
    np.testing.assert_array_equal(result.p_value, expected.p_value)
    np.testing.assert_array_equal(result.prediction, expected.prediction)


def test_the_command_line_saves_the_size_and_the_normalisation(expected, command, tmp_path):
    for name, images in zip(("fitted", "held", "new"), BYTES, strict=True):
        write_images(tmp_path / name, images, [f"{row:03}.png" for row in range(len(images))])
    onnx_twin(tmp_path / "net.onnx", side="side")
    line = ["fit", "fitted", "--model", "net.onnx", "--calibration", "held", "--out", "guard"]
    assert "Give --image-size" in command(*line, status=1).stderr
    said = command(*line, "--image-size", 12, "--mean", "0.5,0.4,0.3", "--std", ".2,.25,.3").stdout
    assert "the input of fc; the logits are fc; early features are from norm, conv2" in said

    (tmp_path / "net.onnx").rename(tmp_path / "moved.onnx")
    assert "as --model" in command("score", "guard", "new", status=1).stderr
    command("score", "guard", "new", "--model", "moved.onnx")
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert [float(row["p_value"]) for row in rows] == expected.p_value.tolist()


def test_named_layers_are_read_and_saved(tmp_path):
    layers = {"embedding": "relu1", "logits": None, "features": []}
    detector = guard(onnx_twin(tmp_path / "net.onnx"), layers=layers)
    detector.save(tmp_path / "guard")
    for copy in (bnnood.load(tmp_path / "guard"), pickle.loads(pickle.dumps(detector))):
        result = copy.score(channels_first(NEW))
        assert result.reasons.keys() == {"embedding", "direction", "neighbours"}
        np.testing.assert_array_equal(result.score, detector.score(channels_first(NEW)).score)
    with pytest.raises(BnnoodError, match=r"no layer 'relu'.*relu1"):
        guard(tmp_path / "net.onnx", layers={"embedding": "relu"})


@pytest.mark.filterwarnings("error:Every draw")
def test_dropout_is_used_with_the_same_masks_for_every_input(tmp_path):
    detector = guard(onnx_twin(tmp_path / "net.onnx", dropout=0.3), method="mutual-information")
    together = detector.score(channels_first(NEW)).score
    assert together.min() > 0
    assert detector.score(channels_first(NEW)[5]).score == pytest.approx(together[5], rel=1e-3)


@pytest.mark.parametrize(
    ("last", "message"),
    [("ArgMax", "int64 values"), ("ReduceSum", r"shape \(1, 1\) for a batch"), ("Log", "NaN")],
)
def test_what_a_model_returned_is_named(tmp_path, last, message):
    with pytest.raises(BnnoodError, match=message):
        guard(onnx_twin(tmp_path / "net.onnx", last=last))


def test_inputs_of_another_layout_are_told_the_right_one(tmp_path):
    with pytest.raises(BnnoodError, match=r"shape \(12, 12, 3\).*takes the shape \(3, 12, 12\)"):
        bnnood.fit(FITTED, model=onnx_twin(tmp_path / "net.onnx"), calibration=HELD_OUT)


def test_unstated_normalisation_gets_a_warning(tmp_path):
    model = onnx_twin(tmp_path / "net.onnx")
    with pytest.warns(BnnoodWarning, match="pixels from 0 to 1"):
        bnnood.fit(BYTES[0], model=model, calibration=BYTES[1], image_size=12)


def test_a_quantised_file_keeps_its_head_and_scores_each_input_by_itself(tmp_path, caplog):
    quantize_dynamic(onnx_twin(tmp_path / "net.onnx"), tmp_path / "small.onnx")
    with (
        caplog.at_level("INFO", "bnnood"),
        pytest.warns(BnnoodWarning, match="one input at a time"),
    ):
        guard(tmp_path / "small.onnx").save(tmp_path / "guard")
    assert "the logits are fc_quant; early features are from norm, conv2_quant" in caplog.text
    detector = bnnood.load(tmp_path / "guard")
    new = channels_first(NEW)
    together = detector.score(new)
    beside_extreme = detector.score(np.concatenate([1000 * new[:1], new]))
    np.testing.assert_array_equal(beside_extreme.score[1:], together.score)
    assert [detector.score(image).p_value[0] for image in new] == together.p_value.tolist()
    assert together.flag(alpha=0.02)[7:].all()


def test_a_label_beside_the_logits_is_passed_over(expected, tmp_path):
    model = onnx.load(onnx_twin(tmp_path / "net.onnx"))
    model.graph.node.append(onnx.helper.make_node("ArgMax", ["last_out"], ["label"], axis=1))
    model.graph.output.add(name="label")
    onnx.save(model, tmp_path / "net.onnx")
    result = guard(tmp_path / "net.onnx").score(channels_first(NEW))
    np.testing.assert_array_equal(result.p_value, expected.p_value)


@pytest.mark.parametrize("data_folder", ["blobs", None, "elsewhere"])
def test_weights_behind_a_link_are_read_only_from_the_models_own_folder(
    expected, tmp_path, data_folder
):
    for name in ("blobs", "snapshot", "elsewhere"):
        (tmp_path / name).mkdir()
    model = onnx.load(onnx_twin(tmp_path / "net.onnx"))
    external = {"save_as_external_data": True, "location": "net.data", "size_threshold": 64}
    onnx.save(model, tmp_path / "blobs/1", **external)
    (tmp_path / "snapshot/net.onnx").symlink_to(tmp_path / "blobs/1")
    if data_folder:
        moved = (tmp_path / "blobs/net.data").rename(tmp_path / data_folder / "2")
        (tmp_path / "snapshot/net.data").symlink_to(moved)
    if data_folder == "elsewhere":
        with pytest.raises(BnnoodError, match="a link may lead only"):
            guard(tmp_path / "snapshot/net.onnx")
        return
    result = guard(tmp_path / "snapshot/net.onnx").score(channels_first(NEW))
    np.testing.assert_array_equal(result.p_value, expected.p_value)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


@pytest.mark.parametrize(("name", "message"), [("a.pt", "never unpickled"), ("a.onnx", "ONNX")])
def test_a_checkpoint_is_never_unpickled(tmp_path, name, message):
    (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(BnnoodError, match=message):
        guard(tmp_path / name)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(BnnoodError, match=r"\[onnx\]"):
        guard(onnx_twin(tmp_path / "net.onnx"))
