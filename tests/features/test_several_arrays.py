"""A dictionary or a tuple reaches the user's model whole. Peers add PyTorch's and transformers'."""

import pickle
import weakref

import flax.linen as nn
import jax
import numpy as np
import onnx
import pytest
from flax import nnx
from onnx import helper
from scipy.special import logsumexp
from synthetic import stripes
from twins import onnx_model

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.data import streams
from bnnood.data.opening import open_inputs

pytestmark = pytest.mark.filterwarnings("ignore:Every draw of this model is the same")

TABLE = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)


def sentences(count, seed, longest=8):
    """The padding holds tokens too, so that only the mask tells it."""
    rng = np.random.default_rng(seed)
    mask = np.arange(longest) < rng.integers(1, longest + 1, (count, 1))
    return {"input_ids": rng.integers(0, 30, mask.shape), "attention_mask": mask.astype(int)}


FITTED, HELD_OUT, NEW = sentences(40, 0), sentences(30, 1), sentences(12, 2)


def logits_of(input_ids, attention_mask):
    return (jax.numpy.asarray(TABLE)[input_ids] * attention_mask[..., None]).sum(axis=-2)


def energy_of(data):
    return -logsumexp(logits_of(**data), axis=1)


def onnx_text(path, length="length"):
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("Cast", ["attention_mask"], ["weights"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Einsum", ["words", "weights"], ["logits"], equation="btc,bt->bc"),
    ]
    inputs = {name: (onnx.TensorProto.INT64, ["batch", length]) for name in FITTED}
    return onnx_model(path, nodes, inputs, ["logits"], {"table": TABLE})


class Linen(nn.Module):
    def __call__(self, input_ids, attention_mask=None, train=True):
        return {"logits": logits_of(input_ids, attention_mask)}


class Nnx(nnx.Module):
    def __call__(self, input_ids, attention_mask):
        return {"logits": logits_of(input_ids, attention_mask)}


def function(key, x):
    logits = logits_of(*x) if isinstance(x, tuple) else logits_of(**x)
    return bnnood.Output(logits, logits)


MODELS = {
    "onnx": lambda folder: onnx_text(folder / "text.onnx"),
    "linen": lambda _: (Linen(), {"params": {}}),
    "nnx": lambda _: Nnx(),
    "function": lambda _: function,
}


def guard(model, form=dict):
    return bnnood.fit(form(FITTED), model=model, calibration=form(HELD_OUT), method="energy")


def as_tuple(data):
    return tuple(data.values())


@pytest.mark.parametrize("form", [dict, as_tuple])
@pytest.mark.parametrize("name", MODELS)
def test_every_array_reaches_the_model(tmp_path, name, form):
    model = MODELS[name](tmp_path)
    guard(model, form).save(tmp_path / "guard")
    result = bnnood.load(tmp_path / "guard", model=model).score(form(NEW))
    np.testing.assert_allclose(result.score, energy_of(NEW), atol=1e-4)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return guard(onnx_text(tmp_path_factory.mktemp("text") / "text.onnx"))


def examples(data):
    """Unpadded, and with more than the model takes."""
    for ids, mask in zip(*data.values(), strict=True):
        kept = mask == 1
        yield {
            "text": "...",
            "attention_mask": mask[kept].tolist(),
            "input_ids": ids[kept],
            "row": 1,
        }


def test_a_sequence_of_any_length_and_padding_gets_its_own_score(detector, tmp_path):
    longer = sentences(9, 3, longest=20)
    np.savez(tmp_path / "longer.npz", **longer)
    for data in (longer, tmp_path / "longer.npz", examples(longer)):
        np.testing.assert_allclose(detector.score(data).score, energy_of(longer), atol=1e-4)
    lone = pickle.loads(pickle.dumps(detector)).score(next(examples(longer)))
    assert lone.score == pytest.approx(energy_of(longer)[:1], abs=1e-4)


def test_a_stream_of_several_arrays_is_not_held(detector, monkeypatch):
    monkeypatch.setattr(streams, "_PIECE_INPUTS", 20)
    masks = []
    join = streams._join

    def watched_join(*arguments):
        assert sum(mask() is not None for mask in masks) <= 1
        joined = join(*arguments)
        masks.append(weakref.ref(joined["others"].arrays["attention_mask"]))
        return joined

    monkeypatch.setattr(streams, "_join", watched_join)
    batches = [sentences(10, seed, longest=3 + seed) for seed in range(10)]
    expected = np.concatenate([energy_of(batch) for batch in batches])
    np.testing.assert_allclose(detector.score(iter(batches)).score, expected, atol=1e-4)
    assert len(masks) == 5


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("size", [None, 2, 7])
def test_the_label_comes_after_the_arrays_of_an_item(nested, size):
    ids, mask = FITTED.values()
    labels = np.arange(40) % 3
    rows = range(40) if size is None else [slice(x, x + size) for x in range(0, 40, size)]
    items = ((ids[row], mask[row], labels[row]) for row in rows)
    inputs = open_inputs((item[:2], item[2]) if nested else item for item in items)
    np.testing.assert_array_equal(list(inputs.arrays.values()), [ids, mask])
    np.testing.assert_array_equal(inputs.labels, labels)


def test_a_model_of_one_length_says_so(tmp_path):
    detector = guard(onnx_text(tmp_path / "text.onnx", length=8))
    shorter = sentences(5, 4, longest=6)
    np.testing.assert_allclose(detector.score(shorter).score, energy_of(shorter), atol=1e-4)
    with pytest.raises(BnnoodError, match=r"\(8,\).*has \(9,\). Truncate"):
        detector.score(sentences(5, 4, longest=9))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (NEW["input_ids"], "fitted on the arrays input_ids, attention_mask"),
        (NEW | {"attention_mask": NEW["attention_mask"][:3]}, "a row for every input"),
        (NEW | {"input_ids": NEW["input_ids"] / 7}, "cannot stand for int32"),
    ],
)
def test_missing_and_wrong_arrays_are_named(detector, data, message):
    with pytest.raises(BnnoodError, match=message):
        detector.score(data)


def test_arrays_that_a_model_cannot_take_are_named(detector):
    model = detector.source.adapter.path
    with pytest.raises(BnnoodError, match="takes the inputs input_ids, attention_mask"):
        guard(model, lambda data: data["input_ids"])
    with pytest.raises(BnnoodError, match="the data have ids, mask"):
        guard(model, lambda data: dict(zip(("ids", "mask"), data.values(), strict=True)))
    with pytest.warns(BnnoodWarning, match="attention_mask, so that array goes unused"):
        guard(lambda key, x: bnnood.Output(x / 30, x / 30))


def test_without_such_a_model_several_arrays_are_refused_or_stacked(image_detector):
    images = stripes(40, seed=0)[0]
    for use in (bnnood.fit, bnnood.audit, image_detector.score):
        with pytest.raises(BnnoodError, match="holds the arrays a, b"):
            use({"a": images, "b": images})
    stacked = image_detector.score((images[0], images[1]))
    np.testing.assert_array_equal(stacked.score, image_detector.score(images[:2]).score)
