"""A pretrained sentence encoder: from texts of any length to vectors of unit length."""

import bisect
import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from bnnood.features.hub import DAMAGE, Origin, find_file, read_tensors
from bnnood.nn import bert
from bnnood.nn.bert import SLOTS, Bert
from bnnood.nn.layers import Params
from bnnood.nn.sampler import Model, Sampler
from bnnood.runtime import places
from bnnood.runtime.binding import bind
from bnnood.runtime.devices import replicate
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import fixed_keys
from bnnood.runtime.storage import PathLike, checksum
from bnnood.runtime.tiles import join_rows

HUB_NAME = "sentence-transformers/all-MiniLM-L6-v2"
HUB_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_SETTINGS = ("sentence_bert_config.json", "1_Pooling/config.json")
_ADVICE = (
    f"a folder with the files of {HUB_NAME}. To do without a table's column of text, give "
    "--column NAME=ignore (columns=)"
)
_SHORT_ROW = 64
"""In tokens. Attention costs the square of a row's length, so most texts get short rows."""
_SWELLING = 24
"""It makes a tile on a CPU 512 tokens, which is a sixth faster than half as many."""
_CHARACTERS_AT_ONCE = 2**19
_DEAD = 1e-6
"""A few of MiniLM's units are always below this. Standardising them would magnify rounding."""


class SentenceEncoder:
    def __init__(
        self, origin: Origin, module: Bert, params: Params, tokenizer: Any, longest: int
    ) -> None:
        """`longest` is the most tokens that it reads at once, with the two that mark the ends."""
        self.origin = origin
        self.width = params["words"].shape[1]
        self._tokenizer = tokenizer
        self._longest = longest
        self._start, self._end = tokenizer.encode("").ids
        function = bind(_pooled, replicate(module.prepared(params)), module=module)
        model = Model(function, stochastic=False)
        self._sampler = Sampler(model, fixed_keys(1), swelling=_SWELLING)

    @classmethod
    def named(cls, name: PathLike | None) -> Self:
        """The default, one in a folder, or one on the hub."""
        if name is None or str(name) == HUB_NAME:
            return cls._load(HUB_NAME, HUB_REVISION)
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls._load(str(folder.resolve()), None)
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(name)):
            raise BnnoodError(
                f"The encoder for text is a model on the Hugging Face hub, such as {HUB_NAME}, or "
                f"its folder; not {name}."
            )
        return cls._load(str(name), "main")

    @classmethod
    def again(cls, origin: Origin, path: PathLike, named: PathLike | None) -> Self:
        """The one that a detector was fitted with. A file from others cannot order a download."""
        from huggingface_hub import try_to_load_from_cache

        location, revision, _ = origin
        if named is not None and str(named) != location:
            encoder = cls.named(named)
        elif revision is None:
            encoder = cls._load(str(places.find(location, path).resolve()), None)
        elif (
            named is not None
            or (location, revision) == (HUB_NAME, HUB_REVISION)
            or isinstance(try_to_load_from_cache(location, _FILES[-1], revision=revision), str)
        ):
            encoder = cls._load(location, revision)
        else:
            raise BnnoodError(
                f"{path} needs the encoder {location!r}, which is not on this machine. If you "
                "trust it, give that name as --encoder (encoder=)."
            )
        origin.require_same(encoder.origin)
        return encoder

    @classmethod
    def _load(cls, location: str, revision: str | None) -> Self:
        from tokenizers import Tokenizer

        config_path = find_file(location, revision, _FILES[0], _ADVICE)
        if revision == "main":
            revision = config_path.parent.name  # The hub's cache names its folders by commit.
        try:
            config = dict(json.loads(config_path.read_bytes()))
            reading, pooling = (_settings(location, revision, name) for name in _SETTINGS)
            _require_bert(config, location)
            pools_by_mean = _pools_by_mean(pooling, location)
            words_path, weights_path = (
                find_file(location, revision, name, _ADVICE) for name in _FILES[1:]
            )
            tensors = read_tensors(weights_path)
            module, params = bert.from_checkpoint(config, tensors, pools_by_mean)
            words = words_path.read_bytes()
            tokenizer = Tokenizer.from_buffer(words)
            tokenizer.no_padding()
            tokenizer.no_truncation()
            places_known = len(params["positions"])
            longest = min(reading.get("max_seq_length") or places_known, places_known)
            about = f"{module.heads} {module.epsilon} {pools_by_mean} {longest}"
            sha256 = checksum(about, tensors | {"tokenizer": np.frombuffer(words, np.uint8)})
            return cls(Origin(location, revision, sha256), module, params, tokenizer, longest)
        except BnnoodError:
            raise
        except DAMAGE as error:
            raise BnnoodError(
                f"{location} is damaged, or is no sentence encoder ({error!r}). Use {HUB_NAME}."
            ) from error

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """A long text is read in pieces, and each counts by its length."""
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        vectors = np.concatenate([self._encode_few(few) for few in _in_portions(list(distinct))])
        return vectors[[distinct[text] for text in texts]]

    def _encode_few(self, texts: list[str]) -> np.ndarray:
        pieces = []
        owners = []
        room = self._longest - 2
        for row, found in enumerate(self._tokenizer.encode_batch(texts, add_special_tokens=False)):
            ids = list(found.ids)
            for start in range(0, max(len(ids), 1), room):
                pieces.append([self._start, *ids[start : start + room], self._end])
                owners.append(row)
        lengths = np.array(list(map(len, pieces)))
        short = min(_SHORT_ROW, self._longest)
        sums = np.zeros((len(texts), self.width), np.float32)
        for length, is_own in ((short, lengths <= short), (self._longest, lengths > short)):
            if is_own.any():
                rows, row_of, slot_of = _packed([pieces[x] for x in np.flatnonzero(is_own)], length)
                pooled = join_rows(self._sampler.chunks(rows))[row_of, 0, slot_of]
                np.add.at(
                    sums, np.array(owners)[is_own], pooled * np.float32(lengths[is_own, None])
                )
        vectors = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
        return np.where(np.abs(vectors) < _DEAD, 0, vectors)


