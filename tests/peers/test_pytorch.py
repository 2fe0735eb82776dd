"""With the real PyTorch, torchvision and transformers. `make test-peers` runs these."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from manual import blocks, run_examples
from synthetic import stripes, write_images
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from twins import BYTES, WEIGHTS, channels_first, flax_twin

import bnnood
from bnnood import BnnoodError

pytestmark = pytest.mark.filterwarnings("ignore:Every draw of this model is the same")

ARRAYS = [np.float32(images / 64 - 2) for images in BYTES]
FITTED, HELD_OUT, NEW = (torch.tensor(channels_first(images)) for images in ARRAYS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def torch_twin(dropout=0.0):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 6, 3, padding=1, bias=False),
        nn.ReLU(inplace=True),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(6, 2),
    )
    weights = {
        "0.weight": WEIGHTS["first"].transpose(3, 2, 0, 1),
        "1.weight": WEIGHTS["gain"],
        "1.bias": WEIGHTS["shift"],
        "1.running_mean": WEIGHTS["mean"],
        "1.running_var": WEIGHTS["variance"],
        "3.weight": WEIGHTS["second"].transpose(3, 2, 0, 1),
        "8.weight": WEIGHTS["head"].T,
        "8.bias": WEIGHTS["head_bias"],
    }
    model.load_state_dict({name: torch.tensor(x) for name, x in weights.items()}, strict=False)
    return model


def exported(model, path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (FITTED[:2],), path, **options)
    return path


def guard(model, **options):
    return bnnood.fit(FITTED, model=model, calibration=HELD_OUT, **options)


def assert_same(result, expected):
    np.testing.assert_allclose(result.score, expected.score, rtol=1e-2)
    np.testing.assert_array_equal(result.p_value, expected.p_value)
    np.testing.assert_array_equal(result.prediction, expected.prediction)


def test_one_network_gives_the_same_p_values_in_three_frameworks(tmp_path):
    expected = bnnood.fit(ARRAYS[0], model=flax_twin(), calibration=ARRAYS[1]).score(ARRAYS[2])
    assert expected.flag(alpha=0.02)[7:].all()
    any_batch = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    for model in (
        torch_twin(),
        torch_twin().double(),
        exported(torch_twin(), tmp_path / "traced.onnx", dynamo=False, **any_batch),
        exported(torch_twin(), tmp_path / "dynamo.onnx", dynamo=True),
    ):
        assert_same(guard(model).score(NEW), expected)


@pytest.mark.filterwarnings("error:Every draw")
def test_a_model_is_left_as_it_came_and_its_dropout_is_used(tmp_path):
    model = torch_twin(dropout=0.3).train()
    model[0].eval()
    before = {name: x.clone() for name, x in model.state_dict().items()}
    generator = torch.get_rng_state()
    detector = guard(model)
    expected = detector.score(NEW)
    assert [layer.training for layer in model] == [False] + [True] * 8
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())
    assert torch.equal(torch.get_rng_state(), generator)
    assert not any(layer._forward_hooks for layer in model)

    detector.save(tmp_path / "guard")
    assert_same(bnnood.load(tmp_path / "guard", model=model).score(NEW), expected)
    nn.init.zeros_(model[8].weight)
    assert_same(pickle.loads(pickle.dumps(detector)).score(NEW), expected)
    with pytest.raises(BnnoodError, match="same weights"):
        bnnood.load(tmp_path / "guard", model=model)
    with ThreadPoolExecutor(4) as pool:
        alone = [result.score[0] for result in pool.map(detector.score, NEW)]
    np.testing.assert_allclose(alone, expected.score, rtol=1e-2)


def test_loaders_data_sets_and_tensors_of_any_precision():
    labels = torch.tensor(stripes(120, seed=0)[1])
    expected = guard(torch_twin(), labels=labels).score(NEW)
    loader = DataLoader(TensorDataset(FITTED, labels), batch_size=50)
    detector = bnnood.fit(loader, model=torch_twin(), calibration=DataLoader(HELD_OUT, 7))
    forms = (
        TensorDataset(NEW),
        DataLoader(TensorDataset(NEW), 4),
        list(NEW.clone().requires_grad_()),
    )
    for data in (*forms, NEW.bfloat16()):  # These values are exact in bfloat16.
        assert_same(detector.score(data), expected)


def test_a_torchvision_resnet_on_a_folder(tmp_path, caplog):
    import torchvision

    for name, images in zip(("fitted", "held", "new"), BYTES, strict=True):
        write_images(tmp_path / name, images, [f"{row:03}.png" for row in range(len(images))])
    model = torchvision.models.resnet18(num_classes=2)
    given = {"calibration": tmp_path / "held", "image_size": 32, "mean": 0.45, "std": 0.25}
    with caplog.at_level("INFO", "bnnood"):
        detector = bnnood.fit(tmp_path / "fitted", model=model, **given)
    assert (
        "the input of fc; the logits are fc; early features are from bn1, layer1.0.bn1"
        in caplog.text
    )
    result = detector.score(tmp_path / "new")
    assert result.flag(alpha=0.02)[7:].all()
    bnnood.write_report(result, tmp_path / "report.html", alpha=0.02)
    assert "nearest ordinary" in (tmp_path / "report.html").read_text()

    model.fc = nn.Identity()
    assert guard(model).classes is None
    assert (
        guard(model, layers={"embedding": "layer3", "features": "layer1"})
        .score(NEW)
        .suspect[7:]
        .all()
    )


def test_a_transformers_image_classifier():
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.ViTConfig(image_size=12, patch_size=4, intermediate_size=32, **sizes)
    model = transformers.ViTForImageClassification(config).eval()
    result = guard(model).score({"pixel_values": NEW})
    np.testing.assert_array_equal(result.prediction, model(NEW).logits.argmax(dim=1))
    assert result.flag(alpha=0.02)[7:].all()


def test_a_transformers_text_classifier_is_not_misled_by_padding():
    import transformers

    sizes = {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32, "initializer_range": 0.5}
    dropouts = {"dropout": 0.0, "attention_dropout": 0.0, "seq_classif_dropout": 0.0}
    config = transformers.DistilBertConfig(vocab_size=30, **sizes, **dropouts)
    model = transformers.DistilBertForSequenceClassification(config).eval()
    tokens = nn.functional.pad(torch.randint(1, 30, (200, 6)), (0, 10))
    given = {"calibration": tokens[100:150], "method": "energy"}
    detector = bnnood.fit({"input_ids": tokens[:100]}, model=model, **given)
    unpadded = model(tokens[150:, :6]).logits.detach()
    np.testing.assert_allclose(
        detector.score(tokens[150:]).score, -unpadded.logsumexp(1), atol=1e-3
    )


def test_the_guides_recipe_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipes = [text for text in blocks("docs/guide.md", "python") if "import torch" in text]
    assert len(run_examples(recipes)["result"].score) == 4


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.body, self.end = torch_twin(), end

    def forward(self, x):
        return self.end(self.body(x))


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda x: x[:, 7], r"failed on an input of shape \(3, 12, 12\).*index 7"),
        (lambda x: x.mean(dim=0, keepdim=True), r"shape \(1, 2\) for a batch"),
        (lambda x: x.sum(), r"shape \(\) for a batch"),
        (lambda x: x.argmax(dim=1), "int64 values"),
        (lambda x: x * torch.nan, "NaN or infinity"),
        (lambda x: (x, x), r"return\.0 of shape \(2,\), return\.1"),
        (lambda x: "cat", "returned a str"),
    ],
)
def test_what_a_model_returned_is_named(end, message):
    with pytest.raises(BnnoodError, match=message):
        guard(Ending(end))
