"""Inputs that no class claims."""

import jax

from bnnood.ood.views.view import View


@jax.jit
def low_margin(nothing: dict, logits: jax.Array) -> jax.Array:
    """The energy of centred logits. Plain energy is constant if a model gives log-probabilities."""
    return logits.mean(axis=-1) - jax.nn.logsumexp(logits, axis=-1)


MARGIN = View(
    vectors=lambda mean: mean.logits.mean(axis=1),
    weight=lambda mean: 0.0 if mean.logits is None else 2.0,
    fit=lambda vectors, classes: {},
    score=low_margin,
    state_type=dict,
)
