"""Each architecture, written once and usable as Bayesian, dropout or plain.

They take any leading batch axes. None uses batch statistics, so an input's output never depends
on its neighbours, in training or after it.
"""

import dataclasses
from typing import Any, ClassVar

import flax.linen as nn
import jax

from bnnood.nn.layers import Conv, Dense, VariationalConv, VariationalDense
from bnnood.nn.pooling import SPATIAL, channel_statistics
from bnnood.nn.sampler import Output
from bnnood.runtime.backend import materialise
from bnnood.runtime.storage import with_tuples

FIRST_CONV = "conv0"
ACTIVATIONS = {"relu": nn.relu, "elu": nn.elu, "tanh": nn.tanh}
_LEAST_VARIANCE = 1e-4
"""Keeps a blank image from being divided by zero."""


class Network(nn.Module):
    outputs: int
    """The number of logits. With 0 there is an embedding only."""
    variational: bool = False
    dropout: float = 0.0
    """With a rate above 0, every call draws masks from the "dropout" stream."""
    rho0: float = -6.0
    mu0: float | None = None
    activation: str = "relu"
    """A name in `ACTIVATIONS`."""
    grey: bool = False
    """Average an image's channels first."""
    standardised: bool = False
    """Give each image a mean of 0 and a variance of 1 first."""
    patch_size: ClassVar[int | None] = None
    """The side of the first convolution's kernel."""

    def dense(self, features: int, name: str) -> nn.Module:
        if self.variational:
            return VariationalDense(features, rho0=self.rho0, mu0=self.mu0, name=name)
        return Dense(features, name=name)

    def conv(self, features: int, name: str, **geometry: Any) -> nn.Module:
        # "SAME" would pad a strided convolution on one side only.
        geometry = {"padding": 1} | geometry
        if self.variational:
            return VariationalConv(features, rho0=self.rho0, mu0=self.mu0, name=name, **geometry)
        return Conv(features, name=name, **geometry)

    def prepare(self, images: jax.Array) -> jax.Array:
        if self.grey:
            images = images.mean(axis=-1, keepdims=True)
        if self.standardised:
            axes = (*SPATIAL, -1)
            images = nn.standardize(images, axes, epsilon=_LEAST_VARIANCE)
        return images

    def activate(self, x: jax.Array) -> jax.Array:
        return ACTIVATIONS[self.activation](x)

    def drop(self, x: jax.Array) -> jax.Array:
        return nn.Dropout(self.dropout, deterministic=False)(x)

    def finish(self, embedding: jax.Array, maps: list[jax.Array]) -> Output:
        logits = self.dense(self.outputs, "head")(self.drop(embedding)) if self.outputs else None
        return Output(embedding, logits, channel_statistics(maps))


class Linear(Network):
    """A head on embeddings, which pass through unchanged."""

    @nn.compact
    def __call__(self, x: jax.Array) -> Output:
        return self.finish(x, [])


class MLP(Network):
    """For vectors."""

    widths: tuple[int, ...] = (256, 128)

    @nn.compact
    def __call__(self, x: jax.Array) -> Output:
        for index, width in enumerate(self.widths):
            x = self.activate(self.dense(width, f"dense{index}")(self.drop(x) if index else x))
        return self.finish(x, [])


class LeNet(Network):
    """LeNet-5, for 32 x 32 images."""

    width: int = 84
    side: ClassVar[int] = 32
    patch_size = 5

    @nn.compact
    def __call__(self, x: jax.Array) -> Output:
        x = self.prepare(x)
        maps = []
        for index, features in enumerate((6, 16)):
            layer = self.conv(features, f"conv{index}", kernel_size=5, padding=0, pooled=True)
            x = layer(x)
            if index:  # Fused with the change of layout, an ELU is not vectorised.
                x = materialise(x.reshape(*x.shape[:-3], -1)).reshape(x.shape)
            x = self.activate(x)
            maps.append(x)
        x = x.reshape(*x.shape[:-3], -1)
        x = self.activate(self.dense(120, "dense0")(self.drop(x)))
        x = self.activate(self.dense(self.width, "dense1")(self.drop(x)))
        return self.finish(x, maps)


class CNN(Network):
    """Three pooled convolutions and two residual ones, sized for minutes of training on a CPU."""

    channels: tuple[int, ...] = (24, 48, 96)
    width: int = 128
    patch_size = 3

    @nn.compact
    def __call__(self, x: jax.Array) -> Output:
        x = self.prepare(x)
        maps = []
        for index, features in enumerate(self.channels):
            x = self.conv(features, f"conv{index}", pooled=True)(x)
            maps.append(self.activate(x))
            x = self.activate(_normalise(x, f"norm{index}"))
        for index in (len(maps), len(maps) + 1):
            residual = self.conv(x.shape[-1], f"conv{index}")(x)
            x = x + self.activate(_normalise(residual, f"norm{index}"))
        pooled = self.drop(x.mean(SPATIAL))
        return self.finish(self.activate(self.dense(self.width, "dense0")(pooled)), maps)


class ResNet18(Network):
    """The form for small images, with a 3 x 3 stem, and layer norm in place of batch norm."""

    patch_size = 3

    @nn.compact
    def __call__(self, x: jax.Array) -> Output:
        x = self.conv(64, FIRST_CONV)(self.prepare(x))
        maps = [self.activate(x)]
        x = self.activate(_normalise(x, "norm0"))
        for stage, features in enumerate((64, 128, 256, 512)):
            x = self._block(x, features, 2 if stage else 1, f"stage{stage}a")
            x = self._block(x, features, 1, f"stage{stage}b")
            maps.append(x)
            x = self.drop(x) if stage == 2 else x
        return self.finish(x.mean(SPATIAL), maps[:-1])

    def _block(self, x: jax.Array, features: int, stride: int, name: str) -> jax.Array:
        y = self.conv(features, f"{name}_conv0", strides=stride)(x)
        y = self.conv(features, f"{name}_conv1")(self.activate(_normalise(y, f"{name}_norm0")))
        if stride > 1:
            x = self.conv(features, f"{name}_shortcut", kernel_size=1, strides=stride, padding=0)(x)
        return self.activate(x + _normalise(y, f"{name}_norm1"))


IMAGE_NETWORKS: dict[str, type[Network]] = {"cnn": CNN, "lenet": LeNet, "resnet18": ResNet18}
VECTOR_NETWORKS: dict[str, type[Network]] = {"linear": Linear, "mlp": MLP}
NETWORKS = IMAGE_NETWORKS | VECTOR_NETWORKS
_IMPLIED: dict[str, Any] = {"activation": "relu", "grey": False, "standardised": False}
"""What a description means by leaving these out. Checkpoints are recognised by that description."""


def describe_network(network: Network) -> dict[str, Any]:
    """The network as JSON, with its settings spelled out so that defaults may change."""
    name = next(name for name, kind in NETWORKS.items() if type(network) is kind)
    fields = {field.name for field in dataclasses.fields(network)} - {"parent", "name"}
    settings = {field: getattr(network, field) for field in sorted(fields)}
    spelled_out = (item for item in settings.items() if item not in _IMPLIED.items())
    return {"name": name} | dict(spelled_out)


def rebuild_network(description: dict[str, Any]) -> Network:
    fields = _IMPLIED | with_tuples(description)
    return NETWORKS[fields.pop("name")](**fields)


def _normalise(x: jax.Array, name: str) -> jax.Array:
    return nn.LayerNorm(epsilon=1e-2, reduction_axes=(-3, -2, -1), name=name)(x)