def _pooled(params: Params, _: jax.Array, row: jax.Array, *, module: Bert) -> jax.Array:
    return module.encode(params, row)


def _in_portions(texts: list[str]) -> Iterator[list[str]]:
    portion_of = np.array(list(accumulate(map(len, texts)))) // _CHARACTERS_AT_ONCE
    for rows in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(portion_of)) + 1):
        yield texts[rows[0] : rows[-1] + 1]


def _packed(pieces: list[list[int]], length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows as `Bert.encode` takes them, and each piece's row and slot."""
    # Each slot takes the longest piece that still fits.
    waiting = sorted((len(piece), number) for number, piece in enumerate(pieces))
    row_of, slot_of = np.empty((2, len(pieces)), int)
    rows: list[list[list[int]]] = []
    while waiting:
        ids: list[int] = []
        in_piece: list[int] = []
        slots: list[int] = []
        for slot in range(SLOTS):
            fitting = bisect.bisect(waiting, (length - len(ids), len(pieces)))
            if not fitting:
                break
            size, number = waiting.pop(fitting - 1)
            row_of[number], slot_of[number] = len(rows), slot
            ids += pieces[number]
            in_piece += range(size)
            slots += [slot] * size
        spare = length - len(ids)
        rows.append([ids + [0] * spare, in_piece + [0] * spare, slots + [SLOTS] * spare])
    return np.array(rows, np.int32), row_of, slot_of


def _settings(location: str, revision: str | None, name: str) -> dict[str, Any]:
    """A folder that `transformers` saved has none."""
    if revision is None and not Path(location, name).exists():
        return {}
    return dict(json.loads(find_file(location, revision, name, _ADVICE).read_bytes()))


def _require_bert(config: dict[str, Any], location: str) -> None:
    expected = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
    for name, value in expected.items():
        if config.get(name, value) != value:
            raise _unsupported(location, f"the {name} {config[name]}")


def _pools_by_mean(pooling: dict[str, Any], location: str) -> bool:
    modes = [
        value if isinstance(value, str) else name.removeprefix("pooling_mode_")
        for name, value in pooling.items()
        if name.startswith("pooling_mode") and value
    ]
    if modes not in ([], ["mean"], ["mean_tokens"], ["cls"], ["cls_token"]):
        raise _unsupported(location, f"the pooling {' and '.join(modes)}")
    return not modes or modes[0].startswith("mean")


def _unsupported(location: str, part: str) -> BnnoodError:
    return BnnoodError(
        f"{location} has {part}, which bnnood's sentence encoder lacks. Use a BERT such as "
        f"{HUB_NAME}, or give that model's embeddings in place of the texts."
    )
