"""Scores from the logits alone."""

from collections.abc import Callable

import jax
import numpy as np

from bnnood.nn.sampler import Model, Output
from bnnood.ood.contract import DrawKeys, Method, Reference, fix_keys, logit_count
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.uncertainty import free_energy, log_doubt, mutual_information, predictive_entropy

DRAWS = 20


def fit(key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS) -> DrawKeys:
    state = DrawKeys(fix_keys(key, model, draws))
    logit_count(model, state, reference)  # It refuses a model without logits.
    return state


def fit_disagreement(
    key: jax.Array, model: Model, reference: Reference, draws: int = DRAWS
) -> DrawKeys:
    state = fit(key, model, reference, draws)
    if not model.stochastic:
        raise BnnoodError("This method needs a model whose draws differ. Use `entropy`.")
    return state


def method_for(measure: Callable[[np.ndarray], jax.Array]) -> Method:
    """From a measure of logits of shape `(inputs, draws, classes)`."""

    def score(state: DrawKeys, draws: Output) -> np.ndarray:
        return map_tiles(measure, draws.logits)

    return Method(fit, score, state_type=DrawKeys)


ENTROPY = method_for(predictive_entropy)
MAX_PROBABILITY = method_for(log_doubt)
MUTUAL_INFORMATION = method_for(mutual_information)._replace(fit=fit_disagreement)
ENERGY = method_for(free_energy)
