"""What a network can be trained to do."""

import jax
import jax.numpy as jnp
import optax

from bnnood.nn.layers import Params
from bnnood.nn.networks import Network
from bnnood.nn.trained import Scaling, apply_scaled
from bnnood.runtime.binding import bind
from bnnood.training.augment import Augmentation, augment
from bnnood.training.objective import Batch, Objective, Predict, supervised, with_modes
from bnnood.training.variational import negative_log_likelihood

QUARTER_TURNS = 4


def predictor(network: Network, scaling: Scaling, augmentation: Augmentation | None) -> Predict:
    """Run `network` on weights already drawn, with augmentation and dropout in training."""
    return bind(_predict, scaling, network=network, augmentation=augmentation)


def classification(predict: Predict) -> Objective:
    """Cross-entropy against integer targets."""
    return supervised("classification", predict, optax.softmax_cross_entropy_with_integer_labels)


def rotation(predict: Predict) -> Objective:
    """Self-supervision for square images: tell by how many quarter turns each was rotated."""
    return with_modes("rotation", _rotation_losses, predict)


def regression(predict: Predict, noise: float = 1.0) -> Objective:
    """The negative log-likelihood of targets with Gaussian noise of a known scale."""
    return supervised(f"regression(noise={noise})", predict, bind(_gaussian_loss, noise=noise))


def _predict(
    scaling: Scaling,
    key: jax.Array,
    weights: Params,
    inputs: jax.Array,
    training: bool,
    *,
    network: Network,
    augmentation: Augmentation | None,
) -> jax.Array:
    augment_key, dropout_key = jax.random.split(key)
    x = inputs.astype(jnp.float32)
    if training and augmentation is not None:
        keys = jax.random.split(augment_key, len(x))
        x = jax.vmap(lambda key, image: augment(key, image, augmentation))(keys, x)
    plain = network.clone(variational=False, dropout=network.dropout if training else 0.0)
    return apply_scaled(scaling, weights, dropout_key, x, network=plain).logits


def _rotation_losses(
    predict: Predict, key: jax.Array, weights: Params, batch: Batch, *, training: bool
) -> jax.Array:
    turn_key, key = jax.random.split(key)
    images = batch["input"]
    turns = jax.random.randint(turn_key, (len(images),), 0, QUARTER_TURNS)
    every_turn = jnp.stack([jnp.rot90(images, k, (1, 2)) for k in range(QUARTER_TURNS)])
    turned = every_turn[turns, jnp.arange(len(images))]
    logits = predict(key, weights, turned, training)
    return jnp.asarray(optax.softmax_cross_entropy_with_integer_labels(logits, turns))


def _gaussian_loss(means: jax.Array, targets: jax.Array, *, noise: float) -> jax.Array:
    from numpyro.distributions import Normal  # Slow to import, and needed only here.

    return negative_log_likelihood(Normal(means, noise), targets.reshape(means.shape))
