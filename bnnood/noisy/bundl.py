"""The BUNDL loss (Shama and Venkataraman, arXiv 2410.19815).

The more uncertain a model is about an example, the further its target moves from the given label
to the model's own mean prediction.
"""

from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jax.typing import ArrayLike

from bnnood.runtime.checks import require_choice
from bnnood.runtime.errors import BnnoodError

FLOOR = 0.001
"""No sampled probability or label comes closer than this to 0 or 1."""
NOISES = ("over", "under", "both")
_LN2 = 0.6932  # As published, which keeps the uncertainty below 1.


@jax.jit
def bundl_uncertainty(samples: ArrayLike) -> jax.Array:
    """The expected entropy of MC-dropout probabilities `(draws, ...)`, from 0 to 1. No gradient.

    >>> round(float(bundl_uncertainty(jnp.array([0.2, 0.4, 0.6, 0.8]))), 4)
    0.8464
    """
    clipped = _clip(samples)
    return jnp.mean(entr(clipped) + entr(1 - clipped), axis=0) / _LN2


def bundl_loss(
    logits: ArrayLike,
    labels: ArrayLike,
    samples: ArrayLike,
    noise: str = "over",
    *,
    uncertainty: ArrayLike | None = None,
) -> jax.Array:
    """Binary cross-entropy against a corrected label, which carries no gradient.

    With the smoothed label g, the mean sample m and `t(z) = z m + (1 - z) g`, the target is
    `g t(z1) + (1 - g) t(z0)`. A doubted side has z = `bundl_uncertainty(samples)`, and a trusted
    side 0.001.

    Args:
        logits: Log-odds of class 1, of any shape.
        labels: The given labels, 0 or 1, of the same shape.
        samples: Probabilities from MC dropout, of shape `(draws, *logits.shape)`.
        noise: "over" doubts labels of 1, "under" labels of 0, and "both" all.
        uncertainty: Replaces both z1 and z0. With 0 the loss is cross-entropy on g.

    Returns:
        One loss for each logit.

    >>> samples = jnp.array([0.2, 0.4, 0.6, 0.8])
    >>> round(float(bundl_loss(jnp.log(0.7 / 0.3), 1, samples)), 4)
    0.715
    """
    require_choice("noise", noise, NOISES)
    logits, labels, samples = map(jnp.asarray, (logits, labels, samples))
    _require_shapes(logits, labels, samples, logits.shape)
    _require_range("labels", labels, 1)
    return _binary_loss(logits, labels, samples, noise, _checked(uncertainty))


def bundl_multiclass_loss(
    logits: ArrayLike,
    labels: ArrayLike,
    samples: ArrayLike,
    *,
    uncertainty: ArrayLike | None = None,
) -> jax.Array:
    """Cross-entropy against `z m + (1 - z) g`, with z the samples' mean entropy over ln K.

    `logits` are `(..., K)`, `labels` are class indices `(...)`, and `samples` are probabilities
    `(draws, ..., K)`. `uncertainty` replaces z. The result has one loss for each label.
    """
    logits, labels, samples = map(jnp.asarray, (logits, labels, samples))
    if logits.ndim == 0 or logits.shape[-1] < 2:
        raise BnnoodError("Give two or more logits an example, or use bundl_loss for one.")
    _require_shapes(logits, labels, samples, logits.shape[:-1])
    _require_range("labels", labels, logits.shape[-1] - 1)
    given = jax.nn.one_hot(labels, logits.shape[-1])
    return corrected_cross_entropy(logits, given, samples, _checked(uncertainty))


def smooth(labels: jax.Array) -> jax.Array:
    return jnp.clip(labels.astype(jnp.float32), FLOOR, 1 - FLOOR)


@partial(jax.jit, static_argnames="noise")
def _binary_loss(
    logits: jax.Array, labels: jax.Array, samples: jax.Array, noise: str, override: Any
) -> jax.Array:
    given = smooth(labels)
    doubt = bundl_uncertainty(samples)
    on_ones = FLOOR if noise == "under" else doubt
    on_zeros = FLOOR if noise == "over" else doubt
    z = given * on_ones + (1 - given) * on_zeros if override is None else override
    target = jax.lax.stop_gradient(z * _clip(samples).mean(axis=0) + (1 - z) * given)
    chex.assert_equal_shape([logits, target])
    return jnp.asarray(optax.sigmoid_binary_cross_entropy(logits, target))


@jax.jit
def corrected_cross_entropy(
    logits: jax.Array, given: jax.Array, samples: jax.Array, override: Any = None
) -> jax.Array:
    """As `bundl_multiclass_loss`, with each label as a probability for each class."""
    classes = logits.shape[-1]
    floor = FLOOR / (classes - 1)
    given = jnp.clip(given, floor, 1 - FLOOR)
    clipped = jnp.clip(samples, floor, 1 - FLOOR)
    clipped /= clipped.sum(axis=-1, keepdims=True)
    doubt = entr(clipped).sum(axis=-1).mean(axis=0) / jnp.log(classes)
    z = doubt if override is None else override
    target = z[..., None] * clipped.mean(axis=0) + (1 - z[..., None]) * given
    return jnp.asarray(optax.softmax_cross_entropy(logits, jax.lax.stop_gradient(target)))


def _clip(samples: ArrayLike) -> jax.Array:
    return jnp.clip(jax.lax.stop_gradient(jnp.asarray(samples)), FLOOR, 1 - FLOOR)


def _checked(uncertainty: ArrayLike | None) -> jax.Array | None:
    if uncertainty is None:
        return None
    _require_range("uncertainty", jnp.asarray(uncertainty), 1)
    return jnp.asarray(uncertainty, jnp.float32)


def _require_shapes(
    logits: jax.Array, labels: jax.Array, samples: jax.Array, label_shape: tuple[int, ...]
) -> None:
    has_draws = samples.ndim > logits.ndim and samples.shape[0] > 0
    if labels.shape != label_shape or samples.shape[1:] != logits.shape or not has_draws:
        raise BnnoodError(
            f"Logits of shape {logits.shape} need labels of shape {label_shape} and samples of "
            f"shape {('draws', *logits.shape)}, but got {labels.shape} and {samples.shape}."
        )
    _require_range("samples (probabilities, not logits)", samples, 1)


def _require_range(name: str, values: jax.Array, most: int) -> None:
    """Values can be checked only outside `jit`."""
    inside = jnp.all((values >= 0) & (values <= most))
    if not isinstance(inside, jax.core.Tracer) and not inside:
        raise BnnoodError(f"The {name} must lie between 0 and {most}.")
