"""PyTorch's side, in eager mode, with the settings among which it may choose its fastest."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from experiments.lib.tables import Row
from experiments.speed import pytorch_networks as networks
from experiments.speed.pytorch_networks import Weights
from experiments.speed.work import Case

Prepared = tuple[Callable[[], Any], Callable[[], Tensor]]
"""A timed run, and the output without noise that should equal bnnood's."""

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
_CHOICES: dict[str, dict[str, Any]] = {
    "matmul": {},
    "score_paper": {"layout": _LAYOUTS, "batch": (32, 256), "draws": (1, 4, 10)},
    "statistic": {"solver": ("eigh", "eigvalsh"), "batch": (16, 128, 1024)},
    "train": {"layout": _LAYOUTS, "batch": (32, 64, 128)},
    "bundl": {"layout": _LAYOUTS, "batch": (2, 8)},
    "dinov2": {"batch": (1, 4, 16, 256)},
}
_N2, _BUNDL_DRAWS, _FLOOR = 300, 20, 0.001


def settings(name: str) -> list[Row]:
    choices = _CHOICES.get(name, _CHOICES.get(name.partition("_")[0], {}))
    return [dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())]


def prepare(name: str, case: Case, **setting: Any) -> Prepared:
    torch.set_float32_matmul_precision("high" if DEVICE.type == "cuda" else "highest")  # As JAX.
    kind, _, variant = name.partition("_")
    return _KINDS[kind](variant, _map(lambda x: torch.tensor(x, device=DEVICE), case), **setting)


def examine(name: str, case: Case, setting: Row) -> Row:
    """How far the output is from bnnood's, and the matrix arithmetic in one unit of the work."""
    run, check = prepare(name, case, **setting)
    with torch.no_grad():
        gap = np.abs(check().cpu().numpy() - case["expected"]).max()
    # The counter cannot see into the fused LSTM and attention.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with unfused, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        run()
    flops = counter.get_total_flops() / int(case["count"])
    return {"difference": float(gap / np.abs(case["expected"]).max()), "flops": flops}


class Posterior:
    """All means in one vector and all rhos in another, so that a draw is a few operations."""

    def __init__(self, params: Weights) -> None:
        pairs = [(layer, name) for layer, own in params.items() for name in own]
        self.names = [(layer, name[:-3]) for layer, name in pairs if name.endswith("_mu")]
        self.shapes = [params[layer][f"{name}_mu"].shape for layer, name in self.names]
        self.mu, self.rho = (
            torch.cat([params[layer][name + part].flatten() for layer, name in self.names])
            for part in ("_mu", "_rho")
        )
        self.plain = {layer: own for layer, own in params.items() if "scale" in own}

    def unpack(self, vector: Tensor) -> Weights:
        weights: Weights = {layer: {} for layer, _ in self.names}
        parts = vector.split([shape.numel() for shape in self.shapes], -1)
        for (layer, name), shape, part in zip(self.names, self.shapes, parts, strict=True):
            weights[layer][name] = part.unflatten(-1, shape)
        return weights | self.plain


def _matmul(_: str, case: Case) -> Prepared:
    matrix = case["matrix"]

    def run() -> None:
        for _ in range(case["count"]):
            (matrix @ matrix)[0, 0].item()

    return run, lambda: matrix[:4] @ matrix


def _score(_: str, case: Case, layout: str, batch: int, draws: int) -> Prepared:
    posterior = Posterior(case["params"])

    @torch.inference_mode()
    def run() -> None:
        noise = torch.randn(_N2, len(posterior.mu), device=DEVICE)
        drawn = noise.mul_(functional.softplus(posterior.rho)).add_(posterior.mu).split(draws)
        groups = [_map(Tensor.contiguous, posterior.unpack(vectors)) for vectors in drawn]
        for images in case["input"].split(batch):
            x = _scaled(case, images, layout)
            outputs = [networks.lenet_draws(weights, x) for weights in groups]
            embeddings, logits = (torch.cat(parts) for parts in zip(*outputs, strict=True))
            logits.softmax(-1).mean(0).argmax(-1).cpu()
            for part in embeddings.transpose(0, 1).split(128 if DEVICE.type == "cuda" else 16):
                _arht(case, part, "eigvalsh").cpu()

    means = posterior.unpack(posterior.mu.expand(draws, -1))
    return run, lambda: networks.lenet_draws(means, _scaled(case, case["input"][:4], layout))[1][-1]


def _statistic(_: str, case: Case, solver: str, batch: int) -> Prepared:
    def run() -> None:
        for draws in case["draws"].split(batch):
            _arht(case, draws, solver).cpu()

    return run, lambda: _arht(case, case["draws"][:4], solver)


