"""The evidence that a stream's scores have risen. docs/methods.md has the guarantee.

The stream is read in three ways: as it is, without its exact copies, and without its near copies.
Each has its own wealth, and the evidence is the least. So one reading that is right is enough to
keep the error rate, and it need not be known which.
"""

from typing import NamedTuple, Self

import numpy as np

from bnnood.monitoring.baseline import Baseline, Draws
from bnnood.monitoring.copies import RecentInputs
from bnnood.runtime.storage import Tree, from_tree, to_tree
from bnnood.stats import betting

READINGS = 3
LONGEST_SPAN = 100
"""This many inputs, or a batch if that is more, count as one even if they are all the same."""
_STEP_MEMORY = 1000
"""In inputs."""
_FEWEST_PAIRS = 10
_BATCH_MEMORY = 100
_PRIOR_CORRELATION = 0.05
"""Of a batch's inputs, until batches have been compared. The first is worth 20 inputs at most."""
_FEW_COMPARISONS = 2
"""The measured correlation is doubled after this many, since so few may understate it."""
_RANK_VARIANCE = 1 / 12
_LARGEST_LOG = 690.0
_TINY = 1e-12


class Likeness(NamedTuple):
    """How alike the stream's inputs have been. Each array has an entry for each reading."""

    steps: np.ndarray
    """The sum of the differences between consecutive scores, fading with age."""
    unrelated_steps: np.ndarray
    """What that would be if the inputs were unrelated."""
    shared: np.ndarray
    """Over `pairs`, it is the correlation of two inputs of one batch."""
    pairs: np.ndarray
    comparisons: np.ndarray
    """How many times a batch was compared with the one before."""
    last_mean: np.ndarray
    """Of the last batch's ranks."""
    last_count: np.ndarray
    last_score: np.ndarray
    """It is empty at first."""


class Verdict(NamedTuple):
    evidence: float
    start: int
    """The likeliest first batch of a change."""
    counted: float
    """How many independent inputs the batch was worth."""


