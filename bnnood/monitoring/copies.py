"""Which inputs of a stream repeat an earlier one, in their own batch or in one before."""

from typing import Self

import numpy as np

from bnnood.monitoring.baseline import SKETCH_WIDTH
from bnnood.runtime.storage import Tree

REMEMBERED_KEYS = 2**16
"""At least, and at most twice as many."""
REMEMBERED_SKETCHES = 1024
_BLOCK = 64
_UNLESS_EARLIER = np.triu(np.full((_BLOCK, _BLOCK), -np.inf, np.float32))


class RecentInputs:
    """Its size has a limit, and so has the work for each input."""

    def __init__(self) -> None:
        self._older: set[int] = set()
        self._newer: set[int] = set()
        self._sketches = np.empty((0, SKETCH_WIDTH), np.float32)

    def are_new(self, keys: np.ndarray) -> np.ndarray:
        """Whether each is no exact copy. They are remembered."""
        if len(self._newer) + len(keys) > REMEMBERED_KEYS:
            self._older, self._newer = self._newer, set()
        older, newer = self._older, self._newer
        listed = keys.tolist()
        distinct = set(listed)
        if len(distinct) == len(keys) and distinct.isdisjoint(older) and distinct.isdisjoint(newer):
            newer |= distinct
            return np.ones(len(keys), bool)
        is_new = []
        for key in listed:
            is_new.append(key not in newer and key not in older)
            newer.add(key)
        return np.array(is_new)

    def are_apart(self, sketches: np.ndarray, reach: float) -> np.ndarray:
        """Whether each has no earlier input within `reach`. Those that have none are remembered."""
        pool = np.concatenate([self._sketches, sketches])
        known = len(self._sketches)
        # |a - b| < reach where a.b - |b|^2 / 2 > (|a|^2 - reach^2) / 2, which one product gives.
        halves = np.einsum("ij,ij->i", pool, pool) / 2
        others = np.concatenate([pool.T, -halves[None]])
        queries = np.ones((len(sketches), SKETCH_WIDTH + 1), pool.dtype)
        queries[:, :-1] = sketches
        closest = np.empty(len(sketches), pool.dtype)
        for start in range(0, len(sketches), _BLOCK):
            block = queries[start : start + _BLOCK]
            size = len(block)
            closeness = block @ others[:, : known + start + size]
            closeness[:, -size:] += _UNLESS_EARLIER[:size, :size]
            closest[start : start + size] = closeness.max(axis=1)
        is_apart = closest <= halves[known:] - reach**2 / 2
        kept = np.concatenate([self._sketches, sketches[is_apart]])
        self._sketches = kept[-REMEMBERED_SKETCHES:]
        return is_apart

    def to_tree(self) -> Tree:
        older, newer = (np.sort(np.fromiter(x, np.uint64)) for x in (self._older, self._newer))
        return {"older": older, "newer": newer, "sketches": self._sketches}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        recent = cls()
        recent._older, recent._newer = set(tree["older"].tolist()), set(tree["newer"].tolist())
        recent._sketches = tree["sketches"]
        return recent
