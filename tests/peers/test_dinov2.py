import numpy as np
import pytest
import torch
import transformers

from bnnood.features.backbone import Backbone
from bnnood.features.pretrained import load_dinov2


@pytest.mark.parametrize("swiglu", [False, True])
def test_a_classifiers_encoder_gives_the_features_of_transformers(tmp_path, swiglu):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2Config(use_swiglu_ffn=swiglu, initializer_range=0.3, **sizes)
    model = transformers.Dinov2ForImageClassification(config).eval()
    model.save_pretrained(tmp_path)
    images = np.random.RandomState(0).randint(0, 256, (2, 224, 224, 3))
    normalised = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = model.dinov2(torch.tensor(normalised).float().permute(0, 3, 1, 2)).pooler_output
    found = Backbone(load_dinov2(str(tmp_path), None)).encode(images).inputs
    np.testing.assert_allclose(found, expected.detach(), atol=1e-3)
