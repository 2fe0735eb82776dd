"""Our sentence encoder beside `transformers` and ONNX Runtime. Use an idle machine."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from sklearn.preprocessing import normalize

from bnnood.features.sentences import HUB_NAME, SentenceEncoder
from bnnood.runtime.backend import usable_cores
from bnnood.runtime.errors import import_extra
from experiments.lib import common
from experiments.lib.intent_sets import find_intent_sets, read_questions
from experiments.lib.tables import Row, markdown_table

_ONNX = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"
_ODD = {
    "empty": ["", " \n"],
    "not Latin": [
        "我的卡丢了",
        "Где моя карта?",
        "أين بطاقتي",
        "मेरा कार्ड कहाँ है",
        "\N{CREDIT CARD}?",
    ],
}


class Preset(NamedTuple):
    encoders: tuple[tuple[str, int], ...] = (
        (HUB_NAME, 256),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128),
    )
    """Each with the most tokens that it reads at once."""
    timed: int = 2000
    rounds: int = 3
    batch_sizes: tuple[int, ...] = (8, 32, 128)


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    folder = find_intent_sets(data_dir)[0]
    texts = read_questions(folder / "train").sample(preset.timed, np.random.default_rng(seed)).texts
    kinds = {"questions": texts[:50], "very long": [" ".join(texts[:200])]} | _ODD
    rows: list[Row] = []
    for name, longest in preset.encoders:
        ours, theirs = SentenceEncoder.named(name).encode, by_transformers(name, longest)
        cosines = {x: np.sum(ours(own) * theirs(own), axis=1).min() for x, own in kinds.items()}
        rows.append({"encoder": name} | {kind: f"{x:.6f}" for kind, x in cosines.items()})
    rows += _speeds(preset, texts)
    text = f"{agreement(rows)}\n{speed(rows)}"
    common.write_results(
        out, text, rows, preset, seed, {"texts": f"{len(texts):,} of {folder.name}"}
    )


def agreement(rows: list[Row]) -> str:
    own = [row for row in rows if "encoder" in row]
    return markdown_table(own, {x: x for x in ("encoder", "questions", "very long", *_ODD)})


def speed(rows: list[Row]) -> str:
    own = [row for row in rows if "runtime" in row]
    return markdown_table(own, {"runtime": "float32", "rate": "questions a second"})


def by_transformers(name: str, longest: int) -> Callable[[Sequence[str]], np.ndarray]:
    """The mean over all the tokens of a text's pieces."""
    torch, transformers = import_extra("torch", "bench"), import_extra("transformers", "bench")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name).eval()
    start, end = tokenizer("").input_ids

    def encode(text: str) -> np.ndarray:
        ids = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        pieces = np.split(np.array(ids, int), range(longest - 2, len(ids), longest - 2))
        with torch.no_grad():
            tokens = [model(torch.tensor([[start, *x, end]])).last_hidden_state[0] for x in pieces]
        return np.concatenate(tokens).mean(axis=0)

    return lambda texts: normalize(list(map(encode, texts)))


def _speeds(preset: Preset, texts: list[str]) -> list[Row]:
    """From strings to embeddings. The runtimes take turns, and the first round warms them up."""
    from tokenizers import Tokenizer

    onnxruntime = import_extra("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    session = onnxruntime.InferenceSession(hf_hub_download(*_ONNX), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(HUB_NAME, "tokenizer.json"))
    tokenizer.no_padding()
    runtimes: dict[str, Any] = {"bnnood": SentenceEncoder.named(None).encode}
    for size in preset.batch_sizes:
        name = f"ONNX Runtime {onnxruntime.__version__}, sorted into batches of {size}"
        runtimes[name] = partial(_by_onnx, session, tokenizer, size)
    seconds = np.empty((1 + preset.rounds, len(runtimes)))
    for turn, place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        list(runtimes.values())[place](texts)
        seconds[turn, place] = time.perf_counter() - start
    rates = len(texts) / np.median(seconds[1:], axis=0)
    return [{"runtime": x, "rate": round(rate)} for x, rate in zip(runtimes, rates, strict=True)]


def _by_onnx(session: Any, tokenizer: Any, size: int, texts: list[str]) -> np.ndarray:
    encoded = sorted((found.ids for found in tokenizer.encode_batch(texts)), key=len)
    sums = []
    for start in range(0, len(encoded), size):
        batch = encoded[start : start + size]
        ids = np.array([own + [0] * (len(batch[-1]) - len(own)) for own in batch])
        mask = (ids > 0).astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums.append(np.einsum("bt,btw->bw", np.float32(mask), session.run(None, feed)[0]))
    return normalize(np.concatenate(sums))


if __name__ == "__main__":
    common.main("sentence_check", run, PRESETS, __doc__)