class SequentialTest:
    """The chance that the evidence ever reaches `1 / level` on ordinary inputs is at most `level`.

    Half of that chance is spent on an unlucky calibration set, and half on an unlucky stream.
    """

    def __init__(self, baseline: Baseline, level: float) -> None:
        self._baseline = baseline
        self._prices = baseline.prices(level / 2)
        self._batches = 0
        self._wealth = betting.no_wealth(READINGS)
        self._recent = RecentInputs()
        nothing = Likeness._make(np.zeros((len(Likeness._fields), READINGS)))
        self._likeness = nothing._replace(last_score=np.empty(0))

    def add(self, draws: Draws) -> Verdict:
        weights = self._weights(draws)
        gains = weights @ betting.log_returns(draws.ranks, self._prices[draws.strata])
        self._wealth = betting.after_batch(self._wealth, gains, self._batches)
        self._batches += 1
        worth = betting.log_worth(self._wealth, self._batches)
        poorest = worth.argmin()
        return Verdict(
            evidence=float(np.exp(min(worth[poorest], _LARGEST_LOG)) / 2),
            start=int(self._wealth.best_start[poorest, self._wealth.best[poorest].argmax()]),
            counted=float(weights.sum(axis=1).min()),
        )

    def _weights(self, draws: Draws) -> np.ndarray:
        """`(readings, inputs)`: s inputs that are related count for 1 / s each."""
        baseline, count = self._baseline, len(draws.scores)
        is_new = np.ones((READINGS, count), bool)
        least_span = 1.0
        if baseline.repeats_by_nature:
            least_span = _span_of_ties(draws.keys, baseline.tie_chance)
        else:
            is_new[1] = self._recent.are_new(draws.keys)
            is_new[2] = is_new[1] & self._recent.are_apart(draws.sketches, baseline.reach)
        longest = max(count, LONGEST_SPAN)
        spans = self._spans_in_order(draws, is_new)
        if count > 1:
            counts = is_new.sum(axis=1)
            spans = np.maximum(spans, self._spans_of_batches(counts))
            self._note_batch(is_new @ draws.ranks / np.maximum(counts, 1), counts)
        spans = np.minimum(np.maximum(spans, least_span), longest)
        spans[0] = 1  # The plain reading adapts to nothing, which keeps its proof exact.
        weights = 1 / np.where(is_new, spans[:, None], longest)
        return weights * np.minimum(draws.most / weights.sum(axis=1, keepdims=True), 1)

    def _spans_in_order(self, draws: Draws, is_new: np.ndarray) -> np.ndarray:
        """From how much closer consecutive scores are than unrelated ones.

        A change of their level makes just one long step, so it does not pass for dependence.
        """
        baseline, before = self._baseline, self._likeness
        scores = np.concatenate([before.last_score, draws.scores])
        steps = np.minimum(np.abs(scores[1:] - scores[:-1]), baseline.longest_step)
        has_step = is_new[:, len(draws.scores) - len(steps) :]
        counts = has_step.sum(axis=1)
        kept = np.exp(-counts / _STEP_MEMORY)
        total = kept * before.steps + has_step @ steps
        unrelated = kept * before.unrelated_steps + counts * _unrelated_step(draws.scores, baseline)
        self._likeness = before._replace(
            steps=total, unrelated_steps=unrelated, last_score=scores[-1:]
        )
        # In a normal AR(1) series of memory r, the squared ratio is 1 - r.
        ratio = (total + _TINY) / (unrelated + _TINY)
        return 2 / ratio**2 - 1

    def _spans_of_batches(self, counts: np.ndarray) -> np.ndarray:
        """From how much earlier batches differed as wholes: Kish's design effect."""
        known = self._likeness
        margin = 1 + _FEW_COMPARISONS / (known.comparisons + _TINY)
        measured = margin * known.shared / (known.pairs + _TINY)
        prior = _PRIOR_CORRELATION / (1 + known.comparisons)
        return 1 + (counts - 1) * np.maximum(measured, prior)

    def _note_batch(self, means: np.ndarray, counts: np.ndarray) -> None:
        before = self._likeness
        now, last = np.maximum(counts, 1), np.maximum(before.last_count, 1)
        noise = 1 / now + 1 / last
        excess = (means - before.last_mean) ** 2 / _RANK_VARIANCE - noise
        weight = (now - 1) * (last - 1) / (now + last)  # A lone input tells nothing.
        kept = 1 - (weight > 0) / _BATCH_MEMORY
        self._likeness = before._replace(
            shared=kept * before.shared + weight * excess,
            pairs=kept * before.pairs + weight * (2 - noise),
            comparisons=before.comparisons + (weight > 0),
            last_mean=means,
            last_count=counts,
        )

    def to_tree(self) -> Tree:
        state = {"batches": self._batches, "wealth": self._wealth, "likeness": self._likeness}
        return to_tree(state) | {"recent": self._recent.to_tree()}

    @classmethod
    def from_tree(cls, baseline: Baseline, level: float, tree: Tree) -> Self:
        test = cls(baseline, level)
        test._batches = int(tree["batches"])
        test._wealth = from_tree(betting.Wealth, tree["wealth"])
        test._likeness = from_tree(Likeness, tree["likeness"])
        test._recent = RecentInputs.from_tree(tree["recent"])
        return test


def _unrelated_step(scores: np.ndarray, baseline: Baseline) -> float:
    """The calibration's, unless the batch is long enough to show that its scores lie closer."""
    half = len(scores) // 2
    if half < _FEWEST_PAIRS:
        return baseline.mean_step
    own = np.minimum(np.abs(scores[:half] - scores[-half:]), baseline.longest_step).sum() / half
    return min(baseline.mean_step, float(own) * (1 + LONGEST_SPAN / 2 / len(scores)))


def _span_of_ties(keys: np.ndarray, tie_chance: float) -> float:
    """Where inputs repeat by nature, only an excess of equal ones in a batch shows copies."""
    counts = np.unique(keys, return_counts=True)[1]
    excess = counts @ (counts - 1) / len(keys) - (len(keys) - 1) * tie_chance
    return 1 + float(excess) / (1 - tie_chance + _TINY)
