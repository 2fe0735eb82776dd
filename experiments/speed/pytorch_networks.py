"""bnnood's networks in PyTorch, on weights that keep their names and layouts from Flax."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Any]
_DROPOUT = 0.2


def dense(layer: Weights, x: Tensor) -> Tensor:
    return functional.linear(x, layer["kernel"].T, layer["bias"])


def conv(layer: Weights, x: Tensor, padding: int = 0) -> Tensor:
    return functional.conv2d(x, layer["kernel"].permute(3, 2, 0, 1), layer["bias"], padding=padding)


def layer_norm(layer: Weights, x: Tensor, epsilon: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], layer["scale"], layer["bias"], epsilon)


def lenet(weights: Weights, x: Tensor) -> Tensor:
    for name in ("conv0", "conv1"):
        x = functional.max_pool2d(conv(weights[name], x), 2).relu_()
    x = dense(weights["dense0"], x.permute(0, 2, 3, 1).flatten(1)).relu_()
    return dense(weights["head"], dense(weights["dense1"], x).relu_())


def lenet_draws(
    activate: Callable[[Tensor], Tensor], weights: Weights, x: Tensor
) -> tuple[Tensor, Tensor]:
    """Embeddings and logits for several draws at once, which lie on the weights' first axis."""
    draws = len(weights["head"]["bias"])
    for name, groups in (("conv0", 1), ("conv1", draws)):
        kernel = weights[name]["kernel"].permute(0, 4, 3, 1, 2).flatten(0, 1)
        x = functional.conv2d(x, kernel, weights[name]["bias"].flatten(), groups=groups)
        x = activate(functional.max_pool2d(x, 2))
    x = x.unflatten(1, (draws, -1)).permute(1, 0, 3, 4, 2).flatten(2)
    for name in ("dense0", "dense1"):
        x = activate(torch.baddbmm(weights[name]["bias"][:, None], x, weights[name]["kernel"]))
    return x, torch.baddbmm(weights["head"]["bias"][:, None], x, weights["head"]["kernel"])


def cnn(weights: Weights, x: Tensor) -> Tensor:
    def finish(x: Tensor, index: int) -> Tensor:
        norm = weights[f"norm{index}"]
        return functional.group_norm(x, 1, norm["scale"], norm["bias"], 1e-2).relu_()

    for index in range(3):
        x = finish(functional.max_pool2d(conv(weights[f"conv{index}"], x, 1), 2), index)
    for index in (3, 4):
        x = x + finish(conv(weights[f"conv{index}"], x, 1), index)
    return dense(weights["head"], dense(weights["dense0"], x.mean((2, 3))).relu_())


class SeizureNetwork(nn.Module):
    """Like bnnood's, it shares between draws all that precedes the first dropout."""

    def __init__(self, params: Weights, layout: torch.memory_format) -> None:
        super().__init__()
        self.weights, self.layout = params["trunk"] | params["head"], layout
        recurrent = sorted(name for name in self.weights if name.startswith("lstm"))
        self.lstms = nn.Sequential(*(_lstm(self.weights.pop(name)) for name in recurrent))

    def shared(self, clips: Tensor) -> Any:
        raise NotImplementedError

    def logits(self, shared: Any, draws: int) -> Tensor:
        """Of shape `(draws, clips, seconds)`."""
        raise NotImplementedError

    def drop(self, x: Tensor) -> Tensor:
        return functional.dropout(x, _DROPOUT, self.training)


class CnnBlstm(SeizureNetwork):
    def shared(self, clips: Tensor) -> Tensor:
        x = clips.flatten(0, 1)[:, :, None].contiguous(memory_format=self.layout)
        for name in (f"{block}{half}" for block in range(4) for half in "ab"):
            layer, norm = self.weights[f"conv{name}"], self.weights[f"norm{name}"]
            kernel = layer["kernel"].permute(2, 1, 0)[:, :, None]
            x = functional.leaky_relu(functional.conv2d(x, kernel, layer["bias"], padding=(0, 1)))
            frozen = norm["mean"].detach(), norm["variance"].detach()
            x = functional.batch_norm(x, *frozen, norm["scale"], norm["bias"])
            x = functional.max_pool2d(x, (1, 2)) if name.endswith("b") else x
        x = x.mean((2, 3)).unflatten(0, clips.shape[:2])
        for lstm in self.lstms:
            x = lstm(x)[0]
        return x

    def logits(self, shared: Tensor, draws: int) -> Tensor:
        return dense(self.weights["output"], self.drop(shared.expand(draws, *shared.shape)))[..., 0]


class DeepSoz(SeizureNetwork):
    def shared(self, clips: Tensor) -> tuple[Tensor, ...]:
        tokens = functional.pad(clips, (0, 0, 0, 1)) + self.weights["embedding"]
        asking = tokens[:, :, -1:]
        query, key, value = (
            by_head(dense(self.weights[name], x), 8)
            for name, x in (("query", asking), ("key", tokens), ("value", tokens))
        )
        return asking[:, :, 0], (query @ key.mT / key.shape[-1] ** 0.5).softmax(-1), value

    def logits(self, shared: tuple[Tensor, ...], draws: int) -> Tensor:
        (asking, attention, value), weights = shared, self.weights
        attended = self.drop(attention.expand(-1, -1, -1, draws, -1)) @ value
        x = asking + self.drop(dense(weights["attended"], attended.movedim(3, 0).flatten(3)))
        x = layer_norm(weights["norm0"], x, 1e-5)
        hidden = self.drop(dense(weights["dense0"], x).relu_())
        x = layer_norm(weights["norm1"], x + self.drop(dense(weights["dense1"], hidden)), 1e-5)
        hidden = self.lstms[0](x.flatten(0, 1))[0]
        return dense(weights["output"], hidden)[..., 0].unflatten(0, (draws, -1))


def by_head(x: Tensor, count: int) -> Tensor:
    return x.unflatten(-1, (count, -1)).transpose(-2, -3)


def _lstm(layer: Weights) -> nn.LSTM:
    kernel, bias = layer["input"]["kernel"], layer["input"]["bias"]
    width = layer["kernel"].shape[1]
    lstm = nn.LSTM(len(kernel), width, batch_first=True, bidirectional=True, device=kernel.device)
    state = {}
    for way, suffix in enumerate(("l0", "l0_reverse")):
        state[f"weight_ih_{suffix}"] = kernel.chunk(2, 1)[way].T
        state[f"weight_hh_{suffix}"] = layer["kernel"][way].T
        state[f"bias_ih_{suffix}"] = bias.chunk(2)[way]
        state[f"bias_hh_{suffix}"] = bias.new_zeros(4 * width)
    lstm.load_state_dict(state)
    return lstm
