"""A user's whole program: load a table, fit, and flag new rows at 5%. It prints the share flagged.

Each side imports its library only when it runs, since that is part of the wait.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

FITTED = "fitted.npy"
NEW = "new.npy"
_LEVEL = 0.05
_NEIGHBOURS = 5

Search = Callable[[np.ndarray, int], np.ndarray]
"""From queries and a count to the distances of so many neighbours."""


def by_bnnood(fitted: np.ndarray, new: np.ndarray) -> np.ndarray:
    import bnnood

    return bnnood.fit(fitted).score(new).flag(alpha=_LEVEL)


def by_bnnood_compiled(fitted: np.ndarray, new: np.ndarray) -> np.ndarray:
    """With every view under XLA, as on an accelerator."""
    from bnnood.runtime import rowwise

    rowwise._LARGE_STATE = rowwise._WORTH_COMPILING = 0
    return by_bnnood(fitted, new)


def by_neighbours(
    index_of: Callable[[np.ndarray], Search], fitted: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """The mean distance in standardised columns, calibrated by leaving each fitted row out."""
    centre, scale = fitted.mean(axis=0), fitted.std(axis=0)
    bank = (fitted - centre) / scale
    search = index_of(bank)
    calibration = np.sort(search(bank, _NEIGHBOURS + 1)[:, 1:].mean(axis=1))
    scores = search((new - centre) / scale, _NEIGHBOURS).mean(axis=1)
    higher = len(calibration) - np.searchsorted(calibration, scores)
    return (higher + 1) / (len(calibration) + 1) <= _LEVEL


def _scikit_learn(bank: np.ndarray) -> Search:
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(algorithm="brute").fit(bank)
    return lambda queries, count: index.kneighbors(queries, count)[0]


def _faiss(bank: np.ndarray) -> Search:
    import faiss

    index = faiss.IndexFlatL2(bank.shape[1])
    index.add(bank)
    return lambda queries, count: np.sqrt(index.search(queries, count)[0].clip(min=0))


SIDES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "bnnood": by_bnnood,
    "scikit-learn": partial(by_neighbours, _scikit_learn),
    "FAISS": partial(by_neighbours, _faiss),
    "bnnood, all compiled": by_bnnood_compiled,
}

if __name__ == "__main__":
    side, folder = sys.argv[1], Path(sys.argv[2])
    print(SIDES[side](np.load(folder / FITTED), np.load(folder / NEW)).mean())
