"""Conformal p-values (Bates et al., arXiv 2104.08279)."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


def conformal_p_values(scores: ArrayLike, calibration_scores: ArrayLike) -> Any:
    """The chance that an ordinary input scores at least as high.

        p = (1 + #{calibration score >= score}) / (n + 1)

    If an input and the n calibration inputs are exchangeable, then P(p <= level) <= level. A tie
    counts against the flag. It works under `jit` and `vmap`; being a count, it has no gradient.

    Args:
        scores: Of any shape. Higher is more unusual.
        calibration_scores: `(n,)`, of ordinary inputs that the score was not fitted on.

    Returns:
        The shape of `scores`: a JAX array if either argument is one, and else NumPy's float64.

    >>> conformal_p_values(np.array([0.0, 2.0, 9.0]), np.array([1.0, 2.0, 3.0]))
    array([1.  , 0.75, 0.25])
    """
    on_device = isinstance(scores, jax.Array) or isinstance(calibration_scores, jax.Array)
    library: Any = jnp if on_device else np
    calibration = library.asarray(calibration_scores)
    chex.assert_rank(calibration, 1)
    lower = library.searchsorted(library.sort(calibration), library.asarray(scores), side="left")
    as_high = len(calibration) - lower
    return (1 + as_high) / (len(calibration) + 1)
