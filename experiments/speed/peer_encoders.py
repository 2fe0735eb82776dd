"""DINOv2 in PyTorch and in ONNX Runtime, from decoded images or from JPEG files."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from experiments.speed.pytorch import DEVICE
from experiments.speed.pytorch_networks import Weights, by_head
from experiments.speed.work import INT8, PHOTOGRAPHS, WORK, Case, Peer, Task

Encoder = Callable[[np.ndarray], np.ndarray]


class Block(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        joined = {
            part: np.concatenate([weights[name][part] for name in ("query", "key", "value")], -1)
            for part in ("kernel", "bias")
        }
        self.project = _layer(joined)
        self.out = _layer(weights["out"])
        self.first_norm = _layer(weights["norm1"])
        self.second_norm = _layer(weights["norm2"])
        self.mlp = nn.Sequential(_layer(weights["fc1"]), nn.GELU(), _layer(weights["fc2"]))

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.first_norm(x)).chunk(3, -1)
        query, key, value = (by_head(part, 6) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


class Dinov2(nn.Module):
    """With the layer scales folded in and the positions resized once, as in bnnood."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.patches = _layer(weights["patches"])
        self.positions = nn.Parameter(torch.tensor(weights["positions"]))
        self.grid = math.isqrt(len(weights["positions"]))
        self.blocks = nn.Sequential(*(Block(_at(weights["blocks"], depth)) for depth in range(12)))
        self.norm = _layer(weights["norm"])

    def forward(self, pixels: Tensor) -> Tensor:
        grid = self.grid
        patches = pixels.reshape(-1, grid, 14, grid, 42).transpose(2, 3).reshape(-1, grid**2, 588)
        tokens = functional.pad(self.patches(patches), (0, 0, 1, 0)) + self.positions
        return self.norm(self.blocks(tokens)[:, 0])


def prepare(task: Task, case: Case, form: str, batch: int) -> Peer:
    model = Dinov2(case["params"]).eval().requires_grad_(False)
    side = WORK[task.work].side
    batch = min(batch, int(case["count"]))
    if form.startswith("ONNX"):
        encode = _in_onnx_runtime(model, batch, side, task.folder, form == INT8)
    else:
        encode = _in_pytorch(model, form)

    def run() -> np.ndarray:
        files = sorted((task.folder / PHOTOGRAPHS).glob("*.jpg"))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            images = (
                iter(case["input"])
                if "input" in case
                else threads.map(partial(_decode, side), files)
            )
            return np.concatenate([encode(_scaled(piece)) for piece in _batches(images, batch)])

    return Peer(run, run)


def _in_pytorch(model: nn.Module, form: str) -> Encoder:
    dtype = torch.bfloat16 if "bfloat16" in form else torch.float32
    network: Callable[[Tensor], Tensor] = model.to(DEVICE, dtype)
    if "compiled" in form:
        torch._inductor.config.freezing = True  # The weights are then packed once.
        network = torch.compile(network)

    @torch.no_grad()
    def encode(pixels: np.ndarray) -> np.ndarray:
        return network(torch.from_numpy(pixels).to(DEVICE, dtype)).float().cpu().numpy()

    return encode


def _in_onnx_runtime(
    model: nn.Module, batch: int, side: int, folder: Path, is_int8: bool
) -> Encoder:
    from onnxruntime.quantization import quantize_dynamic

    path = folder / f"{batch}.onnx"
    if not path.exists():
        example = torch.zeros(batch, side, side, 3)
        torch.onnx.export(model, (example,), path, input_names=["pixels"], dynamo=False)
    if is_int8:
        logging.disable(logging.WARNING)  # It lists every tensor that it leaves alone.
        quantised = path.with_stem("int8")
        quantize_dynamic(path, quantised, per_channel=True, reduce_range=True)
        path = quantised
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options)
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def _decode(side: int, path: Path) -> np.ndarray:
    """At reduced size where it can be, as bnnood does."""
    with Image.open(path) as image:
        image.draft(None, (3 * side, 3 * side))
        return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BICUBIC))


def _batches(images: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    while piece := list(islice(images, size)):
        yield np.stack(piece)


def _scaled(images: np.ndarray) -> np.ndarray:
    mean = 255 * np.array([0.485, 0.456, 0.406], np.float32)
    scale = 255 * np.array([0.229, 0.224, 0.225], np.float32)
    return (images - mean) / scale


def _at(blocks: Weights, depth: int) -> Weights:
    return {name: {part: x[depth] for part, x in layer.items()} for name, layer in blocks.items()}


def _layer(weights: Weights) -> nn.Module:
    layer: nn.Module
    if "kernel" in weights:
        layer = nn.Linear(*weights["kernel"].shape)
        weight = weights["kernel"].T
    else:
        layer = nn.LayerNorm(len(weights["scale"]), eps=1e-6)
        weight = weights["scale"]
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(weights["bias"])})
    return layer