def _arht(case: Case, draws: Tensor, solver: str) -> Tensor:
    (_, n2, width), reference, ridges = draws.shape, case["reference"], case["ridges"]
    n1, centred = reference["size"], draws.to(torch.float64, copy=True)
    mean = centred.mean(1)
    centred -= mean[:, None]
    pooled = torch.baddbmm(reference["scatter"], centred.mT, centred).div_(n1 + n2 - 2)
    shift, aspect = (reference["mean"] - mean)[..., None], width / (n1 + n2 - 2)
    values, axes = torch.linalg.eigh(pooled) if solver == "eigh" else (None, None)
    values = (torch.linalg.eigvalsh(pooled) if values is None else values)[..., None]
    kept = values / (values + ridges)
    slack = 1 - aspect * kept.mean(1)
    theta1, theta2 = kept.mean(1) / slack, (kept.square().mean(1) - aspect * kept.mean(1) ** 2)
    theta2 = theta2 / slack**4
    gain = (1 / (values + ridges)).mean(1) + theta1
    gain += (1 + aspect * theta1) * (values.mean(1) - ridges * theta1)
    best = (gain / theta2.sqrt()).argmax(1, keepdim=True)
    if axes is None:
        pooled.diagonal(0, 1, 2).add_(ridges[best])
        white = torch.linalg.solve_triangular(torch.linalg.cholesky(pooled), shift, upper=False)
    else:
        white = axes.mT @ shift / (values + ridges[best][..., None]).sqrt()
    excess = n1 * n2 / (n1 + n2) * white.square().sum(1) / width - theta1.gather(1, best)
    return (width**0.5 * excess / (2 * theta2.gather(1, best)).sqrt())[:, 0]


def _train(name: str, case: Case, layout: str, batch: int) -> Prepared:
    posterior, network = Posterior(case["params"]), getattr(networks, name)

    def gradient() -> None:
        scale = functional.softplus(posterior.rho)
        vector = torch.addcmul(posterior.mu, scale, torch.randn_like(scale))
        drawn = vector.detach().requires_grad_()
        for images, targets in zip(
            *(case[x].split(batch) for x in ("input", "target")), strict=True
        ):
            logits = network(posterior.unpack(drawn), _scaled(case, images, layout))
            loss = functional.cross_entropy(logits, targets, reduction="sum")
            (loss / len(case["input"])).backward()
        kl = ((scale.square() + posterior.mu.square() - 1) / 2 - scale.log()).sum()
        torch.autograd.backward([vector, case["kl_weight"] * kl], [drawn.grad, None])

    def check() -> Tensor:
        return network(posterior.unpack(posterior.mu), _scaled(case, case["input"][:4], layout))

    trained = [posterior.mu, posterior.rho, *_leaves(posterior.plain)]
    return _steps(gradient, trained, case["count"]), check


def _bundl(name: str, case: Case, layout: str, batch: int) -> Prepared:
    kind = {"cnn-blstm": networks.CnnBlstm, "deepsoz": networks.DeepSoz}[name]
    network = kind(case["params"], _LAYOUTS[layout])

    def gradient() -> None:
        network.train()
        for clips, labels in zip(*(case[x].split(batch) for x in ("input", "label")), strict=True):
            shared = network.shared(clips)
            with torch.no_grad():
                samples = network.logits(shared, _BUNDL_DRAWS).sigmoid().clamp(_FLOOR, 1 - _FLOOR)
                entropy = torch.special.entr(samples) + torch.special.entr(1 - samples)
                given = labels.clamp(_FLOOR, 1 - _FLOOR)
                doubt = given * entropy.mean(0) / 0.6932 + (1 - given) * _FLOOR
                target = torch.lerp(given, samples.mean(0), doubt)
            loss = functional.binary_cross_entropy_with_logits(network.logits(shared, 1)[0], target)
            (loss * len(clips) / len(case["input"])).backward()

    def check() -> Tensor:
        return network.eval().logits(network.shared(case["input"][:1]), 1)[0]

    return _steps(
        gradient, [*network.parameters(), *_leaves(network.weights)], case["count"]
    ), check


def _dinov2(_: str, case: Case, batch: int) -> Prepared:
    @torch.inference_mode()
    def encode(images: Tensor) -> Tensor:
        parts = [networks.dinov2(case["params"], x.float()) for x in images.split(batch)]
        return torch.cat(parts).cpu()

    return partial(encode, case["input"]), partial(encode, case["input"][:4])


def _steps(gradient: Callable[[], None], trained: list[Tensor], count: int) -> Callable[[], None]:
    optimizer = torch.optim.AdamW([x.requires_grad_() for x in trained], 1e-4, fused=True)

    def run() -> None:
        for _ in range(count):
            optimizer.zero_grad()
            gradient()
            torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
            optimizer.step()
        trained[0].sum().item()

    return run


def _scaled(case: Case, images: Tensor, layout: str) -> Tensor:
    scaled = ((images - case["centre"]) / case["scale"]).permute(0, 3, 1, 2)
    return scaled.contiguous(memory_format=_LAYOUTS[layout])


def _map(function: Callable[[Any], Any], tree: Any) -> Any:
    return (
        {k: _map(function, v) for k, v in tree.items()}
        if isinstance(tree, dict)
        else function(tree)
    )


def _leaves(tree: Any) -> list[Tensor]:
    return (
        [x for part in tree.values() for x in _leaves(part)] if isinstance(tree, dict) else [tree]
    )


_KINDS: dict[str, Callable[..., Prepared]] = {
    "matmul": _matmul,
    "score": _score,
    "statistic": _statistic,
    "train": _train,
    "bundl": _bundl,
    "dinov2": _dinov2,
}
