"""The other libraries' side, with the settings among which each may choose its fastest."""

import itertools
from typing import Any

import torch
from sklearn.neighbors import NearestNeighbors
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from experiments.lib.tables import Row
from experiments.speed import peer_encoders, pytorch
from experiments.speed.work import EAGER, Case, Peer, Task

_CHOICES: dict[str, dict[str, Any]] = {
    "score": {"layout": pytorch.LAYOUTS, "batch": (32, 128), "draws": (1, 4, 10)},
    "statistic": {"solver": ("eigh", "eigvalsh"), "batch": (16, 128, 1024)},
    "train": {"layout": pytorch.LAYOUTS, "batch": (32, 64, 128)},
    "bundl": {"layout": pytorch.LAYOUTS, "batch": (2, 8)},
    "dinov2": {"batch": (1, 4, 16, 256) if pytorch.DEVICE.type == "cuda" else (1, 4, 16)},
}


def settings(work: str) -> list[Row]:
    choices = _CHOICES.get(work.partition("_")[0], {})
    return [dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())]


def prepare(task: Task, case: Case, form: str, setting: Row) -> Peer:
    is_gpu = pytorch.DEVICE.type == "cuda"
    torch.set_float32_matmul_precision("high" if is_gpu else "highest")  # As in JAX.
    if task.work == "row":
        return _nearest_neighbours(case)
    if task.work.startswith(("dinov2", "jpeg")):
        return peer_encoders.prepare(task, case, form, **setting)
    return pytorch.prepare(task.work, case, form, **setting)


def flops(task: Task, case: Case, form: str, setting: Row) -> float | None:
    """The matrix arithmetic in one unit of the work, as eager PyTorch does it."""
    if form != EAGER:
        return None
    run = prepare(task, case, form, setting).run
    # The counter cannot see into the fused LSTM and attention.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with unfused, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops() / int(case["count"])


def _nearest_neighbours(case: Case) -> Peer:
    index = NearestNeighbors(n_neighbors=5).fit(case["bank"])
    return Peer(lambda: [index.kneighbors(row[None]) for row in case["input"]])
