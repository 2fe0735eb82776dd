"""Free text: telling it from names, codes and the rows of a table, and holding it as a column."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from bnnood.runtime.errors import BnnoodError

MAX_CHARACTERS = 1_000_000
TEXT_NAMES = re.compile(
    r"(text|sentence|question|query|querie|prompt|utterance|message|review|comment|tweet)s?"
)
"""Of a column, in lower case."""
_FEWEST_WORDS = 3
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{1,3}")
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words."""
_WORD = re.compile(r"[^\W\d_]{2}")
_STEADY_SHARE = 0.9


def coded(texts: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Each text's index among the distinct ones, and those."""
    index: dict[str, int] = {}
    codes = []
    for row, text in enumerate(texts):
        if len(text) > MAX_CHARACTERS:
            raise BnnoodError(
                f"Text {row} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Cut it "
                "into parts."
            )
        # Half of a surrogate pair, as a cut emoji leaves, would stop the tokeniser.
        plain = text.strip().encode(errors="replace").decode()
        codes.append(index.setdefault(plain, len(index)))
    return np.array(codes, np.float64), list(index)


def digest(text: str) -> float:
    """48 bits, which stand for the text among a row's numbers."""
    return float(int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()))


def word_count(text: str) -> int:
    return len(_UNSPACED.sub(" word ", text).split())


def are_prose(texts: Iterable[str]) -> bool:
    return bool(np.median([word_count(text) for text in texts]) >= _FEWEST_WORDS)


def are_lines_of_text(lines: Sequence[str]) -> bool:
    """Rather than the rows of a table, which have numbers or a steady count of some separator."""
    words = [word for line in lines for word in line.split()]
    if 2 * sum(bool(_WORD.search(word)) for word in words) <= len(words):
        return False
    return are_prose(lines) and not has_separator(lines, "\t;|, ")


def has_separator(lines: Sequence[str], separators: str) -> bool:
    """Whether nearly all the lines have one of these equally often. Prose has no tabs at all."""
    for separator in separators:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        steadiest = counts.total() if separator == "\t" else max(counts.values(), default=0)
        if steadiest >= max(_STEADY_SHARE * len(lines), 2):
            return True
    return False
