"""Copies that lie on both sides of a split, such as that into training and test data."""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np

from bnnood.data.inputs import Inputs

_MOST_PAIRS = 10_000
"""In one group of copies. Beyond it, each is paired only with the other side's first."""


class Leaks(NamedTuple):
    against: Inputs
    pairs: np.ndarray
    """`(pairs, 2)`: a row of the audited inputs, and one of `against`."""

    @classmethod
    def find(cls, against: Inputs, copy_of: np.ndarray) -> Self:
        """`copy_of` covers the audited inputs, and then `against`."""
        sides = np.split(copy_of, [len(copy_of) - len(against)])
        shared = np.intersect1d(sides[0], sides[1])
        members: list[dict[int, list[int]]] = [defaultdict(list), defaultdict(list)]
        for groups, rows_in in zip(sides, members, strict=True):
            for row in np.flatnonzero(np.isin(groups, shared)).tolist():
                rows_in[groups[row]].append(row)
        pairs = []
        for group in shared.tolist():
            own, others = (rows_in[group] for rows_in in members)
            if len(own) * len(others) <= _MOST_PAIRS:
                pairs += [(row, other) for row in own for other in others]
            else:
                pairs += [(row, others[0]) for row in own] + [(own[0], x) for x in others[1:]]
        return cls(against, np.array(sorted(pairs), int).reshape(-1, 2))

    @property
    def leaked(self) -> int:
        """Of the inputs in `against` that have a copy."""
        return len(np.unique(self.pairs[:, 1]))

    def first_copies(self) -> dict[int, int]:
        """For each audited row that has a copy, the first one."""
        return dict(self.pairs[::-1].tolist())
