"""Models whose layout or inputs are not those of a plain classifier."""

import contextlib
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import bnnood
from bnnood import BnnoodError, BnnoodWarning
from bnnood.features.adapters import adapt

pytestmark = pytest.mark.filterwarnings("ignore:Every draw of this model is the same")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class SequenceFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.3)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.encoder(x.transpose(0, 1)).mean(dim=0)).squeeze()


def batch_statistics():
    norm = nn.BatchNorm1d(16, track_running_stats=False)
    return nn.Sequential(norm, nn.Flatten(), nn.Linear(128, 3))


@pytest.mark.parametrize(
    ("model", "layers"),
    [(SequenceFirst, None), (SequenceFirst, {"embedding": "encoder"}), (batch_statistics, None)],
)
def test_a_score_depends_on_no_other_input(model, layers):
    fitted, held_out, new = torch.randn(3, 40, 16, 8)
    with pytest.warns(BnnoodWarning, match="one input at a time"):
        detector = bnnood.fit(fitted, model=model(), calibration=held_out, layers=layers)
    together = detector.score(new)
    for size in (1, 3, 16):
        np.testing.assert_array_equal(detector.score(new[:size]).p_value, together.p_value[:size])


class Permute(nn.Module):
    def forward(self, x):
        return x.movedim(1, -1)


@pytest.mark.parametrize("side", [5, 6])
@pytest.mark.parametrize("name", ["1", "2"])
@pytest.mark.parametrize("axes", [1, 2])
def test_a_named_layer_is_pooled_over_space_wherever_its_channels_are(axes, name, side):
    convolution = (nn.Conv1d, nn.Conv2d)[axes - 1](3, 6, 3, padding=1)
    nn.init.uniform_(convolution.bias, -1, 1)
    model = nn.Sequential(convolution, nn.Tanh(), Permute(), nn.Flatten())
    fitted, held_out = torch.randn(2, 30, 3, *[side] * axes)
    layers = {"embedding": name, "logits": None, "features": []}
    detector = bnnood.fit(fitted, model=model, calibration=held_out, layers=layers, method="knn")
    found = detector.source.model.apply(np.zeros(2, np.uint32), fitted.numpy()).embedding
    np.testing.assert_allclose(found, model[:2](fitted).flatten(2).mean(2).detach(), atol=1e-6)


def bert():
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    dropouts = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    config = transformers.BertConfig(
        vocab_size=30, intermediate_size=32, initializer_range=0.5, **sizes, **dropouts
    )
    return transformers.BertForSequenceClassification(config).eval()


def sentences(count, longest):
    """The padding holds tokens too, so that only the mask tells it."""
    mask = torch.arange(longest) < torch.randint(2, longest + 1, (count, 1))
    kinds = torch.randint(0, 2, mask.shape)
    ids = torch.randint(1, 30, mask.shape)
    return {"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": kinds}


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, batch):
        return self.inner(**batch).logits


def as_loader(data):
    labels = data["input_ids"][:, 0] % 2
    return DataLoader(TensorDataset(*data.values(), labels), 7, shuffle=True)


@pytest.mark.parametrize(
    ("form", "wrap"),
    [
        (transformers.BatchEncoding, False),
        (lambda data: tuple(data.values()), False),
        (as_loader, False),
        (dict, True),
    ],
)
def test_masks_and_token_types_reach_the_model(form, wrap):
    inner = bert()
    fitted, held_out, new = sentences(40, 6), sentences(30, 9), sentences(20, 12)
    model = Wrapper(inner) if wrap else inner
    detector = bnnood.fit(form(fitted), model=model, calibration=form(held_out), method="energy")
    expected = -inner(**new).logits.logsumexp(1).detach()
    np.testing.assert_allclose(detector.score(form(new)).score, expected, atol=1e-3)


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 2)

    def forward(self, image, metadata):
        return self.head(torch.cat([image.mean(dim=(2, 3)), metadata], dim=1))


def test_a_data_set_of_two_arrays_and_a_label():
    model = TwoTowers()
    arrays = torch.randn(70, 3, 4, 4), torch.randn(70, 2), torch.arange(70) % 2
    fitted, held_out = (TensorDataset(*(x[rows] for x in arrays)) for rows in np.s_[:40, 40:])
    detector = bnnood.fit(fitted, model=model, calibration=DataLoader(held_out, 8), method="energy")
    expected = -model(*held_out.tensors[:2]).logsumexp(1).detach()
    np.testing.assert_allclose(detector.calibration_scores, expected, atol=1e-5)


PROCESSORS = {
    "crop": ("BitImageProcessor", {"size": {"shortest_edge": 32}, "crop_size": 28, "resample": 3}),
    "whole": ("ViTImageProcessor", {"size": 28, "resample": 2}),
    "share": ("ConvNextImageProcessor", {"size": 28, "crop_pct": 0.8}),
    "flip": ("MobileViTImageProcessor", {"size": 32, "crop_size": 28}),
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_images_get_what_the_models_own_preprocessor_gives(tmp_path, name):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Dinov2Config(image_size=518, initializer_range=0.3, **sizes)
    transformers.Dinov2ForImageClassification(config).save_pretrained(tmp_path)
    kind, settings = PROCESSORS[name]
    settings = settings | {"image_processor_type": kind}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    model = transformers.AutoModelForImageClassification.from_pretrained(tmp_path)
    rng = np.random.default_rng(0)
    shapes = rng.integers(30, 90, (50, 2))
    images = [Image.fromarray(rng.integers(0, 256, (*shape, 3), np.uint8)) for shape in shapes]

    refusal = pytest.raises(BnnoodError, match="more than resize")
    with refusal if name == "flip" else contextlib.nullcontext():
        detector = bnnood.fit(images[:25], model=model, calibration=images[25:], method="energy")
        detector.save(tmp_path / "guard")
        processor = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
        expected = -model(**processor(images, return_tensors="pt")).logits.logsumexp(1).detach()
        found = bnnood.load(tmp_path / "guard", model=model).score(images).score
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_an_accelerators_generator_is_seeded_and_put_back(monkeypatch):
    """With a stand-in for CUDA's, since there may be no card."""
    states = ["the user's"]
    backend = SimpleNamespace(
        get_rng_state=lambda device: states[-1],
        set_rng_state=lambda state, device: states.append(state),
    )
    adapter = adapt(nn.Linear(2, 2, device="meta"))
    on_cpu = torch.Generator
    monkeypatch.setattr(torch, "get_device_module", lambda device: backend)
    monkeypatch.setattr(torch, "Generator", lambda device: on_cpu())
    with adapter._seeded(np.uint32([0, 7])):
        assert torch.equal(states[-1], on_cpu().manual_seed(7).get_state())
    assert states[-1] == "the user's"
