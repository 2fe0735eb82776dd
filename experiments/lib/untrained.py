"""Networks and detectors with their initial weights, for timing: training changes no cost."""

from typing import Any

import jax
import numpy as np

from bnnood import Detector
from bnnood.data.conversion import Conversion
from bnnood.features.network import NetworkSource
from bnnood.nn.layers import initialise
from bnnood.nn.networks import LeNet, Network
from bnnood.nn.trained import TrainedNetwork, fit_scaling
from bnnood.ood.contract import Reference
from bnnood.ood.fitting.split import calibrate

CLASSES = 10


def random_images(rng: np.random.Generator, count: int, side: int = 32) -> np.ndarray:
    return rng.integers(0, 256, (count, side, side, 3), np.uint8)


def random_key(rng: np.random.Generator) -> jax.Array:
    return jax.random.key(rng.integers(2**31))


def untrained_network(network: Network, rng: np.random.Generator) -> TrainedNetwork:
    images = random_images(rng, 16)
    params = initialise(random_key(rng), network, np.float32(images[:1]))
    return TrainedNetwork(network, params, fit_scaling(images))


def untrained_lenet(
    method: str,
    rng: np.random.Generator,
    width: int = LeNet.width,
    changes: dict[str, Any] | None = None,
    **options: Any,
) -> Detector:
    network = LeNet(CLASSES, variational=True, width=width, **(changes or {}))
    trained = untrained_network(network, rng)
    images = random_images(rng, 5000)
    source = NetworkSource(
        conversion=Conversion("image", images.shape[1:]),
        classes=np.arange(CLASSES),
        architecture="lenet",
        trained=trained,
    )
    reference = Reference(images, np.arange(len(images)) % CLASSES, images[:500])
    return calibrate(random_key(rng), source, method, reference, images[:2], **options)
