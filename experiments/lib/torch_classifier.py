"""Somebody else's classifier: a small CNN that is built and trained in plain PyTorch."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import atomic_path

_BATCH = 128
_MOST_SHIFT = 2


class Classifier(nn.Module):
    def __init__(self, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*map(_block, (3, *widths), widths))
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(widths[-1], classes)

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        return self.pool(self.blocks(images))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.embed(images))


def as_tensor(images: np.ndarray) -> torch.Tensor:
    """From bytes with their channels last."""
    return (torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25


def trained_classifier(
    images: np.ndarray,
    labels: np.ndarray,
    widths: tuple[int, ...],
    epochs: int,
    seed: int,
    folder: Path,
) -> Classifier:
    """Its weights are kept in `folder`, so that a second run need not train."""
    torch.manual_seed(seed)
    model = Classifier(widths, int(labels.max()) + 1)
    name = "-".join(map(str, ("torch", len(images), *widths, epochs, seed)))
    path = folder / f"{name}.safetensors"
    if not path.exists():
        _train(model, images, torch.tensor(labels).long(), epochs)
        with atomic_path(path) as partial:
            save_file({key: x.contiguous() for key, x in model.state_dict().items()}, partial)
    model.load_state_dict(load_file(path))
    return model.eval()


def _block(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


def _train(model: nn.Module, images: np.ndarray, labels: torch.Tensor, epochs: int) -> None:
    steps = len(images) // _BATCH
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=epochs * steps)
    with progress_bar("Training", epochs * steps, "step") as bar:
        for _ in range(epochs):
            for rows in torch.randperm(len(images)).split(_BATCH)[:steps]:
                batch = _augmented(as_tensor(images[rows.numpy()]))
                loss = nn.functional.cross_entropy(model(batch), labels[rows])
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                schedule.step()
                bar.update()


def _augmented(batch: torch.Tensor) -> torch.Tensor:
    shift = torch.randint(-_MOST_SHIFT, _MOST_SHIFT + 1, (2,)).tolist()
    moved = batch.roll(shift, (2, 3))
    flipped = moved.flip(3) if torch.rand(()) < 0.5 else moved
    return flipped.contiguous(memory_format=torch.channels_last)
