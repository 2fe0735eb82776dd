"""A result as a table, for a CSV or a frame."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from bnnood.ood.result import Result


def columns_of(result: "Result", flags: np.ndarray) -> dict[str, Any]:
    return {
        "id": result.id,
        "score": result.score,
        "p_value": result.p_value,
        "is_ood": flags,
        "prediction": result.prediction,
        "suspect": result.suspect,
        "reason": reasons_beside(result, flags),
    }


def reasons_beside(result: "Result", flags: np.ndarray) -> np.ndarray:
    """As `Result.reason`, but a flag always has one, however loose the level."""
    words = result.reason.copy()
    for row in np.flatnonzero(flags & (words == "")).tolist():
        words[row] = result.evidence.reason(row)
    return words
