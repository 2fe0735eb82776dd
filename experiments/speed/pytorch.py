"""Scoring and training in PyTorch: eager or compiled, and in float32 or bfloat16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from experiments.speed import pytorch_networks as networks
from experiments.speed.pytorch_networks import Weights
from experiments.speed.work import Case, Peer

Prepared = tuple[Callable[[], Any], Callable[[], Tensor]]
"""A timed run, and the output without noise that should equal bnnood's."""
Form = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Gives a function its precision, and compiles it or not."""

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
_N2 = 300
_BUNDL_DRAWS = 20
_FLOOR = 0.001


def prepare(work: str, case: Case, form: str, **setting: Any) -> Peer:
    def in_form(function: Callable[..., Any]) -> Callable[..., Any]:
        if "compiled" in form:
            function = torch.compile(function, dynamic=False)
        if "bfloat16" in form:
            function = torch.autocast(DEVICE.type, torch.bfloat16)(function)
        return function

    kind, _, variant = work.partition("_")
    tensors = _map(lambda x: torch.tensor(x, device=DEVICE), case)
    run, check = _KINDS[kind](variant, tensors, in_form, **setting)

    @torch.no_grad()
    def checked() -> np.ndarray:
        with torch.compiler.set_stance("force_eager"):  # Its shapes would be compiled anew.
            return check().double().cpu().numpy()

    before_training = checked()
    return Peer(run, lambda: before_training)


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


def _matmul(_: str, case: Case, in_form: Form) -> Prepared:
    matrix = case["matrix"]

    def run() -> None:
        for _ in range(case["count"]):
            (matrix @ matrix)[0, 0].item()

    return run, lambda: matrix[:4] @ matrix


def _score(
    variant: str, case: Case, in_form: Form, layout: str, batch: int, draws: int
) -> Prepared:
    posterior = Posterior(case["params"])
    is_tailored = variant == "tailored"
    network = in_form(
        partial(networks.lenet_draws, functional.elu_ if is_tailored else Tensor.relu_)
    )

    def scaled(images: Tensor) -> Tensor:
        x = _scaled(case, images, layout)
        if not is_tailored:
            return x
        grey = functional.layer_norm(x.mean(1, keepdim=True), x.shape[2:], eps=1e-4)
        return grey.to(memory_format=LAYOUTS[layout])

    @torch.inference_mode()
    def run() -> None:
        noise = torch.randn(_N2, len(posterior.mu), device=DEVICE)
        drawn = noise.mul_(functional.softplus(posterior.rho)).add_(posterior.mu).split(draws)
        groups = [_map(Tensor.contiguous, posterior.unpack(vectors)) for vectors in drawn]
        for images in case["input"].split(batch):
            x = scaled(images)
            outputs = [network(weights, x) for weights in groups]
            embeddings, logits = (torch.cat(parts) for parts in zip(*outputs, strict=True))
            logits.softmax(-1).mean(0).argmax(-1).cpu()
            for part in embeddings.transpose(0, 1).split(128 if DEVICE.type == "cuda" else 16):
                _arht(case, part, "eigvalsh").cpu()

    means = posterior.unpack(posterior.mu.expand(draws, -1))
    return run, lambda: network(means, scaled(case["input"][:4]))[1][-1]


def _statistic(_: str, case: Case, in_form: Form, solver: str, batch: int) -> Prepared:
    statistic = in_form(_arht)

    def run() -> None:
        for draws in case["draws"].split(batch):
            statistic(case, draws, solver).cpu()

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


def _train(name: str, case: Case, in_form: Form, layout: str, batch: int) -> Prepared:
    posterior = Posterior(case["params"])

    @in_form
    def draw(noise: Tensor) -> tuple[Tensor, Tensor]:
        scale = functional.softplus(posterior.rho)
        kl = ((scale.square() + posterior.mu.square() - 1) / 2 - scale.log()).sum()
        return torch.addcmul(posterior.mu, scale, noise), kl

    @in_form
    def network(vector: Tensor, images: Tensor) -> Tensor:
        return getattr(networks, name)(posterior.unpack(vector), images).float()

    def gradient() -> None:
        vector, kl = draw(torch.randn_like(posterior.mu))
        drawn = vector.detach().requires_grad_()
        for images, targets in zip(
            *(case[x].split(batch) for x in ("input", "target")), strict=True
        ):
            logits = network(drawn, _scaled(case, images, layout))
            loss = functional.cross_entropy(logits, targets, reduction="sum")
            (loss / len(case["input"])).backward()
        torch.autograd.backward([vector, case["kl_weight"] * kl], [drawn.grad, None])

    def check() -> Tensor:
        return network(posterior.mu, _scaled(case, case["input"][:4], layout))

    trained = [posterior.mu, posterior.rho, *_leaves(posterior.plain)]
    return _steps(gradient, trained, case["count"]), check


def _bundl(name: str, case: Case, in_form: Form, layout: str, batch: int) -> Prepared:
    kind = {"cnn-blstm": networks.CnnBlstm, "deepsoz": networks.DeepSoz}[name]
    network = kind(case["params"], LAYOUTS[layout])
    trunk = in_form(network.shared)
    head = in_form(lambda shared, draws: network.logits(shared, draws).float())

    def gradient() -> None:
        network.train()
        for clips, labels in zip(*(case[x].split(batch) for x in ("input", "label")), strict=True):
            shared = trunk(clips)
            with torch.no_grad():
                samples = head(shared, _BUNDL_DRAWS).sigmoid().clamp(_FLOOR, 1 - _FLOOR)
                entropy = torch.special.entr(samples) + torch.special.entr(1 - samples)
                given = labels.clamp(_FLOOR, 1 - _FLOOR)
                doubt = given * entropy.mean(0) / 0.6932 + (1 - given) * _FLOOR
                target = torch.lerp(given, samples.mean(0), doubt)
            loss = functional.binary_cross_entropy_with_logits(head(shared, 1)[0], target)
            (loss * len(clips) / len(case["input"])).backward()

    def check() -> Tensor:
        network.eval()
        return head(trunk(case["input"][:1]), 1)[0]

    return _steps(
        gradient, [*network.parameters(), *_leaves(network.weights)], case["count"]
    ), check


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
    return scaled.contiguous(memory_format=LAYOUTS[layout])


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
}
