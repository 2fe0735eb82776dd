"""Inputs that no class claims."""

import jax

from bnnood.ood.views.view import Finding, Setting, Share, View


@jax.jit
def low_margin(nothing: dict, logits: jax.Array) -> Finding:
    """The energy of centred logits. Plain energy is constant if a model gives log-probabilities."""
    return Finding(logits.mean(axis=-1) - jax.nn.logsumexp(logits, axis=-1))


def _share(setting: Setting) -> Share:
    return Share(2.0 if setting.feature_kind == "network" and setting.has_classes else 0.0)


MARGIN = View(
    reason="no class claims it",
    vectors=lambda mean: mean.logits.mean(axis=1),
    share=_share,
    fit=lambda vectors, classes, whole: {},
    score=low_margin,
    state_type=dict,
)
