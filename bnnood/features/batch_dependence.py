"""Whether a model's answer to an input changes with the others in its batch.

Dynamic quantisation, batch statistics and a layer with the sequence first all do that, and one
extreme input then moves the p-values of the rest. Trying it finds every such cause.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from bnnood.nn.sampler import largest_foreign_batch
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.tiles import join_rows

_EXAMPLES = 4
_SAME_SIZE = 1e-4
_OTHER_SIZE = 1e-2
"""Relative to how much the examples' answers differ. Another size meets other arithmetic."""
_ROUNDING = 1e-5
_FAR = 100

Run = Callable[[np.ndarray], Any]
"""From a batch to a pytree of arrays with a row for each input."""


def example_rows(count: int) -> np.ndarray:
    """Far apart, since neighbours may be much alike."""
    return np.linspace(0, count - 1, _EXAMPLES).astype(int)


def must_run_alone(run: Run, examples: np.ndarray, extreme: np.ndarray) -> bool:
    """It warns if so."""
    try:
        if _is_independent(run, examples, extreme):
            return False
    except BnnoodError:
        run(examples[:1])  # If it fails on one input too, that is the error to show.
    warn(
        "This model's answer to an input depends on the others in its batch, as with dynamic "
        "quantisation or batch statistics. It is run on one input at a time, which is slower."
    )
    return True


def extreme_among(examples: np.ndarray, is_unbounded: Any) -> np.ndarray:
    """Values that are not `is_unbounded`, such as token ids, stay within their range."""
    highest = examples.max(axis=0)
    far = highest + _FAR * np.ptp(examples.astype(np.float32), axis=0)
    return np.where(is_unbounded, far, highest).astype(examples.dtype)


def _is_independent(run: Run, examples: np.ndarray, extreme: np.ndarray) -> bool:
    def beside(others: Any) -> Any:
        pairs = (run(np.stack(pair)) for pair in zip(examples, others, strict=True))
        return join_rows(jax.tree.map(lambda leaf: np.asarray(leaf)[:1], x) for x in pairs)

    alone = beside(examples)
    for others in (np.roll(examples, 1, axis=0), [extreme] * len(examples)):
        if not _agree(beside(others), alone, _SAME_SIZE):
            return False
    size = 4
    while size <= largest_foreign_batch(extreme.size):
        if not _agree(run(examples[np.arange(size) % len(examples)]), alone, _OTHER_SIZE):
            return False
        size *= 2
    return True


def _agree(found: Any, alone: Any, tolerance: float) -> bool:
    """`found` goes through the examples again and again."""
    for answers, expected in zip(jax.tree.leaves(found), jax.tree.leaves(alone), strict=True):
        expected = np.asarray(expected, np.float64)
        if answers.shape[1:] != expected.shape[1:]:
            return False
        spread = np.linalg.norm(expected.std(axis=0))
        allowed = tolerance * spread + _ROUNDING * np.linalg.norm(expected, axis=1).max()
        errors = np.asarray(answers) - expected[np.arange(len(answers)) % len(expected)]
        if np.isfinite(allowed) and not np.linalg.norm(errors, axis=1).max() <= allowed:
            return False
    return True
