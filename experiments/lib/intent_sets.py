"""Questions to an assistant, laid out as in the Few-Shot-Intent-Detection repository."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.lib.found_data import find_sets

ADVICE = "Unpack BANKING77-OOS, from github.com/jianguoz/Few-Shot-Intent-Detection."


class Questions(NamedTuple):
    texts: list[str]
    intents: np.ndarray

    def sample(self, most: int, rng: np.random.Generator) -> "Questions":
        rows = rng.permutation(len(self.texts))[:most]
        return Questions([self.texts[row] for row in rows], self.intents[rows])


def find_intent_sets(data_dir: Path | None) -> list[Path]:
    return find_sets(data_dir, lambda path: (path / "ood-oos").is_dir(), ADVICE)


def read_questions(folder: Path) -> Questions:
    texts, intents = (
        (folder / name).read_text(encoding="utf-8").splitlines() for name in ("seq.in", "label")
    )
    return Questions(texts, np.array(intents))
