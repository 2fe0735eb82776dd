import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import TINY_BERT, sentences

from bnnood import BnnoodError
from bnnood.features.sentences import SentenceEncoder


@pytest.fixture(scope="module")
def encoder():
    return SentenceEncoder.named(TINY_BERT)


def test_embeddings_match_transformers(encoder):
    """The texts are empty, short, in other scripts, and of up to three pieces."""
    expected = json.loads((TINY_BERT / "expected.json").read_bytes())
    np.testing.assert_allclose(encoder.encode(list(expected)), list(expected.values()), atol=1e-4)


@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=150), min_size=1, max_size=6))
def test_an_embedding_does_not_depend_on_the_texts_that_share_its_row(encoder, texts):
    together = encoder.encode([*texts, *sentences(3, seed=0)[0]])
    alone = np.concatenate([encoder.encode([text]) for text in texts])
    np.testing.assert_allclose(together[: len(texts)], alone, atol=1e-4)


def test_the_end_of_a_long_text_counts(encoder):
    start = "card lost " * 200
    plain, with_rain, rain = encoder.encode([start, start + "rain snow " * 200, "rain snow " * 200])
    assert with_rain @ rain > plain @ rain + 0.05


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"model_type": "mpnet"}, "the model_type mpnet"),
        ("config.json", {"num_hidden_layers": 9}, "is damaged"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "the pooling mean_tokens and"),
        ("tokenizer.json", {"model": 3}, "is damaged"),
    ],
)
def test_another_kind_of_model_is_refused(tmp_path, name, change, message):
    folder = shutil.copytree(TINY_BERT, tmp_path / "model")
    (folder / name).write_text(json.dumps(json.loads((folder / name).read_bytes()) | change))
    with pytest.raises(BnnoodError, match=message):
        SentenceEncoder.named(folder)


def test_a_detector_from_others_cannot_order_a_download(encoder, tiny_hub):
    origin = encoder.origin._replace(location="someone/else", revision="0" * 40)
    with pytest.raises(BnnoodError, match="If you trust it"):
        SentenceEncoder.again(origin, "theirs", None)
    assert SentenceEncoder.again(origin, "theirs", "someone/else").origin == origin
    with pytest.raises(BnnoodError, match="checksum differs"):
        SentenceEncoder.again(origin._replace(sha256="other"), "theirs", TINY_BERT)
